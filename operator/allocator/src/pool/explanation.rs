//! Groups all hosts by why one request can or cannot have them.

use std::collections::BTreeMap;

use gleaner_common::wording::moment;
use gleaner_crds::VirtualCluster;
use gleaner_planner::HostFit;
use gleaner_protocol::api::HostGroup;

use super::Pool;
use crate::{host_filter::HostFilter, host_view::Lending, request};

impl Pool {
    pub fn explain(&self, cluster: &VirtualCluster) -> Option<Vec<HostGroup>> {
        let (mut groups, filter) =
            (BTreeMap::<_, Vec<_>>::new(), HostFilter::of(&cluster.spec.demand));
        for (verdict, desktop) in
            self.planner.explain(request::ticket(cluster))?.into_iter().zip(&self.desktops)
        {
            let lacks_port = || {
                verdict == HostFit::NotSelected
                    && filter.with_any_port().admits(desktop)
                    && !filter.admits(desktop)
            };
            let detail = match desktop.lending {
                Lending::Withheld(why) if verdict == HostFit::NotLent => why.describe(),
                _ if lacks_port() && desktop.port.is_unknown_to(filter.port()) => "not measured",
                _ if lacks_port() => "too slow",
                _ => "",
            };
            groups.entry((verdict, detail)).or_default().push(desktop.name().to_owned());
        }
        let group = |((verdict, detail), names): ((_, &str), _)| {
            let (verdict, why) = match verdict {
                HostFit::Granted => ("Granted", "its own".to_owned()),
                HostFit::Free => ("Free", "free for its whole walltime".to_owned()),
                HostFit::Risky => {
                    ("TooRisky", "free, but too likely to be taken before it ends".to_owned())
                }
                HostFit::OverLimit => {
                    ("OverLimit", "free, but past its namespace's limits".to_owned())
                }
                HostFit::TooExpensive => ("TooDear", "free, but too dear for it now".to_owned()),
                HostFit::Congested => {
                    ("Congested", "free, but with too little uplink between them".to_owned())
                }
                HostFit::Asleep => ("Asleep", "asleep, and woken when they are needed".to_owned()),
                HostFit::Called => {
                    ("FirstCall", "free, but their own department waits for them".to_owned())
                }
                HostFit::Promised => {
                    ("Promised", "idle, but promised to other work too soon".to_owned())
                }
                HostFit::Borrowed => {
                    ("Borrowed", "used by a sweep, which gives way to planned work".to_owned())
                }
                HostFit::Held { until } => {
                    ("Held", format!("held by other work until {}", moment(until)))
                }
                HostFit::Late => ("NotReady", "not ready yet, and expected shortly".to_owned()),
                HostFit::InUse { expected } => {
                    ("InUse", format!("in use, and expected back at {}", moment(expected)))
                }
                HostFit::Closes { at } => {
                    ("Closing", format!("closing too soon, at {}", moment(at)))
                }
                HostFit::Closed { opens } => ("Closed", format!("closed until {}", moment(opens))),
                HostFit::DomainTooSmall => (
                    "TooFewBeside",
                    "fit for it, but with too few others of their architecture, domain and network"
                        .to_owned(),
                ),
                HostFit::Lacks { resource } => ("LacksResource", format!("short of {resource}")),
                HostFit::NotLent => ("NotLent", format!("not lent: {detail}")),
                HostFit::NotSelected if !detail.is_empty() => {
                    ("LacksNetwork", format!("behind a port that is {detail}"))
                }
                HostFit::NotSelected => (
                    "NotSelected",
                    match self.allowed_hosts(cluster) {
                        Some(_) => "not admitted by its placement or its AccessPolicy",
                        None => "not admitted by its placement",
                    }
                    .to_owned(),
                ),
            };
            HostGroup { verdict: verdict.to_owned(), why, names }
        };
        Some(groups.into_iter().map(group).collect())
    }
}
