//! A sweep's state machine: pure functions from its status and the observed facts to its next status and its demand for hosts.

#[cfg(test)]
mod tests;

use gleaner_broker::DispatchStatus;
use gleaner_common::wording::{count, list, quote, shortfall};
use gleaner_crds::{
    Demand, ElasticDemand, Grant, HarvestJob, HarvestJobStatus, JobPhase, Tasks, Written,
};
use gleaner_sweep::Counts;
use gleaner_units::Credits;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::hosts::{HostAttempt, HostAttemptState};
use crate::job::{claim::Claim, ending::End, status_draft::StatusDraft, stored_files::StoredFiles};

/// How long a sweep asks for no further host after its pods have been refused.
const BACKOFF: SignedDuration = SignedDuration::from_mins(2);
/// How long hosts stay set aside, counted from the latest addition. The list expires because the hosts may not be at fault.
const SET_ASIDE_FOR: SignedDuration = SignedDuration::from_mins(30);
const MOST_HOSTS: usize = 10_000;
/// The most hosts that the status lists as set aside, or as outvoted.
const MOST_NAMED: usize = 1000;

pub struct Facts<'a> {
    pub stored_files: StoredFiles,
    /// `None` until the sweep has a plan.
    pub dispatch_status: Option<&'a DispatchStatus>,
    pub host_attempts: &'a [HostAttempt],
    pub free_hosts: Vec<String>,
    pub image: Option<String>,
    pub cost: Option<Written<Credits>>,
}

/// Whether no more tasks will run.
pub fn is_closing(job: &HarvestJob, dispatch_status: &DispatchStatus) -> bool {
    job.spec.cancel || outcome_of_tasks(dispatch_status).is_some()
}

/// Whether the hosts that are set aside get another chance.
pub fn retries_excluded_hosts(job: &HarvestJob, now: Timestamp) -> bool {
    let until = job.status.as_ref().and_then(|status| status.sweep.set_aside_until.as_ref());
    job.spec.suspend || until.is_some_and(|until| until.0 <= now)
}

/// Returns the sweep's next status, or `None` if it stays the same.
pub fn next(
    job: &HarvestJob,
    claim: &Claim<'_>,
    facts: Facts<'_>,
    now: Timestamp,
) -> Option<HarvestJobStatus> {
    use JobPhase::{Cancelled, Failed, Pending, Suspended};
    let Facts {
        stored_files: StoredFiles { files, blocker, is_eligible },
        dispatch_status,
        host_attempts,
        free_hosts,
        image,
        cost,
    } = facts;
    let mut draft = StatusDraft::of(job, now);
    let phase = draft.status.phase;
    draft.status.cost = cost.or(draft.status.cost);
    if phase.is_final() {
        draft.keep_phase();
        return draft.finish();
    }
    let is_new = draft.update_prerequisites(files, is_eligible, image)
        || (dispatch_status.is_some() && draft.status.sweep.tasks.is_none());
    draft.status.resting_until.take_if(|until| until.0 <= now);
    if retries_excluded_hosts(job, now) {
        (draft.status.sweep.set_aside, draft.status.sweep.set_aside_until) = Default::default();
    }
    let set_aside_before = draft.status.sweep.set_aside.len();
    dispatch_status.inspect(|dispatch_status| draft.count_tasks(dispatch_status));
    let fatal = draft.release_ended_hosts(host_attempts);
    if draft.status.sweep.set_aside.len() > set_aside_before {
        draft.status.sweep.set_aside_until = now.checked_add(SET_ASIDE_FOR).ok().map(Time);
    }
    let has_hosts = !draft.status.host_names.is_empty();
    match (dispatch_status.and_then(outcome_of_tasks).or(fatal), claim) {
        (Some(_), _) if has_hosts => draft.enter(phase, "Finishing", "Its hosts are cleaning up."),
        (Some(End::Succeeded { message }), _) => {
            draft.end(JobPhase::Succeeded, "Succeeded", &message);
        }
        (Some(end), _) => draft.end(Failed, end.reason_and_message().0, end.reason_and_message().1),
        _ if job.spec.cancel
            && (has_hosts
                || dispatch_status
                    .is_some_and(|it| !it.is_stored && it.stored.fault.is_none())) =>
        {
            draft.keep_phase();
        }
        _ if job.spec.cancel => draft.end(Cancelled, "Cancelled", "It was cancelled."),
        _ if job.spec.suspend => {
            draft.enter(Suspended, "Suspended", "It holds no hosts until resumed.");
        }
        (_, Claim::Refused(why)) => draft.end(Failed, &why.reason, &why.message),
        _ if phase == Suspended => draft.enter(Pending, "Resumed", "It is back in the queue."),
        _ if let Some(blocker) = &blocker => draft.show_blocker(blocker),
        _ if is_new && !has_hosts => draft.join_queue(),
        _ => draft.continue_running(claim, dispatch_status?, host_attempts, free_hosts),
    }
    if draft.status.phase != JobPhase::Running {
        draft.status.sweep.estimated_finish = None;
    }
    draft.finish()
}

