//! The life of a sweep: the pure functions from its status and the facts to its next status, and to the hosts that it wants.

#[cfg(test)]
mod tests;

use gleaner_broker::DispatchStatus;
use gleaner_common::wording::{count, list, quote, shortfall};
use gleaner_crds::{
    Appetite, Demand, Grant, HarvestJob, HarvestJobStatus, JobPhase, Tasks, Written,
};
use gleaner_sweep::Counts;
use gleaner_units::Credits;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::hosts::{HostAttempt, HostAttemptState};
use crate::job::{claim::Claim, ending::End, status_draft::StatusDraft, stored_files::StoredFiles};

/// How long a sweep asks for no further host after its pods have been refused.
const REST: SignedDuration = SignedDuration::from_mins(2);
/// How long hosts stay set aside after the last has been, since the fault may not have been theirs.
const BAN: SignedDuration = SignedDuration::from_mins(30);
const MOST_HOSTS: usize = 10_000;
/// The most hosts that its status names as set aside, or as outvoted.
const MOST_NAMED: usize = 1000;

pub struct Facts<'a> {
    pub stored_files: StoredFiles,
    /// Once it has a plan.
    pub standing: Option<&'a DispatchStatus>,
    pub posts: &'a [HostAttempt],
    pub free_hosts: Vec<String>,
    pub image: Option<String>,
    pub cost: Option<Written<Credits>>,
}

/// Whether no more tasks will run.
pub fn is_closing(job: &HarvestJob, standing: &DispatchStatus) -> bool {
    job.spec.cancel || verdict(standing).is_some()
}

/// Whether the hosts that are set aside get another chance.
pub fn retries_excluded_hosts(job: &HarvestJob, now: Timestamp) -> bool {
    let until = job.status.as_ref().and_then(|status| status.sweep.set_aside_until.as_ref());
    job.spec.suspend || until.is_some_and(|until| until.0 <= now)
}

