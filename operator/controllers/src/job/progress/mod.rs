//! Judges an attempt's progress from the state of its desktops, pods and launchers.
//!
//! A vacated pod looks like any crash, and `mpirun` may fail, or a script even succeed, before the news of a login arrives. So
//! the command's outcome counts only when every launcher has lived to report its end.

mod conclusion;
mod start;
#[cfg(test)]
mod tests;

use std::time::Duration;

use conclusion::concluded;
pub use conclusion::describe_script_failure;
use gleaner_broker::{Absent, GangStatus, LauncherStatus};
use gleaner_common::wording::{list, quote};
use gleaner_crds::{
    HarvestJobSpec,
    names::{HOST_WITHDRAWN, OWNER_RETURNED},
};
use gleaner_informers::pod_state::PodState;
use gleaner_protocol::{
    broker::{Ending, Stage},
    go,
    tasks::Failure,
};
pub use start::{Rejection, Start};

use super::{desktop::Desktop, ending::End};

/// How long to wait after a launcher's death for its desktop's agent to report that a user has returned.
const AGENT_REPORT_DELAY: Duration = Duration::from_secs(3);
/// How long the kubelet has to report why a launcher closed its connection.
const HANG_UP_LIMIT: Duration = Duration::from_secs(20);
/// How long launchers have to connect to a new operator.
const RECONNECT_LIMIT: Duration = Duration::from_secs(45);
/// How long the other hosts have to report their end after the first host has.
const END_REPORT_LIMIT: Duration = Duration::from_secs(30);
/// After this, the status says that the hosts are finishing.
const SLOW_FINISH: Duration = Duration::from_secs(5);
/// How long a pause may exceed the limits that agents and launchers enforce themselves.
const PAUSE_MARGIN: Duration = Duration::from_secs(30);

#[derive(Debug, PartialEq, Eq)]
pub enum Progress {
    Underway,
    /// The start takes long, but nothing is known to be wrong.
    Slow {
        reason: &'static str,
        message: String,
    },
    /// The start is blocked. The attempt will end in this way unless the obstacle clears.
    Obstructed(End),
    /// The command can start.
    Ready,
    /// The job is paused on all of its hosts. The attempt is interrupted if the pause lasts for `limit`.
    Paused {
        message: String,
        limit: Duration,
    },
    /// The job is running, but its last checkpoint has failed.
    Unsaved {
        message: String,
    },
    /// The attempt is ending, and some hosts have yet to clean up or to store their outputs.
    Finishing {
        is_slow: bool,
    },
    Over(End),
}

/// What is known of one host of an attempt.
pub struct Host<'a> {
    pub name: &'a str,
    pub desktop: Desktop,
    pub pause_for: Duration,
    pub pod: PodState,
    pub launcher: &'a LauncherStatus,
}

/// Returns the attempt's progress. `start` is `Some` until the command has been told to run. `has_last_steps` says whether the
/// hosts have work to do after the command.
pub fn judge(
    spec: &HarvestJobSpec,
    (start, has_last_steps): (Option<&Start>, bool),
    hosts: &[Host<'_>],
    gang_status: &GangStatus,
) -> Progress {
    // What happens to a host after it has reported its end does not matter.
    let unfinished = || hosts.iter().filter(|host| host.ending().is_none());
    let finishing = Progress::Finishing { is_slow: gang_status.ending_for >= Some(SLOW_FINISH) };
    if let Some(end) = unfinished().find_map(|host| host.taken_back(start.is_none())) {
        return Progress::Over(end);
    }
    if let Some(end) = unfinished().find_map(|host| host.over_its_limits(spec)) {
        let can_finish = |host: &Host<'_>| {
            host.pod == PodState::Running
                && host.launcher.absent.is_none()
                && !host.is_overdue(gang_status)
        };
        return if has_last_steps && unfinished().any(can_finish) {
            finishing
        } else {
            Progress::Over(end)
        };
    }
    let lost = unfinished().find_map(|host| host.lost(start.is_none(), gang_status));
    if let Some(end) = lost.or_else(|| concluded(spec, hosts, gang_status)) {
        return Progress::Over(end);
    }
    let is_to_end = gang_status.ending_for.is_some() || (spec.cancel && start.is_none());
    let is_finishing = has_last_steps && is_to_end && unfinished().next().is_some();
    let is_prepared = |host: &Host<'_>| {
        host.launcher.stage == Some(Stage::Prepared) && host.launcher.absent.is_none()
    };
    match (start, pause(hosts)) {
        (None, Some(paused)) => paused,
        _ if is_finishing => finishing,
        (None, None) => unsaved(hosts).unwrap_or(Progress::Underway),
        (Some(_), _) if hosts.iter().all(is_prepared) => Progress::Ready,
        (Some(start), _) => start::judge(start, hosts, gang_status),
    }
}

