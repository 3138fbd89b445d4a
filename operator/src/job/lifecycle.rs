//! The life of a job: the one pure function from its status and the facts to its next status.

#[cfg(test)]
mod tests;

use gleaner_crds::{ConditionType, Grant, HarvestJob, HarvestJobStatus, JobPhase};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::{claim::Claim, ending::End, progress::Progress};
use crate::words::list;

pub struct Step {
    pub status: HarvestJobStatus,
    /// How the attempt ended, if this step ends one.
    pub end: Option<End>,
}

/// The job's next status, if that differs. `progress` is that of its live attempt.
pub fn next(
    job: &HarvestJob,
    claim: &Claim<'_>,
    progress: Option<Progress>,
    now: Timestamp,
) -> Option<Step> {
    use JobPhase::{Cancelled, Failed, Pending, Running, Starting, Suspended};
    let mut draft = Draft::of(job, now);
    let (phase, attempt) = (draft.status.phase, draft.status.attempts);
    let mut ended = None;
    match (progress, claim) {
        _ if phase.is_final() => draft.restate(),
        (Some(Progress::Over(end)), _) => ended = Some(end),
        _ if job.spec.cancel => draft.enter(Cancelled, "Cancelled", "It was cancelled."),
        _ if job.spec.suspend => {
            draft.enter(Suspended, "Suspended", "It holds no hosts until resumed.");
        }

        (Some(_), _) if !claim.covers(attempt) => {
            let message = "Its VirtualCluster was deleted.".to_owned();
            ended = Some(End::Interrupted { reason: "GrantLost", message });
        }
        (Some(Progress::Ready), _) => {
            draft.status.start_time = Some(Time(now));
            let hosts = list(&draft.status.host_names);
            draft.enter(Running, "Started", &format!("Attempt {attempt} is running on {hosts}."));
        }
        (Some(Progress::Delayed { reason, message }), _) => draft.enter(Starting, reason, &message),
        (Some(Progress::Underway), _) => draft.restate(),

        (None, _) if phase == Suspended => {
            draft.enter(Pending, "Resumed", "It is back in the queue.");
        }
        (None, Claim::Granted(grant)) if grant.serial > attempt => draft.begin(grant),
        (None, Claim::Waiting(why)) => draft.enter(Pending, &why.reason, &why.message),
        (None, Claim::Refused(why)) => draft.enter(Failed, &why.reason, &why.message),
        (None, Claim::NameTaken) => {
            let message = "A VirtualCluster of the same name exists. Delete it, or rename the job.";
            draft.enter(Pending, "NotQueued", message);
        }
        (None, Claim::Missing | Claim::Unanswered(_) | Claim::Granted(_)) => return None,
    }
    if let Some(end) = &ended {
        draft.close(end);
    }
    draft.finish().map(|status| Step { status, end: ended })
}

/// The status of a job that cannot get a VirtualCluster, if that is news.
pub fn not_queued(job: &HarvestJob, message: &str, now: Timestamp) -> Option<HarvestJobStatus> {
    let mut draft = Draft::of(job, now);
    draft.enter(JobPhase::Pending, "NotQueued", message);
    draft.finish().filter(|_| !job.spec.suspend)
}

struct Draft<'a> {
    job: &'a HarvestJob,
    status: HarvestJobStatus,
    now: Timestamp,
}

impl<'a> Draft<'a> {
    fn of(job: &'a HarvestJob, now: Timestamp) -> Self {
        Self { job, status: job.status.clone().unwrap_or_default(), now }
    }

    fn finish(self) -> Option<HarvestJobStatus> {
        Some(self.status).filter(|status| self.job.status.as_ref() != Some(status))
    }

    fn enter(&mut self, phase: JobPhase, reason: &str, message: &str) {
        use ConditionType::{Complete, Failed, Ready, Reconciling, Stalled};
        let holding: &[_] = match phase {
            JobPhase::Pending | JobPhase::Starting => &[Reconciling],
            JobPhase::Running | JobPhase::Suspended => &[Ready],
            JobPhase::Succeeded => &[Ready, Complete],
            JobPhase::Failed => &[Stalled, Failed],
            JobPhase::Cancelled => &[Ready, Failed],
        };
        let (status, generation) = (&mut self.status, self.job.metadata.generation);
        status.phase = phase;
        status.summary =
            status.summary.followed_by(generation, holding, (reason, message), self.now);
        if phase.is_final() {
            status.completion_time.get_or_insert(Time(self.now));
        }
    }

    /// Says the same, of the spec's current generation.
    fn restate(&mut self) {
        let summary = self.status.summary.clone();
        self.enter(self.status.phase, &summary.reason, &summary.message);
    }

    fn begin(&mut self, Grant { serial, host_names, .. }: &Grant) {
        self.status.attempts = *serial;
        self.status.host_names.clone_from(host_names);
        self.status.start_time = None;
        let message = format!("Attempt {serial} is starting on {}.", list(host_names));
        self.enter(JobPhase::Starting, "Granted", &message);
    }

    fn close(&mut self, end: &End) {
        let again = |message| format!("{message} The job keeps its place in the queue.");
        match end {
            End::Succeeded { message } => {
                self.status.exit_code = Some(0);
                self.status.log_tail.clear();
                self.enter(JobPhase::Succeeded, "Succeeded", message);
            }
            End::Failed { reason, message, exit_code } => {
                self.status.exit_code = *exit_code;
                self.status.failures += 1;
                let (failures, retries) = (self.status.failures, self.job.spec.retries);
                if failures > retries {
                    self.enter(JobPhase::Failed, reason, message);
                } else {
                    let message = format!("{message} Retry {failures} of {retries} follows.");
                    self.enter(JobPhase::Pending, reason, &message);
                }
            }
            End::Interrupted { reason, message } => {
                self.status.interruptions += 1;
                self.enter(JobPhase::Pending, reason, &again(message));
            }
            End::Refused { message, .. } => {
                self.enter(JobPhase::Pending, "HostRefused", &again(message));
            }
        }
    }
}