/// Adds a loss to a final status. A sweep has succeeded only if all of its results are stored.
pub fn with_lost_results(
    job: &HarvestJob,
    status: HarvestJobStatus,
    loss: &str,
    now: Timestamp,
) -> HarvestJobStatus {
    let message = format!("{} {loss}", status.summary.message);
    let (phase, reason) = match status.phase {
        JobPhase::Succeeded => (JobPhase::Failed, "OutputsNotStored".to_owned()),
        phase => (phase, status.summary.reason.clone()),
    };
    let mut draft = StatusDraft { job, status, now };
    draft.enter(phase, &reason, &message);
    draft.status
}

/// Returns what the sweep asks of the allocator: how many hosts it wants, which it gives back, and which it must not get.
pub fn appetite(
    job: &HarvestJob,
    grant: Option<&Grant>,
    dispatch_status: &DispatchStatus,
) -> ElasticDemand {
    let status = job.status.clone().unwrap_or_default();
    // Rounding up makes the number change less often, which saves writes.
    let wanted = if dispatch_status.hosts_wanted > 16 {
        dispatch_status.hosts_wanted.next_power_of_two()
    } else {
        dispatch_status.hosts_wanted
    };
    let wanted = wanted.min(job.spec.demand.hosts.map_or(MOST_HOSTS, |most| most as usize));
    let is_full =
        status.host_names.len() >= dispatch_status.hosts_wanted || status.resting_until.is_some();
    let granted = grant.iter().flat_map(|grant| &grant.host_names);
    let spent = dispatch_status.spent.iter().filter(|host| !status.host_names.contains(host));
    let Demand { deadline, budget, .. } = &job.spec.demand;
    let needs_work_estimate = deadline.is_some()
        || budget.is_some()
        || status.cost.is_some()
        || grant.is_some_and(|it| it.price.is_some());
    let round_up =
        |seconds: u64| seconds.next_multiple_of((seconds.next_power_of_two() / 16).max(5));
    let number = |number: u64| number.try_into().unwrap_or(u32::MAX);
    ElasticDemand {
        wanted: number(if is_full { wanted.min(status.host_names.len()) } else { wanted } as u64),
        task_seconds: number(round_up(dispatch_status.task_length.as_secs())),
        work_seconds: dispatch_status
            .work_left
            .filter(|_| needs_work_estimate)
            .map(|left| round_up(left.as_secs()).try_into().unwrap_or(i64::MAX)),
        is_owed: status.attempts > 0 && status.host_names.is_empty(),
        returned: granted
            .filter(|host| is_full && !status.host_names.contains(host))
            .cloned()
            .collect(),
        excluded_hosts: status.sweep.set_aside.iter().chain(spent).cloned().collect(),
    }
}

