//! Says why a request can or cannot have each host.

use std::collections::BTreeMap;

use gleaner_common::wording::{quote, timestamp};
use gleaner_planner::HostFit;
use gleaner_protocol::api::HostGroup;

use crate::{
    decision::Withheld,
    host_filter::HostFilter,
    host_view::{HostView, Lending},
    request::Request,
};

/// Groups the desktops by how they fit the request. `has_selector` says whether its AccessPolicy selects hosts.
pub fn groups(
    request: Request<'_>,
    fits: Vec<HostFit>,
    desktops: &[HostView],
    has_selector: bool,
) -> Vec<HostGroup> {
    let filter = HostFilter::of(request);
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (fit, desktop) in fits.into_iter().zip(desktops) {
        let lacks_only_port = || filter.with_any_port().admits(desktop) && !filter.admits(desktop);
        let detail = match (&fit, desktop.lending) {
            (HostFit::NotLent, Lending::Withheld(why)) => withheld(why),
            (HostFit::NotSelected, _) if lacks_only_port() => {
                if desktop.port.is_unknown_to(filter.port) { "not measured" } else { "too slow" }
            }
            _ => "",
        };
        let mount_error = filter.mount_error(desktop).filter(|_| fit == HostFit::NotSelected);
        groups.entry((fit, detail, mount_error)).or_default().push(desktop.name().to_owned());
    }
    let group = |((fit, detail, mount_error), names): ((_, &str, Option<&str>), _)| {
        let (verdict, why): (_, &str) = match fit {
            HostFit::Granted => ("Granted", "granted to it"),
            HostFit::Free => ("Free", "free for its whole walltime"),
            HostFit::Risky => ("TooRisky", "free, but too likely to be taken before it ends"),
            HostFit::OverLimit => ("OverLimit", "free, but past its namespace's limits"),
            HostFit::TooExpensive => ("TooDear", "free, but too expensive now"),
            HostFit::Congested => ("Congested", "free, but with too little bandwidth between them"),
            HostFit::Asleep => ("Asleep", "asleep, and woken when they are needed"),
            HostFit::WantedByDepartment => {
                ("FirstCall", "free, but the department with first call is waiting for them")
            }
            HostFit::Promised => {
                ("Promised", "idle, but promised to other work that starts too soon")
            }
            HostFit::Borrowed => ("Borrowed", "used by a sweep, which gives way to planned work"),
            HostFit::Held { until } => {
                ("Held", &format!("held by other work until {}", timestamp(until)))
            }
            HostFit::Late => ("NotReady", "not ready yet, and expected shortly"),
            HostFit::InUse { expected } => {
                ("InUse", &format!("in use, and expected back at {}", timestamp(expected)))
            }
            HostFit::Closes { at } => {
                ("Closing", &format!("closing too soon, at {}", timestamp(at)))
            }
            HostFit::Closed { opens } => ("Closed", &format!("closed until {}", timestamp(opens))),
            HostFit::DomainTooSmall => {
                ("TooFewBeside", "suitable, but too few of them can run it together")
            }
            HostFit::Lacks { resource } => ("LacksResource", &format!("short of {resource}")),
            HostFit::NotLent => ("NotLent", &format!("not lent: {detail}")),
            HostFit::NotSelected if let Some(cause) = mount_error => {
                ("CannotMount", &format!("unable to mount a shared directory: {}", quote(cause)))
            }
            HostFit::NotSelected if !detail.is_empty() => {
                ("LacksNetwork", &format!("behind a port that is {detail}"))
            }
            HostFit::NotSelected if has_selector => {
                ("NotSelected", "excluded by its placement or its AccessPolicy")
            }
            HostFit::NotSelected => ("NotSelected", "excluded by its placement"),
        };
        HostGroup { verdict: verdict.to_owned(), why: why.to_owned(), names }
    };
    groups.into_iter().map(group).collect()
}

/// Returns a phrase that follows a number of desktops, as in "3 offline".
pub fn withheld(why: Withheld) -> &'static str {
    match why {
        Withheld::Observed => "only observed by their HostPolicy",
        Withheld::Closed => "closed",
        Withheld::Cordoned => "cordoned or tainted",
        Withheld::ShortOfDisk => "short of disk space",
        Withheld::NoJobNetwork => {
            "unable to give a job its network; see the IdleHost's networkError"
        }
        Withheld::Asleep => "asleep with no way to wake them",
        Withheld::DidNotWake => "asleep after a failed wake-up",
        Withheld::Offline => "offline",
        Withheld::Unknown => "in an unknown state",
    }
}
