//! A job's state machine: a pure function from its status and the observed facts to its next status.

#[cfg(test)]
mod tests;

use std::time::Duration;

use gleaner_common::wording::{caveats, list};
use gleaner_crds::{
    AttemptCharge, Charged, FilesStatus, Grant, HarvestJob, HarvestJobStatus, JobPhase,
    StartEstimate,
    names::{EXPIRED, PAUSED_TOO_LONG},
};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::{
    claim::Claim, ending::End, progress::Progress, status_draft::StatusDraft,
    stored_files::StoredFiles,
};

/// How many failed starts in a row are retried at once. After that the job backs off, longer each time, so that it cannot
/// monopolize the pool.
const REFUSALS_BEFORE_BACKOFF: u32 = 2;
const FIRST_BACKOFF: Duration = Duration::from_mins(1);
const LONGEST_BACKOFF: Duration = Duration::from_hours(1);

pub const CHECKPOINT_FAILED: &str = "CheckpointFailed";

/// A change of a job's status.
pub struct Step {
    pub status: HarvestJobStatus,
    /// How the attempt ended, if this step ends one.
    pub end: Option<End>,
}

/// What is known of a job beyond its own object and its claim.
#[derive(Default)]
pub struct Facts {
    /// The progress of the live attempt, if there is one.
    pub progress: Option<Progress>,
    pub stored_files: StoredFiles,
    /// The image that the first host runs, pinned by digest.
    pub image: Option<String>,
}

/// Returns the job's next step, or `None` if its status stays the same.
pub fn next(job: &HarvestJob, claim: &Claim<'_>, facts: Facts, now: Timestamp) -> Option<Step> {
    use JobPhase::{Cancelled, Failed, Paused, Pending, Running, Suspended};
    let Facts { progress, stored_files: StoredFiles { files, blocker, is_eligible }, image } =
        facts;
    let mut draft = StatusDraft::of(job, now);
    let has_new_files = draft.update_prerequisites(files, is_eligible, image);
    let (phase, attempt) = (draft.status.phase, draft.status.attempts);
    let (mut ended, has_new_caveats) = (None, phase == Running && draft.update_shortfall(claim));
    match (progress, claim) {
        _ if phase.is_final() => draft.keep_phase(),
        (Some(Progress::Over(end)), _) => ended = Some(end),
        (Some(Progress::Finishing { is_slow }), _)
            if claim.covers(attempt) && !job.spec.suspend =>
        {
            draft.show_finishing(is_slow);
        }
        _ if job.spec.cancel => draft.stop(Cancelled, "Cancelled", "It was cancelled."),
        _ if job.spec.suspend => {
            draft.stop(Suspended, "Suspended", "It holds no hosts until resumed.");
        }

        (Some(_), Claim::Expired(why)) => {
            ended = Some(End::Interrupted { reason: EXPIRED, message: why.message.clone() });
        }
        (_, Claim::Refused(why)) => draft.enter(Failed, &why.reason, &why.message),
        (Some(_), _) if !claim.covers(attempt) => {
            let message = "Its VirtualCluster was deleted.".to_owned();
            ended = Some(End::Interrupted { reason: "GrantLost", message });
        }
        (Some(Progress::Ready), _) => {
            (draft.status.start_time, draft.status.refusals) = (Some(Time(now)), 0);
            draft.run("Started");
        }
        (Some(Progress::Slow { reason, message }), _) => draft.show_start_delay((reason, &message)),
        (Some(Progress::Obstructed(end)), _) => draft.show_start_delay(end.reason_and_message()),
        (Some(Progress::Paused { message, limit }), _) => ended = draft.pause(&message, limit),
        (Some(Progress::Unsaved { message }), _) => {
            draft.enter(Running, CHECKPOINT_FAILED, &message);
        }
        (Some(Progress::Underway), _)
            if phase == Paused || draft.status.summary.reason == CHECKPOINT_FAILED =>
        {
            draft.run("Continued");
        }
        (Some(Progress::Underway), _) if has_new_caveats => {
            draft.run(&draft.status.summary.reason.clone());
        }
        (Some(Progress::Underway | Progress::Finishing { .. }), _) => draft.keep_phase(),

        (None, _) if phase == Suspended => {
            draft.enter(Pending, "Resumed", "It is back in the queue.");
        }
        (None, _) if let Some(blocker) = &blocker => draft.show_blocker(blocker),
        // The claim must first be updated for the new files. Until then, the allocator's answer is out of date.
        (None, _) if has_new_files => draft.join_queue(),
        (None, _) if backoff_left(job, now).is_some() => draft.keep_phase(),
        (None, _) if draft.status.resting_until.is_some() => draft.status.resting_until = None,
        (None, Claim::Granted(grant, prospect)) if grant.serial > attempt => {
            draft.begin_attempt(grant, prospect);
        }
        (None, Claim::Waiting(..) | Claim::NameTaken) => draft.show_waiting(claim),
        // The grant expired before the attempt could start. Counting the attempt releases the grant.
        (None, Claim::Expired(_)) => draft.status.attempts += 1,
        (None, Claim::Missing | Claim::Unanswered(_) | Claim::Granted(..)) => return None,
    }
    if let Some(end) = &ended {
        draft.end_attempt(end);
    }
    draft.finish().map(|status| Step { status, end: ended })
}

