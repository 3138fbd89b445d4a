//! Gathers the state of a live attempt from its desktops, pods and launchers.

use std::time::{Duration, Instant, SystemTime};

use gleaner_broker::Gang;
use gleaner_common::image;
use gleaner_crds::{HarvestJob, JobPhase};
use gleaner_informers::{
    job_names::Attempt,
    pod_state::{Obstacle, PodState},
};
use gleaner_protocol::{broker::Stage, files::Round};
use kube::runtime::reflector::ObjectRef;

use super::{
    Error, JobController, claim,
    desktop::{self, Desktop},
    duties, launch, mounts,
    progress::{self, Host, Progress, Start},
    restore,
};

/// If a pod with `mounts` has not started after this time, its Events are checked for mount errors.
const MOUNTING_TIME: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Observation {
    pub progress: Option<Progress>,
    /// Whether `progress` can change through a timeout alone.
    pub needs_polling: bool,
    /// The job's total run time, once its command has ended.
    pub work: Option<Duration>,
    /// The image that the first host runs, pinned by digest.
    pub image: Option<String>,
    /// The restored checkpoint, if the command ended within five minutes and before a new checkpoint.
    pub just_restored: Option<Round>,
}

impl JobController {
    /// Observes the attempt, creates its missing pods, and passes the result on to the gang. `start` is `Some` until the attempt
    /// has been told to run.
    pub(super) async fn observe(
        &self,
        job: &HarvestJob,
        (attempt, gang): (&Attempt<'_>, &Gang),
        mut start: Option<Start>,
    ) -> Result<Observation, Error> {
        if let Some(start) = &mut start {
            let began = Instant::now();
            start.rejection = launch::create_missing(self, job, attempt).await?;
            gang.discount_delay(began.elapsed());
        }
        let pods: Vec<_> =
            attempt.pod_keys().iter().map(|key| self.informers.job_pods.get(key)).collect();
        let stuck = pods.iter().flatten().find(|pod| pod.state == PodState::Claimed);
        let mount_error = match stuck {
            Some(pod)
                if !job.spec.files.mounts.is_empty() && gang.gang_status().age >= MOUNTING_TIME =>
            {
                mounts::mount_error(&self.informers.client, pod).await
            }
            _ => None,
        };

        let gang_status = gang.gang_status();
        let hosts = attempt.hosts.iter().zip(&pods).zip(&gang_status.launchers).map(
            |((name, pod), launcher)| {
                let host = self.informers.hosts.get(&ObjectRef::new(name));
                let uid = pod.as_ref().and_then(|pod| pod.metadata.uid.as_deref());
                let pod = match (
                    pod.as_ref().map(|pod| pod.state.clone()).unwrap_or_default(),
                    mount_error.clone(),
                ) {
                    (PodState::Claimed, Some(message)) => PodState::Blocked {
                        obstacle: Obstacle::Volume,
                        message,
                        is_permanent: false,
                    },
                    (state, _) => state,
                };
                Host {
                    name,
                    desktop: Desktop::of(host.as_deref(), uid),
                    pause_for: desktop::pause_for(host.as_deref()),
                    pod,
                    launcher,
                }
            },
        );
        let hosts: Vec<_> = hosts.collect();
        let has_last_steps = duties::outlast_the_command(job, &self.site.scripts);
        let progress =
            progress::judge(&job.spec, (start.as_ref(), has_last_steps), &hosts, &gang_status);

        for (index, _) in hosts.iter().enumerate().filter(|(_, it)| it.desktop == Desktop::Pausing)
        {
            gang.restart_timeout(index);
        }
        gang.set_obstructed(matches!(progress, Progress::Obstructed(_) | Progress::Over(_)));
        gang.set_until(self.hosts_due_back(job, attempt.hosts));
        let is_finishing = matches!(progress, Progress::Finishing { .. });
        if is_finishing {
            gang.end();
        }
        let anyone_absent = gang_status.launchers.iter().any(|launcher| launcher.absent.is_some());
        let ending = gang_status.launchers.first().and_then(|launcher| match &launcher.stage {
            Some(Stage::Ended(ending)) => Some(&**ending),
            _ => None,
        });
        let first_pod = pods.first().and_then(Option::as_deref);
        Ok(Observation {
            progress: Some(progress),
            needs_polling: job.phase() != JobPhase::Running
                || anyone_absent
                || is_finishing
                || gang_status.ending_for.is_some(),
            work: ending.map(|ending| ending.work),
            just_restored: ending.and_then(restore::just_restored),
            image: first_pod
                .and_then(|pod| image::pinned(&job.spec.container.image, &pod.image_id)),
        })
    }

    /// For a job with checkpoints, returns the earliest known time at which it must give back one of its hosts.
    fn hosts_due_back(&self, job: &HarvestJob, hosts: &[String]) -> Option<SystemTime> {
        job.spec.files.checkpoint.as_ref()?;
        let closing = |name: &String| {
            self.informers.hosts.get(&ObjectRef::new(name))?.status.as_ref()?.open_until.clone()
        };
        let end_of = |key| Some(self.informers.clusters.get(&key)?.grant()?.ends_at.clone());
        let standing_cluster = job
            .spec
            .virtual_cluster
            .as_ref()
            .map(|name| gleaner_informers::metadata::key_in_namespace_of(job, name));
        let ends = [job.spec.sweep.is_none().then(|| claim::key(job)), standing_cluster]
            .into_iter()
            .flatten()
            .filter_map(end_of);
        hosts.iter().filter_map(closing).chain(ends).map(|time| time.0.into()).min()
    }
}