/// The sweep's next status, if that differs.
pub fn next(
    job: &HarvestJob,
    claim: &Claim<'_>,
    facts: Facts<'_>,
    now: Timestamp,
) -> Option<HarvestJobStatus> {
    use JobPhase::{Cancelled, Failed, Pending, Suspended};
    let Facts {
        stored_files: StoredFiles { files, blocker, is_eligible },
        standing,
        posts,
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
    let is_new = draft.equip(files, is_eligible, image)
        || (standing.is_some() && draft.status.sweep.tasks.is_none());
    draft.status.resting_until.take_if(|until| until.0 <= now);
    if retries_excluded_hosts(job, now) {
        (draft.status.sweep.set_aside, draft.status.sweep.set_aside_until) = Default::default();
    }
    let banned = draft.status.sweep.set_aside.len();
    standing.inspect(|standing| draft.count_tasks(standing));
    let fatal = draft.release(posts);
    if draft.status.sweep.set_aside.len() > banned {
        draft.status.sweep.set_aside_until = now.checked_add(BAN).ok().map(Time);
    }
    let is_manned = !draft.status.host_names.is_empty();
    match (standing.and_then(verdict).or(fatal), claim) {
        (Some(_), _) if is_manned => draft.enter(phase, "Finishing", "Its hosts are cleaning up."),
        (Some(End::Succeeded { message }), _) => {
            draft.end(JobPhase::Succeeded, "Succeeded", &message);
        }
        (Some(end), _) => draft.end(Failed, end.words().0, end.words().1),
        _ if job.spec.cancel
            && (is_manned
                || standing.is_some_and(|it| !it.is_stored && it.stored.fault.is_none())) =>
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
        _ if is_new && !is_manned => draft.join_queue(),
        _ => draft.continue_running(claim, standing?, posts, free_hosts),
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

pub fn appetite(job: &HarvestJob, grant: Option<&Grant>, standing: &DispatchStatus) -> Appetite {
    let status = job.status.clone().unwrap_or_default();
    // Round numbers change seldom.
    let wanted = if standing.hosts_wanted > 16 {
        standing.hosts_wanted.next_power_of_two()
    } else {
        standing.hosts_wanted
    };
    let wanted = wanted.min(job.spec.demand.hosts.map_or(MOST_HOSTS, |most| most as usize));
    let is_full =
        status.host_names.len() >= standing.hosts_wanted || status.resting_until.is_some();
    let granted = grant.iter().flat_map(|grant| &grant.host_names);
    let spent = standing.spent.iter().filter(|host| !status.host_names.contains(host));
    let Demand { deadline, budget, .. } = &job.spec.demand;
    let is_thrifty = deadline.is_some()
        || budget.is_some()
        || status.cost.is_some()
        || grant.is_some_and(|it| it.price.is_some());
    let round_up =
        |seconds: u64| seconds.next_multiple_of((seconds.next_power_of_two() / 16).max(5));
    let number = |number: u64| number.try_into().unwrap_or(u32::MAX);
    Appetite {
        wanted: number(if is_full { wanted.min(status.host_names.len()) } else { wanted } as u64),
        task_seconds: number(round_up(standing.task_length.as_secs())),
        work_seconds: standing
            .work_left
            .filter(|_| is_thrifty)
            .map(|left| round_up(left.as_secs()).try_into().unwrap_or(i64::MAX)),
        is_owed: status.attempts > 0 && status.host_names.is_empty(),
        returned: granted
            .filter(|host| is_full && !status.host_names.contains(host))
            .cloned()
            .collect(),
        shunned: status.sweep.set_aside.iter().chain(spent).cloned().collect(),
    }
}

/// How it ends by its tasks, once the store has them all.
fn verdict(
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
    fn count_tasks(&mut self, standing: &DispatchStatus) {
        let (Counts { total, succeeded, failed }, sweep) =
            (standing.stored.counts, &mut self.status.sweep);
        // It changes with the counts, and not with the clock alone.
        let has_changed = sweep.tasks.replace(Tasks { total, succeeded, failed }) != sweep.tasks;
        if has_changed || sweep.estimated_finish.is_none() {
            let finish = standing.time_left.and_then(|left| self.now.checked_add(left).ok());
            sweep.estimated_finish =
                finish.and_then(|time| Timestamp::from_second(time.as_second() + 1).ok()).map(Time);
        }
        add(&mut sweep.set_aside, &standing.set_aside);
        add(&mut sweep.outvoted, &standing.outvoted);
    }

    /// Lets go of the hosts that are over. Gives the end of the sweep, if it seems able to start on none.
    fn release(&mut self, posts: &[HostAttempt]) -> Option<End> {
        let (status, mut last_failure) = (&mut self.status, None);
        (status.host_names, status.sweep.host_attempts) = Default::default();
        for HostAttempt { host, serial, has_started, shift, .. } in posts {
            match shift {
                HostAttemptState::On(_) => {
                    status.host_names.push(host.clone());
                    status.sweep.host_attempts.push(*serial);
                }
                HostAttemptState::Over(None | Some(End::Succeeded { .. })) => {}
                HostAttemptState::Over(Some(End::Interrupted { .. })) => status.interruptions += 1,
                HostAttemptState::Over(Some(End::Refused { hosts, .. })) => {
                    status.refusals += 1;
                    // No other host would do better, as under a quota on pods.
                    if hosts.is_empty() {
                        status.resting_until = self.now.checked_add(REST).ok().map(Time);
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
        if posts.iter().any(|post| post.has_started) {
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
        standing: &DispatchStatus,
        posts: &[HostAttempt],
        mut free_hosts: Vec<String>,
    ) {
        self.update_shortfall(claim);
        let status = &mut self.status;
        free_hosts.retain(|host| {
            !status.sweep.set_aside.contains(host) && !standing.spent.contains(host)
        });
        // Where it has only failed to start so far, the hosts that are still trying settle that.
        let is_on_trial =
            status.start_time.is_none() && status.failures > 0 && !status.host_names.is_empty();
        let room =
            if is_on_trial || status.resting_until.is_some() { 0 } else { standing.hosts_wanted };
        for host in free_hosts.into_iter().take(room.saturating_sub(status.host_names.len())) {
            status.attempts += 1;
            status.host_names.push(host);
            status.sweep.host_attempts.push(status.attempts);
        }
        if let Claim::Granted(_, prospect) = claim {
            status.prospect.max_risk = prospect.max_risk;
        }
        let on = || {
            posts.iter().filter_map(|post| {
                if let HostAttemptState::On(trouble) = &post.shift {
                    Some((post, trouble))
                } else {
                    None
                }
            })
        };
        let is_running = on().any(|(post, _)| post.has_started);
        // While some hosts work, those that are slow to start are no news.
        let trouble = on()
            .filter(|(post, _)| post.has_started == is_running)
            .find_map(|(_, trouble)| trouble.clone());
        let fault = standing.stored.fault.as_ref().map(|(cause, _)| {
            ("StoreUnavailable", format!("Its results wait for the store: {}.", quote(cause)))
        });
        let hosts = list(&status.host_names);
        match (fault.or(trouble), is_running) {
            _ if status.host_names.is_empty() => {
                let refusal = posts.iter().find_map(|post| match &post.shift {
                    HostAttemptState::Over(Some(end @ End::Refused { .. })) => Some(end.words()),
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
                self.wait(claim);
            }
            (Some((reason, _)), true) if status.summary.reason == reason => self.keep_phase(),
            (Some((reason, message)), true) => self.enter(JobPhase::Running, reason, &message),
            (Some((reason, message)), false) => self.delay((reason, &message)),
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
