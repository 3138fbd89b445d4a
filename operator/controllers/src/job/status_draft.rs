//! A job's next status, while it is being worked out.

use gleaner_common::wording::quote;
use gleaner_crds::{
    ConditionType, FilesStatus, HarvestJob, HarvestJobStatus, JobPhase, StartEstimate,
};
use gleaner_units::Instant;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::{blocker::Blocker, claim::Claim};

pub struct StatusDraft<'a> {
    pub job: &'a HarvestJob,
    pub status: HarvestJobStatus,
    pub now: Timestamp,
}

impl<'a> StatusDraft<'a> {
    pub fn of(job: &'a HarvestJob, now: Timestamp) -> Self {
        Self { job, status: job.status.clone().unwrap_or_default(), now }
    }

    /// Copies from the claim which of the job's demands its grant cannot meet. Returns whether that changed the status.
    pub fn update_shortfall(&mut self, claim: &Claim<'_>) -> bool {
        matches!(claim, Claim::Granted(_, prospect) if self.status.prospect.copy_shortfall(prospect))
    }

    pub fn second(&self) -> Instant {
        Instant::from_unix(self.now.as_second())
    }

    /// Returns the new status, or `None` if it equals the job's current status.
    pub fn finish(self) -> Option<HarvestJobStatus> {
        Some(self.status).filter(|status| self.job.status.as_ref() != Some(status))
    }

    /// Sets the phase, reason, message and conditions, and clears the fields that do not apply in that phase.
    pub fn enter(&mut self, phase: JobPhase, reason: &str, message: &str) {
        use ConditionType::{Complete, Failed, Ready, Reconciling, Stalled};
        let holding: &[_] = match phase {
            JobPhase::Pending | JobPhase::Starting | JobPhase::Paused => &[Reconciling],
            JobPhase::Running | JobPhase::Suspended => &[Ready],
            JobPhase::Succeeded => &[Ready, Complete],
            JobPhase::Failed => &[Stalled, Failed],
            JobPhase::Cancelled => &[Ready, Failed],
        };
        let (status, generation) = (&mut self.status, self.job.metadata.generation);
        status.phase = phase;
        let before = std::mem::take(&mut status.prospect);
        status.prospect = StartEstimate::of_risk(before.max_risk, before.risk);
        if phase.holds_hosts() {
            status.prospect.copy_shortfall(&before);
        }
        // A sweep keeps its hosts while it backs off.
        let can_back_off =
            phase == JobPhase::Pending || (phase.holds_hosts() && self.job.spec.sweep.is_some());
        status.resting_until.take_if(|_| !can_back_off);
        status.paused_since.take_if(|_| phase != JobPhase::Paused);
        let is_ending = phase == JobPhase::Succeeded && status.completion_time.is_none();
        let missed =
            self.job.spec.demand.deadline.as_ref().filter(|it| is_ending && it.0 < self.now);
        let note = missed.map(|it| format!(" It has missed its deadline of {}.", it.0));
        let message = message.to_owned() + note.as_deref().unwrap_or_default();
        status.summary =
            status.summary.followed_by(generation, holding, (reason, &message), self.now);
        if phase.is_final() {
            status.completion_time.get_or_insert(Time(self.now));
        }
    }

    /// Keeps the phase, reason and message, and updates the observed generation.
    pub fn keep_phase(&mut self) {
        let summary = self.status.summary.clone();
        self.enter(self.status.phase, &summary.reason, &summary.message);
    }

    /// Shows why the start is delayed. The first message for a reason is kept, because messages from other components may differ
    /// at every retry.
    pub fn show_start_delay(&mut self, (reason, message): (&str, &str)) {
        if self.status.summary.reason == reason {
            self.keep_phase();
        } else {
            self.enter(JobPhase::Starting, reason, message);
        }
    }

    pub fn show_blocker(&mut self, blocker: &Blocker) {
        match blocker {
            Blocker::Unknown { job } | Blocker::Unfinished { job } => {
                self.enter(
                    JobPhase::Pending,
                    "WaitingForInput",
                    &format!("Waiting for the outputs of {job}."),
                );
            }
            Blocker::Waiting { reason, message } => {
                self.enter(JobPhase::Pending, reason, message);
            }
            Blocker::Unavailable { .. } if self.status.summary.reason == "StoreUnavailable" => {
                self.keep_phase();
            }
            Blocker::Unavailable { cause } => {
                self.enter(
                    JobPhase::Pending,
                    "StoreUnavailable",
                    &format!("Cannot get at its files: {}.", quote(cause)),
                );
            }
            Blocker::OverQuota { by } => {
                let message = format!(
                    "Its namespace is {by} over its quota in the store. It starts when `gleaner rm` has made room."
                );
                self.enter(JobPhase::Pending, "OverQuota", &message);
            }
            Blocker::Fatal { reason, message } => self.enter(JobPhase::Failed, reason, message),
        }
    }

    /// Records the job's files, eligibility and pinned image. Returns whether that changes what the job can ask for.
    pub fn update_prerequisites(
        &mut self,
        files: FilesStatus,
        is_eligible: bool,
        image: Option<String>,
    ) -> bool {
        if self.job.spec.files.checkpoint.is_some() && self.status.pinned_image.is_none() {
            self.status.pinned_image = image;
        }
        if is_eligible {
            self.status.eligible_time = Some(Time(self.now));
        }
        std::mem::replace(&mut self.status.files, files) != self.status.files || is_eligible
    }

    /// Shows that the job is ready and awaits the allocator's answer. After a first attempt, the existing message is kept.
    pub fn join_queue(&mut self) {
        if self.status.attempts == 0 {
            self.enter(
                JobPhase::Pending,
                "Queued",
                "It has all that it needs, and joins the queue.",
            );
        } else {
            self.keep_phase();
        }
    }

    /// Shows the allocator's answer, if there is one, in the status of a job that has no hosts.
    pub fn show_waiting(&mut self, claim: &Claim<'_>) {
        match claim {
            Claim::Waiting(why, prospect) => {
                self.enter(JobPhase::Pending, &why.reason, &why.message);
                self.status.prospect = StartEstimate::clone(prospect);
            }
            Claim::NameTaken => {
                let message =
                    "A VirtualCluster of the same name exists. Delete it, or rename the job.";
                self.enter(JobPhase::Pending, "NotQueued", message);
            }
            _ => {}
        }
    }
}
