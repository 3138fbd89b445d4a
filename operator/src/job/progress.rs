//! How an attempt is going, judged from what its desktops, pods and launchers say.
//!
//! A vacated pod looks like any crash, and `mpirun` may fail, or a script even
//! succeed, before the news of a login arrives. So the command's outcome counts
//! only when every launcher has lived to report its end.

#[cfg(test)]
mod tests;

use std::time::Duration;

use gleaner_crds::{HarvestJobSpec, HostState, IdleHost, Mode};
use gleaner_protocol::broker::{Ending, Stage};

use super::{
    ending::End,
    pod_state::{Obstacle, PodState},
};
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
/// How long a kubelet has to take up its pod.
const CLAIM_LIMIT: Duration = Duration::from_secs(30);
/// How long an obstacle has to pass. The kubelet pulls again after 10 s.
const OBSTACLE_LIMIT: Duration = Duration::from_secs(20);
/// After this, the status says which hosts a start is waiting for.
const SLOW_START: Duration = Duration::from_secs(15);
/// How long a start may take, the image's download included.
const START_LIMIT: Duration = Duration::from_mins(30);

#[derive(Debug, PartialEq, Eq)]
pub enum Progress {
    Underway,
    /// The start is held up by something worth telling.
    Delayed {
        reason: &'static str,
        message: String,
    },
    /// The command can start.
    Ready,
    Over(End),
}

/// The API server's refusal to create a pod or a Secret.
pub struct Rejection {
    pub message: String,
    /// A quota frees up, and a new namespace gets its service account.
    pub may_pass: bool,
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
        match host.map(|host| (host.spec.mode(), host.state())) {
            Some((Some(Mode::Lend), HostState::Idle | HostState::Unknown)) => Self::Lent,
            Some((_, HostState::InUse)) => Self::InUse,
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

pub fn judge(
    spec: &HarvestJobSpec,
    running: bool,
    hosts: &[Host<'_>],
    muster: &Muster,
    rejection: Option<Rejection>,
) -> Progress {
    // What befalls a host after it has reported its end is of no consequence.
    let unfinished = || hosts.iter().filter(|host| host.ending().is_none());
    let end = (unfinished().find_map(Host::taken_back))
        .or_else(|| unfinished().find_map(|host| host.over_its_limits(spec)))
        .or_else(|| unfinished().find_map(|host| host.lost(running, muster)))
        .or_else(|| concluded(spec, hosts, muster));
    match end {
        Some(end) => Progress::Over(end),
        None if running => Progress::Underway,
        None if muster.all_met => Progress::Ready,
        None => starting(hosts, muster.age, rejection),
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
            (_, Some(_)) if self.desktop == Desktop::Offline => "it is offline",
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
    let starved = endings.iter().position(|ending| ending.out_of_memory);
    let mut end = End::of_command(spec, outcome, starved.map(|index| hosts[index].name));
    if let Some(fault) = &muster.store_fault {
        end.note(&format!("Not all of its output could be stored: {}.", quote(fault)));
    }
    Some(end)
}

fn starting(hosts: &[Host<'_>], age: Duration, rejection: Option<Rejection>) -> Progress {
    let patiently = |reason, message, for_good: bool| {
        if for_good || age >= OBSTACLE_LIMIT {
            Progress::Over(End::failed(reason, message))
        } else {
            Progress::Delayed { reason, message }
        }
    };
    if let Some(Rejection { message, may_pass }) = rejection {
        return patiently(
            "PodRefused",
            format!("Its pods were refused: {}.", quote(&message)),
            !may_pass,
        );
    }

    let any_pod = |state| hosts.iter().any(|host| host.pod == state);
    let works_elsewhere = any_pod(PodState::Running);
    let may_work_elsewhere = works_elsewhere || any_pod(PodState::Preparing);
    for Host { name, pod, seat, .. } in hosts {
        match (pod, &seat.stage) {
            (_, Some(Stage::CutOff { peer, cause })) => {
                let cause = format!("it cannot reach {}: {}", quote(peer), quote(cause));
                return Progress::Over(End::refused(name, &cause));
            }
            (PodState::Unclaimed, None) if age >= CLAIM_LIMIT => {
                return Progress::Over(End::refused(name, "its kubelet did not take the pod"));
            }
            // What works on another host is not the job's fault.
            (PodState::Blocked { message, for_good, .. }, _)
                if works_elsewhere && (*for_good || age >= OBSTACLE_LIMIT) =>
            {
                return Progress::Over(End::refused(name, message));
            }
            (PodState::Blocked { obstacle, message, for_good }, _) if !may_work_elsewhere => {
                let (reason, what) = match obstacle {
                    Obstacle::Image => ("ImageUnavailable", "get the image"),
                    Obstacle::Container => ("ContainerNotStarted", "start the container"),
                };
                return patiently(
                    reason,
                    format!("Cannot {what} on {name}: {message}."),
                    *for_good,
                );
            }
            _ => {}
        }
    }

    let is_awaited = |host: &&Host<'_>| matches!(host.seat.stage, None | Some(Stage::AwaitingGo));
    let awaited: Vec<_> = hosts.iter().filter(is_awaited).map(|host| host.name).collect();
    match awaited.first() {
        Some(host) if age >= START_LIMIT => Progress::Over(End::refused(host, "it took too long")),
        Some(_) if age >= SLOW_START => Progress::Delayed {
            reason: "SlowStart",
            message: format!("Waiting for {} to get the image and start.", list(&awaited)),
        },
        _ => Progress::Underway,
    }
}