impl Host<'_> {
    fn ending(&self) -> Option<&Ending> {
        if let Some(Stage::Ended(ending)) = &self.launcher.stage { Some(ending) } else { None }
    }

    /// Whether the host is late in reporting its end. A host that is finishing is never late, because its script has a timeout
    /// and its upload is limited by the grant.
    fn is_overdue(&self, gang_status: &GangStatus) -> bool {
        gang_status.ending_for >= Some(END_REPORT_LIMIT)
            && self.launcher.stage != Some(Stage::Finishing)
    }

    /// Returns an interruption if the desktop is no longer available. A desktop that is not idle may let a running job continue,
    /// but no job may start there.
    fn taken_back(&self, running: bool) -> Option<End> {
        let (reason, message) = match self.desktop {
            Desktop::Lent | Desktop::Offline => return None,
            Desktop::Tolerating | Desktop::Pausing if running => return None,
            Desktop::InUse | Desktop::Pausing => {
                (OWNER_RETURNED, format!("Gave {} back to its user.", self.name))
            }
            Desktop::Settling | Desktop::Tolerating => (
                HOST_WITHDRAWN,
                format!(
                    "{} does not count as idle for now, as after a touch, high load or a restart of its agent.",
                    self.name
                ),
            ),
            Desktop::Withdrawn => (HOST_WITHDRAWN, format!("{} is not lent any more.", self.name)),
        };
        Some(End::Interrupted { reason, message })
    }

    fn over_its_limits(&self, spec: &HarvestJobSpec) -> Option<End> {
        match &self.pod {
            PodState::OutOfMemory
                if self.launcher.absent.is_some_and(|(_, ago)| ago >= AGENT_REPORT_DELAY) =>
            {
                Some(End::out_of_memory(spec, self.name, None))
            }
            PodState::OutOfDisk(cause) => Some(End::failed(
                Failure::OutOfDisk.reason(),
                format!("Evicted from {}: {cause}.", self.name),
            )),
            _ => None,
        }
    }

    /// Returns an end if the host's launcher or pod is lost. A job cannot kill its launcher, so this is never the job's failure.
    fn lost(&self, running: bool, gang_status: &GangStatus) -> Option<End> {
        let (why, absent_for) = self.launcher.absent.unzip();
        let is_gone_for = |limit| absent_for >= Some(limit);
        let is_deleted =
            self.pod == PodState::Leaving || (self.pod == PodState::Missing && running);
        let cause = match (&self.pod, why) {
            // The job's user can delete a pod, so a deletion must not count as the desktop's fault.
            _ if is_deleted && self.desktop != Desktop::Offline => {
                let message = format!("Its pod on {} was deleted.", self.name);
                return Some(End::Interrupted { reason: "PodDeleted", message });
            }
            _ if is_deleted => "its pod was deleted",
            (PodState::Ended(cause), _) if is_gone_for(AGENT_REPORT_DELAY) => {
                return Some(if running {
                    End::lost(self.name, cause)
                } else {
                    End::refused(self.name, cause)
                });
            }
            // An offline desktop ends only a start. A running launcher may be healthy, and reconnecting to a restarted operator.
            (_, Some(_)) if self.desktop == Desktop::Offline && !running => "it is offline",
            (_, Some(Absent::Silent)) if is_gone_for(AGENT_REPORT_DELAY) => "it stopped answering",
            (_, Some(Absent::HungUp)) if is_gone_for(HANG_UP_LIMIT) => "its launcher hung up",
            // A frozen launcher can neither call a new operator nor report its end.
            (_, None | Some(Absent::Unheard)) if self.desktop == Desktop::Pausing => return None,
            (_, Some(Absent::Unheard)) if running && is_gone_for(RECONNECT_LIMIT) => {
                "its launcher did not come back"
            }
            (_, None) if self.is_overdue(gang_status) => "it did not report its end",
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
    } else if hosts.iter().any(|host| host.launcher.stage == Some(Stage::Paused)) {
        "Paused until a host that is frozen, unreachable or without its agent goes on.".to_owned()
    } else {
        return None;
    };
    let limit = hosts.iter().map(|host| host.pause_for).fold(go::ABSENCE_LIMIT, Duration::max);
    Some(Progress::Paused { message, limit: limit + PAUSE_MARGIN })
}

fn unsaved(hosts: &[Host<'_>]) -> Option<Progress> {
    let Some(Stage::Unsaved { why }) = &hosts.first()?.launcher.stage else { return None };
    Some(Progress::Unsaved {
        message: format!("It runs on, but its last checkpoint has failed: {}.", quote(why)),
    })
}
