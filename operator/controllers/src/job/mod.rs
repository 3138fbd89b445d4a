//! The controller of HarvestJobs. It gathers facts, lets `lifecycle` decide the next status, writes that status, and only then
//! acts on it.

mod admission;
mod blocker;
mod claim;
mod dependencies;
mod desktop;
mod duties;
mod ending;
mod environment;
mod events;
mod inputs;
mod launch;
mod lifecycle;
mod mounts;
mod observation;
mod pod;
mod progress;
mod quote;
mod restore;
mod revocation;
mod status_draft;
mod store_timeout;
mod stored_files;
mod sweep;
mod triggers;

use std::{convert::Infallible, sync::Arc, time::Duration};

pub use admission::admit;
use futures::{FutureExt, Stream, StreamExt};
use gleaner_allocator::FinishedRun;
use gleaner_broker::{Broker, authority::Authority};
use gleaner_crds::{HarvestJob, HarvestJobStatus, JobPhase};
use gleaner_informers::{
    cache::is_stale,
    informers::Informers,
    job_names::{self, attempts},
};
use gleaner_store::{
    Store,
    files::{self, Files},
};
use jiff::Timestamp;
use kube::{
    ResourceExt,
    runtime::{
        controller::{self, Action},
        reflector::ObjectRef,
    },
};
pub use pod::Installation;
pub use quote::reservation;
pub use revocation::revoke;
pub use store_timeout::StoreTimeout;
pub use stored_files::stage;
pub use sweep::StatusThrottle;
use tracing::warn;

use self::{
    blocker::Blocker,
    claim::Claim,
    ending::End,
    lifecycle::{Facts, Step},
    observation::Observation,
    progress::Start,
};

