//! How an attempt is going, judged from what its desktops, pods and launchers say.
//!
//! A vacated pod looks like any crash, and `mpirun` may fail, or a script even
//! succeed, before the news of a login arrives. So the command's outcome counts
//! only when every launcher has lived to report its end.

mod start;
#[cfg(test)]
mod tests;

use std::time::Duration;

use gleaner_crds::{HarvestJobSpec, HostState, IdleHost, Mode, names::LOGGED_IN};
use gleaner_protocol::broker::{Ending, Outcome, Stage};

pub use start::{Rejection, Start};

use super::{ending::End, pod_state::PodState};
use crate::{
    broker::{Absent, Muster, Seat},
    words::quote,
};

/// How long after a launcher's death its desktop has to say that somebody came.
const NEWS_DELAY: Duration = Duration::from_secs(3);
/// How long the kubelet has to say why a launcher hung up.
const HANG_UP_LIMIT: Duration = Duration::from_secs(20);
/// How long launchers have to find a new operator.
const UNHEARD_LIMIT: Duration = Duration::from_secs(45);
/// How long every host has to report its end, once one has.
const ROLL_CALL_LIMIT: Duration = Duration::from_secs(30);

#[derive(Debug, PartialEq, Eq)]
pub enum Progress {
    Underway,
    /// The start takes long, but nothing is known to be wrong.
    Slow {
        message: String,
    },
    /// The start is held up, and the attempt will end like this unless that passes.
    Obstructed(End),
    /// The command can start.
    Ready,
    Over(End),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Desktop {
    /// Lent, or in a state that nobody knows. The launcher looks after the second.
    Lent,
    InUse,
    Withdrawn,
    Offline,
}

impl Desktop {
    pub fn of(host: Option<&IdleHost>) -> Self {
        let reason = host.and_then(|host| Some(host.status.as_ref()?.summary.reason.as_str()));
        match host.map(|host| (host.spec.mode(), host.state())) {
            Some((Some(Mode::Lend), HostState::Idle | HostState::Unknown)) => Self::Lent,
            _ if reason == Some(LOGGED_IN) => Self::InUse,
            Some((Some(Mode::Lend), HostState::Offline)) => Self::Offline,
            _ => Self::Withdrawn,
        }
    }
}

pub struct Host<'a> {
    pub name: &'a str,
    pub desktop: Desktop,
    pub pod: PodState,
    pub seat: &'a Seat,
}

/// `start` is there until the command has been told to run.
pub fn judge(
    spec: &HarvestJobSpec,
    start: Option<&Start>,
    hosts: &[Host<'_>],
    muster: &Muster,
) -> Progress {
    // What befalls a host after it has reported its end is of no consequence.
    let unfinished = || hosts.iter().filter(|host| host.ending().is_none());
    let end = (unfinished().find_map(Host::taken_back))
        .or_else(|| unfinished().find_map(|host| host.over_its_limits(spec)))
        .or_else(|| unfinished().find_map(|host| host.lost(start.is_none(), muster)))
        .or_else(|| concluded(spec, hosts, muster));
    match (end, start) {
        (Some(end), _) => Progress::Over(end),
        (None, None) => Progress::Underway,
        (None, Some(_)) if muster.all_met => Progress::Ready,
        (None, Some(start)) => start::judge(start, hosts, muster),
    }
}

impl Host<'_> {
    fn ending(&self) -> Option<&Ending> {
        if let Some(Stage::Ended(ending)) = &self.seat.stage { Some(ending) } else { None }
    }

    fn taken_back(&self) -> Option<End> {
        let (reason, message) = match self.desktop {
            Desktop::InUse => ("OwnerReturned", format!("Gave {} back to its user.", self.name)),
            Desktop::Withdrawn => ("HostWithdrawn", format!("{} is not lent any more.", self.name)),
            Desktop::Lent | Desktop::Offline => return None,
        };
        Some(End::Interrupted { reason, message })
    }

    fn over_its_limits(&self, spec: &HarvestJobSpec) -> Option<End> {
        match &self.pod {
            PodState::OutOfMemory => Some(End::out_of_memory(spec, self.name, None)),
            PodState::OutOfDisk(cause) => {
                Some(End::failed("OutOfDisk", format!("Evicted from {}: {cause}.", self.name)))
            }
            _ => None,
        }
    }

    /// A job cannot kill its own launcher, so the loss of one is never its failure.
    fn lost(&self, running: bool, muster: &Muster) -> Option<End> {
        let (why, absent_for) = self.seat.absent.unzip();
        let is_gone_for = |limit| absent_for >= Some(limit);
        let cause = match (&self.pod, why) {
            (PodState::Leaving, _) => "its pod was deleted",
            (PodState::Missing, _) if running => "its pod was deleted",
            (PodState::Ended(cause), _) if is_gone_for(NEWS_DELAY) => {
                return Some(if running {
                    End::lost(self.name, cause)
                } else {
                    End::refused(self.name, cause)
                });
            }
            // A running launcher may be well, and on its way to a restarted operator.
            (_, Some(_)) if self.desktop == Desktop::Offline && !running => "it is offline",
            (_, Some(Absent::Silent)) if is_gone_for(NEWS_DELAY) => "it stopped answering",
            (_, Some(Absent::HungUp)) if is_gone_for(HANG_UP_LIMIT) => "its launcher hung up",
            (_, Some(Absent::Unheard)) if running && is_gone_for(UNHEARD_LIMIT) => {
                "its launcher did not come back"
            }
            (_, None) if muster.ending_for >= Some(ROLL_CALL_LIMIT) => "it did not report its end",
            _ => return None,
        };
        Some(End::lost(self.name, cause))
    }
}

fn concluded(spec: &HarvestJobSpec, hosts: &[Host<'_>], muster: &Muster) -> Option<End> {
    let endings: Vec<_> = hosts.iter().map(Host::ending).collect::<Option<_>>()?;
    let Some(outcome) = &endings.first()?.outcome else {
        return Some(End::lost(hosts[0].name, "it was told to stop before the command had ended"));
    };
    // The first host's clock runs on while it waits for another that stands still.
    let stalled = endings.iter().skip(1).position(|ending| ending.stood_still);
    if let (Outcome::OutOfTime, Some(index)) = (outcome, stalled) {
        return Some(End::lost(
            hosts[index + 1].name,
            "its agent was away, and the walltime ran out",
        ));
    }
    let starved = endings.iter().position(|ending| ending.out_of_memory);
    let mut end = End::of_command(spec, outcome, starved.map(|index| hosts[index].name));
    if let Some(fault) = &muster.store_fault {
        end.note(&format!("Not all of its output could be stored: {}.", quote(fault)));
    }
    Some(end)
}
