//! How an attempt is going, judged from what its desktops, pods and launchers say.
//!
//! A vacated pod looks like any crash, and `mpirun` may fail, or a script even
//! succeed, before the news of a login arrives. So the command's outcome counts
//! only when every launcher has lived to report its end.

mod start;
#[cfg(test)]
mod tests;

use std::time::Duration;

use gleaner_crds::HarvestJobSpec;
use gleaner_protocol::{
    broker::{Ending, Outcome, Stage},
    go,
};

pub use start::{Rejection, Start};

use super::{desktop::Desktop, ending::End, pod_state::PodState};
use crate::{
    broker::{Absent, Muster, Seat},
    words::{list, quote},
};

/// How long after a launcher's death its desktop has to say that somebody came.
const NEWS_DELAY: Duration = Duration::from_secs(3);
/// How long the kubelet has to say why a launcher hung up.
const HANG_UP_LIMIT: Duration = Duration::from_secs(20);
/// How long launchers have to find a new operator.
const UNHEARD_LIMIT: Duration = Duration::from_secs(45);
/// How long every host has to report its end, once one has.
const ROLL_CALL_LIMIT: Duration = Duration::from_secs(30);
/// How long a pause may outlast the limits that agents and launchers keep for themselves.
const PAUSE_MARGIN: Duration = Duration::from_secs(30);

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
    /// The job stands still on all of its hosts, and is given up if that lasts past `limit`.
    Paused {
        message: String,
        limit: Duration,
    },
    Over(End),
}

pub struct Host<'a> {
    pub name: &'a str,
    pub desktop: Desktop,
    pub pause_for: Duration,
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
    let end = (unfinished().find_map(|host| host.taken_back(start.is_none())))
        .or_else(|| unfinished().find_map(|host| host.over_its_limits(spec)))
        .or_else(|| unfinished().find_map(|host| host.lost(start.is_none(), muster)))
        .or_else(|| concluded(spec, hosts, muster));
    match (end, start) {
        (Some(end), _) => Progress::Over(end),
        (None, None) => pause(hosts).unwrap_or(Progress::Underway),
        (None, Some(_)) if muster.all_met => Progress::Ready,
        (None, Some(start)) => start::judge(start, hosts, muster),
    }
}

impl Host<'_> {
    fn ending(&self) -> Option<&Ending> {
        if let Some(Stage::Ended(ending)) = &self.seat.stage { Some(ending) } else { None }
    }

    /// A desktop that is not idle may let a job run on, but none starts there.
    fn taken_back(&self, running: bool) -> Option<End> {
        let (reason, message) = match self.desktop {
            Desktop::Lent | Desktop::Offline => return None,
            Desktop::Tolerating | Desktop::Pausing if running => return None,
            Desktop::InUse | Desktop::Pausing => {
                ("OwnerReturned", format!("Gave {} back to its user.", self.name))
            }
            Desktop::Withdrawn | Desktop::Tolerating => {
                ("HostWithdrawn", format!("{} is not lent any more.", self.name))
            }
        };
        Some(End::Interrupted { reason, message })
    }

    fn over_its_limits(&self, spec: &HarvestJobSpec) -> Option<End> {
        match &self.pod {
            PodState::OutOfMemory if self.seat.absent.is_some_and(|(_, ago)| ago >= NEWS_DELAY) => {
                Some(End::out_of_memory(spec, self.name, None))
            }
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
            // A frozen launcher can neither call a new operator nor report its end.
            (_, None | Some(Absent::Unheard)) if self.desktop == Desktop::Pausing => return None,
            (_, Some(Absent::Unheard)) if running && is_gone_for(UNHEARD_LIMIT) => {
                "its launcher did not come back"
            }
            (_, None) if muster.ending_for >= Some(ROLL_CALL_LIMIT) => "it did not report its end",
            _ => return None,
        };
        Some(End::lost(self.name, cause))
    }
}

fn pause(hosts: &[Host<'_>]) -> Option<Progress> {
    let pausing = hosts.iter().filter(|host| host.desktop == Desktop::Pausing);
    let names: Vec<_> = pausing.map(|host| host.name).collect();
    let message = if !names.is_empty() {
        format!("Paused for the user of {}.", list(&names))
    } else if hosts.iter().any(|host| host.seat.stage == Some(Stage::Paused)) {
        "Paused until a host that is frozen, unreachable or without its agent goes on.".to_owned()
    } else {
        return None;
    };
    let limit = hosts.iter().map(|host| host.pause_for).fold(go::ABSENCE_LIMIT, Duration::max);
    Some(Progress::Paused { message, limit: limit + PAUSE_MARGIN })
}

fn concluded(spec: &HarvestJobSpec, hosts: &[Host<'_>], muster: &Muster) -> Option<End> {
    let endings: Vec<_> = hosts.iter().map(Host::ending).collect::<Option<_>>()?;
    let Some(outcome) = &endings.first()?.outcome else {
        return Some(End::lost(hosts[0].name, "it was told to stop before the command had ended"));
    };
    let starved = endings.iter().position(|ending| ending.out_of_memory);
    if let Some(index) = starved.filter(|_| *outcome != Outcome::Exited { code: 0 }) {
        // Its agent knows whether it was the job or the desktop that ran out.
        let taken_back = hosts[index].taken_back(true);
        if taken_back.is_some() || muster.ending_for < Some(NEWS_DELAY) {
            return taken_back;
        }
    }
    let mut end = End::of_command(spec, outcome, starved.map(|index| hosts[index].name));
    if let Some(fault) = &muster.store_fault {
        end.note(&format!("Not all of its output could be stored: {}.", quote(fault)));
    }
    Some(end)
}