const JOBS_AT_ONCE: u16 = 32;
/// How often a job is reconciled while it waits for something that causes no watch event, such as a timeout.
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// How many bytes from the end of a failed job's output go into its status.
const LOG_TAIL: u64 = 2 << 10;

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Api(#[from] kube::Error),
    #[error("cannot make the attempt's credentials: {0}")]
    Credentials(#[from] rcgen::Error),
    #[error("cannot describe the attempt's pods: {0}")]
    Pod(#[from] serde_json::Error),
    #[error(transparent)]
    Files(#[from] files::Error),
}

pub struct JobController {
    pub informers: Arc<Informers>,
    pub broker: Arc<Broker>,
    pub allocator: Arc<crate::allocation::AllocatorHandle>,
    pub authority: Authority,
    pub store: Store,
    pub files: Arc<Files>,
    pub site: Installation,
    pub status_throttle: StatusThrottle,
    pub store_timeout: StoreTimeout,
}

impl JobController {
    /// Runs the controller. `launcher_updates` yields each job whose launchers have reported a change.
    pub async fn run(
        self,
        launcher_updates: impl Stream<Item = ObjectRef<HarvestJob>> + Send + 'static,
    ) -> anyhow::Result<()> {
        let (jobs, broker) = (self.informers.jobs.watched(), self.broker.clone());
        let triggers =
            futures::stream::select(triggers::changed_jobs(&self.informers), launcher_updates);
        // A deleted job is not reconciled, but its launchers must be dismissed. `Broker::gangs` does that as a side effect.
        let triggers = triggers.inspect(move |key| drop(broker.gangs(key)));
        controller::applier(
            |job, this: Arc<Self>| async move { this.reconcile(ObjectRef::from_obj(&*job)).await }.boxed(),
            |job, cause, _| {
                if !matches!(cause, Error::Api(error) if is_stale(error)) {
                    warn!(namespace = job.namespace(), job = job.name_any(), %cause, "will try again");
                }
                Action::requeue(POLL_INTERVAL)
            },
            Arc::new(self),
            jobs,
            triggers.map(Ok::<_, Infallible>),
            controller::Config::default().concurrency(JOBS_AT_ONCE),
        )
        .for_each(|_| std::future::ready(()))
        .await;
        Ok(())
    }

    async fn reconcile(&self, key: ObjectRef<HarvestJob>) -> Result<Action, Error> {
        while let Some(job) = self.informers.job(&key) {
            let action = if let Some(status) = claim::with_cost(&self.informers, &job) {
                self.informers
                    .jobs
                    .replace_status(&HarvestJob { status: Some(status), ..(*job).clone() })
                    .await?;
                continue;
            } else if job.spec.sweep.is_some() {
                self.reconcile_sweep_once(&job).await
            } else {
                self.reconcile_once(&job).await
            };
            if let Some(action) = action? {
                return Ok(action);
            }
        }
        Ok(Action::await_change())
    }

    /// Writes the job's next status and returns `None`. If the status is up to date, returns when to reconcile again.
    async fn reconcile_once(&self, job: &HarvestJob) -> Result<Option<Action>, Error> {
        let start = job.live_attempt().filter(|status| status.phase == JobPhase::Starting);
        let start =
            start.map(|status| Start { rejection: None, follows_refusal: status.refusals > 0 });
        let (attempt, gang) =
            (attempts(job).pop(), self.broker.gangs(&ObjectRef::from_obj(job)).pop());
        let Observation { mut progress, needs_polling, work, image, just_restored } =
            match attempt.zip(gang) {
                Some((attempt, gang)) if attempt.id == gang.attempt => {
                    self.observe(job, (&attempt, &gang), start).await?
                }
                _ => Observation::default(),
            };
        let stored_files = self.update_stored_files(job, progress.as_mut(), just_restored).await?;
        let needs_polling =
            needs_polling || stored_files.blocker.as_ref().is_some_and(Blocker::needs_polling);
        let cluster = self.informers.clusters.get(&claim::key(job));
        let claim = Claim::of(job, &self.site.scripts, cluster.as_deref());
        if let Some(step) =
            lifecycle::next(job, &claim, Facts { progress, stored_files, image }, Timestamp::now())
        {
            return self.apply_step(job, step, work).await.map(|()| None);
        }
        claim::update(&self.informers, &self.site.scripts, job, None).await?;
        let requeue_after = lifecycle::backoff_left(job, Timestamp::now())
            .or(needs_polling.then_some(POLL_INTERVAL));
        Ok(Some(requeue_after.map_or_else(Action::await_change, Action::requeue)))
    }

    /// Writes the step's status, and records its Event and the attempt that it ends. `work` is the job's total run time, if its
    /// command has ended.
    async fn apply_step(
        &self,
        job: &HarvestJob,
        mut step: Step,
        work: Option<Duration>,
    ) -> Result<(), Error> {
        match &step.end {
            Some(End::Failed { .. }) => step.status.log_tail = self.log_tail(job).await,
            Some(End::Refused { hosts, .. }) => {
                // The peer's name comes from a launcher, which is not trusted. So only the attempt's own hosts are excluded.
                let own = &step.status.host_names;
                self.allocator
                    .feedback
                    .exclude_hosts(hosts.iter().filter(|host| own.contains(host)));
            }
            _ => {}
        }
        self.write_status(job, step.status.clone()).await?;
        events::record(&self.informers.client, job, &step);
        events::store_attempt(&self.store, job, &step.status);
        if let Some(work) = work.filter(|_| step.end.as_ref().is_some_and(End::shows_run_time)) {
            let (namespace, ran) = (
                job.namespace().unwrap_or_default(),
                gleaner_units::Duration::from_secs(work.as_secs()),
            );
            self.allocator.feedback.record_run(FinishedRun {
                namespace,
                walltime: job.spec.demand.walltime.0,
                ran,
            });
        }
        Ok(())
    }

    /// Writes the status. If the job then holds no hosts, also removes what its past attempts no longer need from the store.
    async fn write_status(
        &self,
        job: &HarvestJob,
        mut status: HarvestJobStatus,
    ) -> Result<(), Error> {
        // The user id is fixed when an attempt begins, so that all of the attempt's pods run as the same user.
        if status.attempts > job.status.as_ref().map_or(0, |before| before.attempts) {
            let rights = self.informers.rights(&job.namespace().unwrap_or_default());
            // If the policy has changed since the grant, the grant still stands.
            let asked = job.spec.container.run_as_user;
            status.run_as_user = rights.user_id(asked).ok().or(asked);
        }
        let next = HarvestJob { status: Some(status), ..job.clone() };
        self.informers.jobs.replace_status(&next).await?;
        if !next.phase().holds_hosts() {
            self.remove_unneeded(&next).await;
        }
        Ok(())
    }

    async fn log_tail(&self, job: &HarvestJob) -> String {
        let Some(attempt) = job_names::attempt_id(job) else { return String::new() };
        match self.store.log(&attempt.job_uid, attempt.serial).tail(LOG_TAIL).await {
            Ok(tail) => whole_lines(&tail),
            Err(cause) => format!("[gleaner: cannot read the output: {cause}]"),
        }
    }
}

/// Turns a log's tail into text, without a truncated first line or control characters that could affect a terminal.
fn whole_lines(tail: &[u8]) -> String {
    let text = String::from_utf8_lossy(tail);
    let was_cut = tail.len() as u64 >= LOG_TAIL;
    let text = text.trim_end();
    let text = text.split_once('\n').filter(|_| was_cut).map_or(text, |(_, rest)| rest);
    text.replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), "")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tail_is_whole_lines_of_plain_text() {
        assert_eq!(whole_lines(b"one\r\n\x1b[2Jtwo \xff\n"), "one\n[2Jtwo \u{fffd}");
        assert_eq!(whole_lines(format!("{}\nlast\n", "x".repeat(2048)).as_bytes()), "last");
    }
}
