//! Every host, in groups by what stands between it and one request.

use std::collections::BTreeMap;

use gleaner_common::wording::moment;
use gleaner_crds::VirtualCluster;
use gleaner_planner::Verdict;
use gleaner_protocol::api::HostGroup;

use super::Book;
use crate::{asking, desk::Lending, wish::Wish};

impl Book {
    pub fn account(&self, cluster: &VirtualCluster) -> Option<Vec<HostGroup>> {
        let (mut groups, wish) = (BTreeMap::<_, Vec<_>>::new(), Wish::of(&cluster.spec.demand));
        for (verdict, desk) in
            self.planner.account(asking::ticket(cluster))?.into_iter().zip(&self.desks)
        {
            let lacks_port = || {
                verdict == Verdict::NotSelected
                    && wish.with_any_port().admits(desk)
                    && !wish.admits(desk)
            };
            let detail = match desk.lending {
                Lending::Withheld(why) if verdict == Verdict::NotLent => why.words(),
                _ if lacks_port() && desk.port.is_unknown_to(wish.port()) => "not measured",
                _ if lacks_port() => "too slow",
                _ => "",
            };
            groups.entry((verdict, detail)).or_default().push(desk.name().to_owned());
        }
        let group = |((verdict, detail), names): ((_, &str), _)| {
            let (verdict, why) = match verdict {
                Verdict::Granted => ("Granted", "its own".to_owned()),
                Verdict::Free => ("Free", "free for its whole walltime".to_owned()),
                Verdict::Risky => {
                    ("TooRisky", "free, but too likely to be taken before it ends".to_owned())
                }
                Verdict::OverLimit => {
                    ("OverLimit", "free, but past its namespace's limits".to_owned())
                }
                Verdict::TooDear => ("TooDear", "free, but too dear for it now".to_owned()),
                Verdict::Congested => {
                    ("Congested", "free, but with too little uplink between them".to_owned())
                }
                Verdict::Asleep => ("Asleep", "asleep, and woken when they are needed".to_owned()),
                Verdict::Called => {
                    ("FirstCall", "free, but their own department waits for them".to_owned())
                }
                Verdict::Promised => {
                    ("Promised", "idle, but promised to other work too soon".to_owned())
                }
                Verdict::Borrowed => {
                    ("Borrowed", "used by a sweep, which gives way to planned work".to_owned())
                }
                Verdict::Held { until } => {
                    ("Held", format!("held by other work until {}", moment(until)))
                }
                Verdict::Late => ("NotReady", "not ready yet, and expected shortly".to_owned()),
                Verdict::InUse { expected } => {
                    ("InUse", format!("in use, and expected back at {}", moment(expected)))
                }
                Verdict::Closes { at } => {
                    ("Closing", format!("closing too soon, at {}", moment(at)))
                }
                Verdict::Closed { opens } => ("Closed", format!("closed until {}", moment(opens))),
                Verdict::TooFewBeside => (
                    "TooFewBeside",
                    "fit for it, but with too few others of their architecture, domain and network"
                        .to_owned(),
                ),
                Verdict::Lacks { resource } => ("LacksResource", format!("short of {resource}")),
                Verdict::NotLent => ("NotLent", format!("not lent: {detail}")),
                Verdict::NotSelected if !detail.is_empty() => {
                    ("LacksNetwork", format!("behind a port that is {detail}"))
                }
                Verdict::NotSelected => (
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
