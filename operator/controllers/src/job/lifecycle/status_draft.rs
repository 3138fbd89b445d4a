//! A job's next status, while it is being worked out.

use std::time::Duration;

use gleaner_crds::{ConditionType, HarvestJob, HarvestJobStatus, JobPhase, StartEstimate};
use gleaner_units::Instant;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

pub struct StatusDraft<'a> {
    pub job: &'a HarvestJob,
    pub status: HarvestJobStatus,
    pub now: Timestamp,
}

impl<'a> StatusDraft<'a> {
    pub fn of(job: &'a HarvestJob, now: Timestamp) -> Self {
        Self { job, status: job.status_or_default().clone(), now }
    }

    pub fn second(&self) -> Instant {
        Instant::from_unix(self.now.as_second())
    }

    pub fn time_after(&self, duration: Duration) -> Option<Time> {
        self.now.checked_add(duration).ok().map(Time)
    }

    /// Sets the phase, reason, message and conditions, and clears the fields that do not apply in that phase.
    pub fn enter(&mut self, phase: JobPhase, reason: &str, message: &str) {
        use ConditionType::{Complete, Failed, Ready, Reconciling, Stalled};
        let conditions: &[_] = match phase {
            JobPhase::Pending | JobPhase::Starting | JobPhase::Paused => &[Reconciling],
            JobPhase::Running | JobPhase::Suspended => &[Ready],
            JobPhase::Succeeded => &[Ready, Complete],
            JobPhase::Failed => &[Stalled, Failed],
            JobPhase::Cancelled => &[Ready, Failed],
        };
        let Self { job, status, now } = self;
        status.phase = phase;
        status.summary = status.summary.followed_by(
            job.metadata.generation,
            conditions,
            (reason, message),
            *now,
        );
        let before = std::mem::take(&mut status.estimate);
        status.estimate = StartEstimate::of_risk(before.max_risk, before.risk);
        if phase.holds_hosts() {
            status.estimate.copy_shortfall(&before);
        } else if job.spec.sweep.is_some() {
            status.host_names.clear();
            status.sweep.host_attempts.clear();
        }
        // Each of these times is set on entering its phase, and cleared on leaving it.
        let since = |time: Option<Time>, applies: bool| applies.then(|| time.unwrap_or(Time(*now)));
        status.paused_since = since(status.paused_since.take(), phase == JobPhase::Paused);
        status.completion_time = since(status.completion_time.take(), phase.is_final());
        status.backoff_until.take_if(|_| phase.is_final() || phase == JobPhase::Suspended);
        status.sweep.estimated_finish.take_if(|_| phase != JobPhase::Running);
    }

    /// Like [`Self::enter`], but keeps the message if the phase and the reason stay the same. This is for messages that quote
    /// other components, whose words may differ at every retry.
    pub fn enter_once(&mut self, phase: JobPhase, reason: &str, message: &str) {
        if self.status.phase == phase && self.status.summary.reason == reason {
            self.keep_phase();
        } else {
            self.enter(phase, reason, message);
        }
    }

    /// Keeps the phase, reason and message, and updates the observed generation.
    pub fn keep_phase(&mut self) {
        let summary = self.status.summary.clone();
        self.enter(self.status.phase, &summary.reason, &summary.message);
    }
}