/// Returns the sweep's end as decided by its tasks' results, or `None` while tasks are left or results are still being stored.
fn outcome_of_tasks(
    DispatchStatus { stored, is_stored, is_hopeless, first_failure, failed_case, .. }: &DispatchStatus,
) -> Option<End> {
    let Counts { total, failed, .. } = stored.counts;
    let case = quote(&list(failed_case));
    let first = first_failure
        .map(|(task, failure)| format!(" The first to fail, task {task} ({case}), {failure}."))
        .unwrap_or_default();
    let failure = |reason, message: String| End::Failed {
        reason,
        message: message + &first,
        exit_code: None,
    };
    Some(match &stored.fault {
        Some((cause, false)) => End::failed(
            "OutputsNotStored",
            format!("Its results cannot be stored: {}.", quote(cause)),
        ),
        _ if !is_stored => return None,
        _ if stored.counts.left() > 0 && *is_hopeless => failure(
            "AllTasksFailed",
            format!(
                "It has stopped early: {failed} tasks from all over the sweep have failed, and none has succeeded."
            ),
        ),
        _ if stored.counts.left() > 0 => return None,
        _ if failed > 0 => {
            failure("TasksFailed", format!("{} of {total} failed.", count(failed as usize, "task")))
        }
        _ if total == 0 => End::Succeeded { message: "It had no task to run.".to_owned() },
        _ => {
            End::Succeeded { message: format!("Its {} succeeded.", count(total as usize, "task")) }
        }
    })
}