/// Returns how much longer the job backs off, if it does.
pub fn backoff_left(job: &HarvestJob, now: Timestamp) -> Option<Duration> {
    let until = job.status.as_ref()?.resting_until.as_ref()?.0;
    Duration::try_from(until.duration_since(now)).ok().filter(|left| !left.is_zero())
}

/// Returns the status for a job that cannot get a VirtualCluster, or `None` if it is unchanged or the job is suspended.
pub fn not_queued(job: &HarvestJob, message: &str, now: Timestamp) -> Option<HarvestJobStatus> {
    let mut draft = StatusDraft::of(job, now);
    draft.enter(JobPhase::Pending, "NotQueued", message);
    draft.finish().filter(|_| !job.spec.suspend)
}

impl StatusDraft<'_> {
    /// Stops the job at its user's request. An attempt in which none of the job's code has run is not charged.
    fn stop(&mut self, phase: JobPhase, reason: &str, message: &str) {
        if self.status.phase == JobPhase::Starting && self.job.spec.scripts.prepare.is_none() {
            let attempt = self.status.attempts;
            self.status.last_charge = Some(AttemptCharge { attempt, charged: Charged::Nothing });
        }
        self.enter(phase, reason, message);
    }

    fn show_finishing(&mut self, is_slow: bool) {
        if is_slow {
            let phase = if self.status.start_time.is_some() {
                JobPhase::Running
            } else {
                JobPhase::Starting
            };
            self.enter(phase, "Finishing", "Its hosts are cleaning up and storing its outputs.");
        } else {
            self.keep_phase();
        }
    }

    /// Shows the job as paused. Returns an end if the pause has lasted for `limit`. The desktops normally end a pause before
    /// that, but may fail to, for example if an agent dies while the job is frozen.
    fn pause(&mut self, message: &str, limit: Duration) -> Option<End> {
        let since = self.status.paused_since.get_or_insert(Time(self.now)).0;
        self.enter(JobPhase::Paused, "Paused", message);
        (self.now.duration_since(since).unsigned_abs() >= limit).then(|| {
            let limit = gleaner_units::Duration::from_secs(limit.as_secs());
            End::Interrupted {
                reason: PAUSED_TOO_LONG,
                message: format!("It stood still for {limit}."),
            }
        })
    }

    fn begin_attempt(
        &mut self,
        Grant { serial, host_names, .. }: &Grant,
        prospect: &StartEstimate,
    ) {
        self.status.prospect = prospect.clone();
        self.status.attempts = *serial;
        self.status.host_names.clone_from(host_names);
        self.status.start_time = None;
        let FilesStatus { checkpoint, restored_unfinished_file, .. } = &mut self.status.files;
        // A clean checkpoint may have been computed from a doubtful one, so only a start from the beginning ends the doubt.
        let earlier = restored_unfinished_file.take();
        *restored_unfinished_file =
            checkpoint.as_ref().and_then(|it| it.unfinished_file.clone().or(earlier));
        let saved = self.status.files.checkpoint.as_ref();
        let from = saved
            .map(|saved| format!(", from its checkpoint of {}", saved.time.0))
            .unwrap_or_default();
        let warning = saved
            .and_then(|saved| Some(format!(" {}", saved.warning.as_ref()?)))
            .unwrap_or_default();
        let message = format!(
            "Attempt {serial} is starting on {}{from}.{warning}{}",
            list(host_names),
            caveats(prospect, &self.job.spec.demand, self.second())
        );
        self.enter(JobPhase::Starting, "Granted", &message);
    }

    fn run(&mut self, reason: &str) {
        let HarvestJobStatus { attempts, host_names, prospect, .. } = &self.status;
        let message = format!(
            "Attempt {attempts} is running on {}.{}{}",
            list(host_names),
            self.doubtful_checkpoint_note(),
            caveats(prospect, &self.job.spec.demand, self.second())
        );
        self.enter(JobPhase::Running, reason, &message);
    }

    /// Returns a warning to append to the message if the job has resumed from a doubtful checkpoint, or else an empty string.
    fn doubtful_checkpoint_note(&self) -> String {
        let file = self.status.files.restored_unfinished_file.as_ref();
        let sentence = |file| {
            format!(
                " It went on from a checkpoint in which {file:?} was still being written, so check its results."
            )
        };
        file.map(sentence).unwrap_or_default()
    }

    fn end_attempt(&mut self, end: &End) {
        const REQUEUED: &str = " The job keeps its place in the queue.";
        let note = self.doubtful_checkpoint_note();
        let status = &mut self.status;
        status.last_charge =
            Some(AttemptCharge { attempt: status.attempts, charged: end.charged() });
        let (phase, suffix) = match end {
            End::Succeeded { .. } => {
                (status.exit_code, status.log_tail) = (Some(0), String::new());
                (JobPhase::Succeeded, note)
            }
            End::Failed { exit_code, .. } => {
                status.exit_code = *exit_code;
                status.failures += 1;
                match (status.failures, self.job.spec.retries) {
                    (failures, retries) if failures > retries => (JobPhase::Failed, String::new()),
                    (retry, retries) => {
                        (JobPhase::Pending, format!(" Retry {retry} of {retries} follows."))
                    }
                }
            }
            End::Interrupted { .. } => {
                status.interruptions += 1;
                (JobPhase::Pending, REQUEUED.to_owned())
            }
            End::Refused { .. } => {
                status.refusals += 1;
                (JobPhase::Pending, self.begin_backoff().unwrap_or_else(|| REQUEUED.to_owned()))
            }
        };
        let (reason, message) = end.reason_and_message();
        self.enter(phase, reason, &format!("{message}{suffix}"));
    }

    /// Begins a backoff if the job has failed to start too often. Returns a sentence about it for the message.
    fn begin_backoff(&mut self) -> Option<String> {
        let refusals = self.status.refusals;
        let doublings = refusals.checked_sub(REFUSALS_BEFORE_BACKOFF + 1)?;
        let backoff =
            FIRST_BACKOFF.saturating_mul(2_u32.saturating_pow(doublings)).min(LONGEST_BACKOFF);
        self.status.resting_until = self.now.checked_add(backoff).ok().map(Time);
        let backoff = gleaner_units::Duration::from_secs(backoff.as_secs());
        Some(format!(" After {refusals} starts in vain, the job waits {backoff} before the next."))
    }
}
