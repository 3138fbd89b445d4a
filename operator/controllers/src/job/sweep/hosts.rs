//! Observes a sweep's hosts. Each host runs an attempt of its own, which is judged like any other attempt.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use gleaner_broker::{DispatchStatus, Gang};
use gleaner_crds::{Grant, HarvestJob, HostState};
use gleaner_informers::{
    job_names::{Attempt, attempts},
    pod_state::PodState,
};
use gleaner_protocol::broker::{Setback, Stage};
use kube::runtime::reflector::ObjectRef;

use super::lifecycle;
use crate::job::{
    Error, JobController,
    desktop::Desktop,
    duties,
    ending::End,
    observation::Observation,
    progress::{Progress, Start, describe_script_failure},
};

/// An idle host is kept this long, in case a task needs a retry or a second copy.
const SPARE_FOR: Duration = Duration::from_secs(10);
const HOSTS_AT_ONCE: usize = 16;

/// A sweep's attempt on one host.
#[derive(Debug)]
pub struct HostAttempt {
    pub host: String,
    pub serial: u32,
    /// Whether the host has been told to run tasks.
    pub has_started: bool,
    pub state: HostAttemptState,
    pub cleanup_failure: Option<String>,
}

#[derive(Debug)]
pub enum HostAttemptState {
    /// The attempt continues. Holds the reason and the message of a problem, if there is one.
    Active(Option<(&'static str, String)>),
    /// The attempt has ended. `None` means that the host was simply released.
    Over(Option<End>),
}

impl JobController {
    /// Returns the state of each of the sweep's attempts, and the pinned image that they run.
    pub(super) async fn observe_hosts(
        &self,
        job: &HarvestJob,
        grant: Option<&Grant>,
        dispatch_status: &DispatchStatus,
    ) -> Result<(Vec<HostAttempt>, Option<String>), Error> {
        let (attempts, gangs) = (attempts(job), self.broker.gangs(&ObjectRef::from_obj(job)));
        let (is_closing, mut surplus) = (
            lifecycle::is_closing(job, dispatch_status),
            attempts.len().saturating_sub(dispatch_status.hosts_wanted),
        );
        let (mut observations, mut image) = (Vec::new(), None);
        for (attempt, gang) in attempts.iter().zip(&gangs) {
            let (host, serial) = (&attempt.hosts[0], attempt.id.serial);
            let is_spare = dispatch_status.idle.get(&serial).is_some_and(|&idle| idle >= SPARE_FOR)
                && (surplus > 0 || dispatch_status.spent.contains(host));
            surplus -= usize::from(is_spare && surplus > 0);
            let is_drained = grant.is_some_and(|grant| grant.draining.contains(host))
                && (dispatch_status.idle.contains_key(&serial)
                    || !(gang.has_started() || dispatch_status.unheard.contains(&serial)));
            let is_dismissed =
                is_closing || is_spare || is_drained || dispatch_status.set_aside.contains(host);
            let is_held =
                !job.spec.suspend && grant.is_some_and(|grant| grant.host_names.contains(host));
            // A launcher that has not reconnected may be frozen or still trying. Only its pod shows that it has started.
            let pod = dispatch_status
                .unheard
                .contains(&serial)
                .then(|| self.informers.job_pods.get(&attempt.pod_keys()[0]))
                .flatten();
            let is_presumed_started = pod.is_some_and(|pod| pod.state == PodState::Running);
            observations.push(self.observe_host(
                job,
                (attempt, gang),
                is_held,
                (is_dismissed, is_presumed_started),
            ));
        }
        let mut host_attempts = Vec::new();
        for (host_attempt, pinned) in
            stream::iter(observations).buffered(HOSTS_AT_ONCE).try_collect::<Vec<_>>().await?
        {
            host_attempts.push(host_attempt);
            image = image.or(pinned);
        }
        Ok((host_attempts, image))
    }

    /// Returns the state of one host's attempt and its pinned image. Also tells the host to start or to end when that is due.
    async fn observe_host(
        &self,
        job: &HarvestJob,
        (attempt, gang): (&Attempt<'_>, &Gang),
        is_held: bool,
        (is_dismissed, is_presumed_started): (bool, bool),
    ) -> Result<(HostAttempt, Option<String>), Error> {
        let stage = gang.gang_status().launchers.pop().and_then(|launcher| launcher.stage);
        if matches!(
            stage,
            Some(Stage::Prepared | Stage::Running | Stage::Unsaved { .. } | Stage::Paused)
        ) {
            gang.start();
        }
        let has_started = gang.has_started() || (is_presumed_started && stage.is_none());
        let host_attempt = |state| HostAttempt {
            host: attempt.hosts[0].clone(),
            serial: attempt.id.serial,
            has_started,
            state,
            cleanup_failure: stage
                .as_ref()
                .and_then(|stage| cleanup_failure(&attempt.hosts[0], stage)),
        };
        let cleans_up = has_started && duties::outlast_the_command(job, &self.site.scripts);
        let has_cleaned_up = has_started && matches!(stage, Some(Stage::Ended(_)));
        if !is_held || (is_dismissed && !cleans_up) || has_cleaned_up {
            return Ok((host_attempt(HostAttemptState::Over(None)), None));
        }
        if is_dismissed {
            gang.end();
        }
        let follows_refusal = job
            .status
            .as_ref()
            .is_some_and(|status| status.refusals > 0 || status.host_names.len() > 1);
        let start = (!has_started).then_some(Start { rejection: None, follows_refusal });
        let Observation { progress, image, .. } = self.observe(job, (attempt, gang), start).await?;
        let state = match progress {
            Some(Progress::Over(end)) => HostAttemptState::Over(Some(end)),
            Some(Progress::Obstructed(end @ End::Refused { reason: "PodRefused", .. })) => {
                HostAttemptState::Over(Some(end))
            }
            Some(Progress::Slow { reason, message }) => {
                HostAttemptState::Active(Some((reason, message)))
            }
            Some(Progress::Obstructed(end)) => HostAttemptState::Active(Some((
                end.reason_and_message().0,
                end.reason_and_message().1.to_owned(),
            ))),
            Some(Progress::Unsaved { message }) => {
                HostAttemptState::Active(Some((crate::job::lifecycle::CHECKPOINT_FAILED, message)))
            }
            _ => HostAttemptState::Active(None),
        };
        Ok((host_attempt(state), image))
    }

    /// The granted hosts on which an attempt could begin now.
    pub(super) fn free_hosts(&self, job: &HarvestJob, grant: Option<&Grant>) -> Vec<String> {
        let held = job.status.as_ref().map_or(&[][..], |status| &status.host_names);
        let is_idle = |name: &str| {
            self.informers
                .hosts
                .get(&ObjectRef::new(name))
                // A desktop that has just been withdrawn is still Idle, and stays in the grant until the next plan.
                .is_some_and(|host| {
                    host.state() == HostState::Idle
                        && Desktop::of(Some(&host), None) == Desktop::Lent
                })
        };
        let hosts = grant
            .iter()
            .flat_map(|grant| grant.host_names.iter().filter(|it| !grant.draining.contains(it)));
        hosts
            .filter(|&name| {
                !held.contains(name)
                    && is_idle(name)
                    && !self.allocator.feedback.is_host_excluded(name)
            })
            .cloned()
            .collect()
    }
}

fn cleanup_failure(host: &str, stage: &Stage) -> Option<String> {
    let Stage::Ended(ending) = stage else { return None };
    ending.setbacks.iter().find_map(|setback| match setback {
        Setback::Cleanup(failure) => Some(describe_script_failure("cleanup", host, failure)),
        _ => None,
    })
}