impl StatusDraft<'_> {
    fn count_tasks(&mut self, dispatch_status: &DispatchStatus) {
        let (Counts { total, succeeded, failed }, sweep) =
            (dispatch_status.stored.counts, &mut self.status.sweep);
        // The estimate is updated only when the counts change, so that the passing of time alone causes no write.
        let has_changed = sweep.tasks.replace(Tasks { total, succeeded, failed }) != sweep.tasks;
        if has_changed || sweep.estimated_finish.is_none() {
            let finish = dispatch_status.time_left.and_then(|left| self.now.checked_add(left).ok());
            sweep.estimated_finish =
                finish.and_then(|time| Timestamp::from_second(time.as_second() + 1).ok()).map(Time);
        }
        add(&mut sweep.set_aside, &dispatch_status.set_aside);
        add(&mut sweep.outvoted, &dispatch_status.outvoted);
    }

    /// Removes the hosts whose attempts have ended from the status. Returns the sweep's end if it seems unable to start on any
    /// host.
    fn release_ended_hosts(&mut self, host_attempts: &[HostAttempt]) -> Option<End> {
        let (status, mut last_failure) = (&mut self.status, None);
        (status.host_names, status.sweep.host_attempts) = Default::default();
        for HostAttempt { host, serial, has_started, state, .. } in host_attempts {
            match state {
                HostAttemptState::Active(_) => {
                    status.host_names.push(host.clone());
                    status.sweep.host_attempts.push(*serial);
                }
                HostAttemptState::Over(None | Some(End::Succeeded { .. })) => {}
                HostAttemptState::Over(Some(End::Interrupted { .. })) => status.interruptions += 1,
                HostAttemptState::Over(Some(End::Refused { hosts, .. })) => {
                    status.refusals += 1;
                    // A refusal that blames no host, such as a quota on pods, would recur on any other host.
                    if hosts.is_empty() {
                        status.resting_until = self.now.checked_add(BACKOFF).ok().map(Time);
                    }
                }
                HostAttemptState::Over(Some(end @ End::Failed { .. })) => {
                    status.failures += 1;
                    if !has_started {
                        add(&mut status.sweep.set_aside, std::slice::from_ref(host));
                        last_failure = Some(end.clone());
                    }
                }
            }
        }
        if host_attempts.iter().any(|host_attempt| host_attempt.has_started) {
            status.start_time.get_or_insert(Time(self.now));
            status.refusals = 0;
        }
        let end =
            last_failure.filter(|_| status.start_time.is_none() && status.host_names.is_empty())?;
        status.sweep.set_aside.clear();
        Some(end)
    }

    fn continue_running(
        &mut self,
        claim: &Claim<'_>,
        dispatch_status: &DispatchStatus,
        host_attempts: &[HostAttempt],
        mut free_hosts: Vec<String>,
    ) {
        self.update_shortfall(claim);
        let status = &mut self.status;
        free_hosts.retain(|host| {
            !status.sweep.set_aside.contains(host) && !dispatch_status.spent.contains(host)
        });
        // If every start so far has failed, add no hosts until the hosts that are still starting have succeeded or failed.
        let awaits_first_start =
            status.start_time.is_none() && status.failures > 0 && !status.host_names.is_empty();
        let room = if awaits_first_start || status.resting_until.is_some() {
            0
        } else {
            dispatch_status.hosts_wanted
        };
        for host in free_hosts.into_iter().take(room.saturating_sub(status.host_names.len())) {
            status.attempts += 1;
            status.host_names.push(host);
            status.sweep.host_attempts.push(status.attempts);
        }
        if let Claim::Granted(_, prospect) = claim {
            status.prospect.max_risk = prospect.max_risk;
        }
        let active = || {
            host_attempts.iter().filter_map(|host_attempt| {
                if let HostAttemptState::Active(problem) = &host_attempt.state {
                    Some((host_attempt, problem))
                } else {
                    None
                }
            })
        };
        let is_running = active().any(|(host_attempt, _)| host_attempt.has_started);
        // While some hosts are running tasks, the problems of hosts that are still starting are not shown.
        let problem = active()
            .filter(|(host_attempt, _)| host_attempt.has_started == is_running)
            .find_map(|(_, problem)| problem.clone());
        let fault = dispatch_status.stored.fault.as_ref().map(|(cause, _)| {
            ("StoreUnavailable", format!("Its results wait for the store: {}.", quote(cause)))
        });
        let hosts = list(&status.host_names);
        match (fault.or(problem), is_running) {
            _ if status.host_names.is_empty() => {
                let refusal =
                    host_attempts.iter().find_map(|host_attempt| match &host_attempt.state {
                        HostAttemptState::Over(Some(end @ End::Refused { .. })) => {
                            Some(end.reason_and_message())
                        }
                        _ => None,
                    });
                if status.resting_until.is_some() {
                    let summary = status.summary.clone();
                    let (reason, message) = refusal.unwrap_or((&summary.reason, &summary.message));
                    return self.enter(JobPhase::Pending, reason, message);
                }
                if status.phase.holds_hosts() {
                    self.enter(
                        JobPhase::Pending,
                        "Queued",
                        "It has given its hosts back, and keeps its place in the queue.",
                    );
                }
                self.show_waiting(claim);
            }
            (Some((reason, _)), true) if status.summary.reason == reason => self.keep_phase(),
            (Some((reason, message)), true) => self.enter(JobPhase::Running, reason, &message),
            (Some((reason, message)), false) => self.show_start_delay((reason, &message)),
            (None, true) => self.enter(
                JobPhase::Running,
                "Started",
                &format!(
                    "It is running on {hosts}.{}{}",
                    self.warnings(),
                    shortfall(&self.status.prospect, &self.job.spec.demand, self.second())
                ),
            ),
            (None, false) => {
                self.enter(JobPhase::Starting, "Granted", &format!("It is starting on {hosts}."));
            }
        }
    }

    fn end(&mut self, phase: JobPhase, reason: &str, message: &str) {
        (self.status.host_names, self.status.sweep.host_attempts) = Default::default();
        self.enter(phase, reason, &format!("{message}{}", self.warnings()));
    }

    fn warnings(&self) -> String {
        let sweep = &self.status.sweep;
        let lists = [("Set aside", &sweep.set_aside), ("Outvoted", &sweep.outvoted)];
        let sentences = lists
            .iter()
            .filter(|(_, hosts)| !hosts.is_empty())
            .map(|(what, hosts)| format!(" {what}: {}.", list(hosts)));
        sentences.collect::<Vec<_>>().concat()
    }
}

fn add(names: &mut Vec<String>, more: &[String]) {
    for name in more {
        if !names.contains(name) && names.len() < MOST_NAMED {
            names.push(name.clone());
        }
    }
}
