//! A sweep's hosts. Each is an attempt of its own, and is judged like any other.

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
    progress::{Progress, Start, script_words},
};

/// A host that has nothing to do is kept this long, for a retry or a second copy.
const SPARE_FOR: Duration = Duration::from_secs(10);
const HOSTS_AT_ONCE: usize = 16;

#[derive(Debug)]
pub struct HostAttempt {
    pub host: String,
    pub serial: u32,
    /// Whether it has been told to run tasks.
    pub has_started: bool,
    pub shift: HostAttemptState,
    pub cleanup_failure: Option<String>,
}

#[derive(Debug)]
pub enum HostAttemptState {
    /// With the reason and the words for anything that is amiss.
    On(Option<(&'static str, String)>),
    /// With no end, it has simply been let go.
    Over(Option<End>),
}

impl JobController {
    /// Also gives the image that they run.
    pub(super) async fn gang_status(
        &self,
        job: &HarvestJob,
        grant: Option<&Grant>,
        standing: &DispatchStatus,
    ) -> Result<(Vec<HostAttempt>, Option<String>), Error> {
        let (attempts, gangs) = (attempts(job), self.broker.gangs(&ObjectRef::from_obj(job)));
        let (is_closing, mut surplus) = (
            lifecycle::is_closing(job, standing),
            attempts.len().saturating_sub(standing.hosts_wanted),
        );
        let (mut looks, mut image) = (Vec::new(), None);
        for (attempt, gang) in attempts.iter().zip(&gangs) {
            let (host, serial) = (&attempt.hosts[0], attempt.id.serial);
            let is_spare = standing.idle.get(&serial).is_some_and(|&idle| idle >= SPARE_FOR)
                && (surplus > 0 || standing.spent.contains(host));
            surplus -= usize::from(is_spare && surplus > 0);
            let is_drained = grant.is_some_and(|grant| grant.draining.contains(host))
                && (standing.idle.contains_key(&serial)
                    || !(gang.has_started() || standing.unheard.contains(&serial)));
            let is_dismissed =
                is_closing || is_spare || is_drained || standing.set_aside.contains(host);
            let is_held =
                !job.spec.suspend && grant.is_some_and(|grant| grant.host_names.contains(host));
            // It may be frozen, or on its way to this operator. Its pod is all that shows it to have started.
            let pod = standing
                .unheard
                .contains(&serial)
                .then(|| self.informers.job_pods.get(&attempt.pod_keys()[0]))
                .flatten();
            let is_presumed = pod.is_some_and(|pod| pod.state == PodState::Running);
            looks.push(self.inspect(job, (attempt, gang), is_held, (is_dismissed, is_presumed)));
        }
        let mut posts = Vec::new();
        for (post, pinned) in
            stream::iter(looks).buffered(HOSTS_AT_ONCE).try_collect::<Vec<_>>().await?
        {
            posts.push(post);
            image = image.or(pinned);
        }
        Ok((posts, image))
    }

    async fn inspect(
        &self,
        job: &HarvestJob,
        (attempt, gang): (&Attempt<'_>, &Gang),
        is_held: bool,
        (is_dismissed, is_presumed): (bool, bool),
    ) -> Result<(HostAttempt, Option<String>), Error> {
        let stage = gang.gang_status().launchers.pop().and_then(|launcher| launcher.stage);
        if matches!(
            stage,
            Some(Stage::Prepared | Stage::Running | Stage::Unsaved { .. } | Stage::Paused)
        ) {
            gang.start();
        }
        let has_started = gang.has_started() || (is_presumed && stage.is_none());
        let post = |shift| HostAttempt {
            host: attempt.hosts[0].clone(),
            serial: attempt.id.serial,
            has_started,
            shift,
            cleanup_failure: stage
                .as_ref()
                .and_then(|stage| cleanup_failure(&attempt.hosts[0], stage)),
        };
        let cleans_up = has_started && duties::outlast_the_command(job, &self.site.scripts);
        let has_cleaned_up = has_started && matches!(stage, Some(Stage::Ended(_)));
        if !is_held || (is_dismissed && !cleans_up) || has_cleaned_up {
            return Ok((post(HostAttemptState::Over(None)), None));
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
        let shift = match progress {
            Some(Progress::Over(end)) => HostAttemptState::Over(Some(end)),
            Some(Progress::Obstructed(end @ End::Refused { reason: "PodRefused", .. })) => {
                HostAttemptState::Over(Some(end))
            }
            Some(Progress::Slow { reason, message }) => {
                HostAttemptState::On(Some((reason, message)))
            }
            Some(Progress::Obstructed(end)) => {
                HostAttemptState::On(Some((end.words().0, end.words().1.to_owned())))
            }
            Some(Progress::Unsaved { message }) => {
                HostAttemptState::On(Some((crate::job::lifecycle::UNSAVED, message)))
            }
            _ => HostAttemptState::On(None),
        };
        Ok((post(shift), image))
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
        Setback::Cleanup(failure) => Some(script_words("cleanup", host, failure)),
        _ => None,
    })
}
