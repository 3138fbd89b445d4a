//! Reconciles sweeps. A sweep gains and loses hosts one by one, and the writes of its status are throttled.

mod hosts;
mod lifecycle;
mod plan;

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use gleaner_broker::{Dispatch, DispatchStatus};
use gleaner_common::wording::{count, list, quote};
use gleaner_crds::{HarvestJob, HarvestJobStatus, JobPhase, OutputsStatus};
use gleaner_informers::metadata::is_owned_by;
use gleaner_protocol::tasks::Failure;
use gleaner_store::files;
use jiff::Timestamp;
use kube::{
    Resource, ResourceExt,
    runtime::{controller::Action, reflector::ObjectRef},
};

pub use self::plan::grid;
use self::{
    hosts::{HostAttempt, HostAttemptState},
    lifecycle::Facts,
};
use super::{
    Error, JobController, LOG_TAIL, POLL_INTERVAL,
    blocker::Blocker,
    claim::{self, Claim},
    ending::End,
    events,
    lifecycle::Step,
    stored_files::{self, StoredFiles},
    whole_lines,
};

/// The least time between two writes of a sweep's status within one phase, and between two writes of its `ElasticDemand`.
const WRITE_INTERVAL: Duration = Duration::from_secs(3);

/// When each sweep or its VirtualCluster was last written, by the object's UID. Only the last few seconds are kept.
#[derive(Default)]
pub struct StatusThrottle(Mutex<HashMap<String, Instant>>);

impl StatusThrottle {
    fn wait_left(&self, object: &impl Resource) -> Option<Duration> {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|_, time| time.elapsed() < WRITE_INTERVAL);
        all.get(object.meta().uid.as_ref()?)
            .map(|time| WRITE_INTERVAL.saturating_sub(time.elapsed()))
    }

    fn record_write(&self, object: &impl Resource) {
        self.0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .insert(object.uid().unwrap_or_default(), Instant::now());
    }
}

impl JobController {
    /// Writes the sweep's next status and returns `None`. If no write is due, returns when to reconcile again.
    pub(super) async fn reconcile_sweep_once(
        &self,
        job: &HarvestJob,
    ) -> Result<Option<Action>, Error> {
        let (stored_files, dispatch) = self.load_sweep(job).await?;
        let status = job.status.clone().unwrap_or_default();
        if let Some(dispatch) =
            dispatch.as_ref().filter(|_| lifecycle::retries_excluded_hosts(job, Timestamp::now()))
        {
            dispatch.clear_exclusions();
        }
        let cluster = self.informers.clusters.get(&claim::key(job));
        let own = cluster.as_deref().filter(|&cluster| is_owned_by(cluster, job));
        let (claim, grant) = (
            Claim::of(job, &self.site.scripts, cluster.as_deref()),
            own.and_then(|own| own.grant()),
        );
        let dispatch_status = dispatch.as_ref().map(|dispatch| {
            dispatch.drain(grant.map_or(&[], |grant| &grant.draining));
            dispatch.status(&status.host_names, &status.sweep.host_attempts)
        });
        let (host_attempts, image) = match &dispatch_status {
            Some(dispatch_status) => self.observe_hosts(job, grant, dispatch_status).await?,
            None => Default::default(),
        };
        let needs_polling = status.phase.holds_hosts()
            || grant.is_some()
            || job.spec.cancel
            || stored_files.blocker.as_ref().is_some_and(Blocker::needs_polling);
        let facts = Facts {
            stored_files,
            dispatch_status: dispatch_status.as_ref(),
            host_attempts: &host_attempts,
            free_hosts: self.free_hosts(job, grant),
            image,
            cost: own.and_then(|own| own.status.as_ref()?.cost),
        };
        let deadlines =
            [&status.resting_until, &status.sweep.set_aside_until].into_iter().flatten();
        let mut requeue_after = deadlines
            .map(|time| {
                Duration::try_from(time.0.duration_since(Timestamp::now())).unwrap_or(POLL_INTERVAL)
            })
            .chain(needs_polling.then_some(POLL_INTERVAL))
            .min()
            .filter(|_| !status.phase.is_final());

        if let Some(next) = lifecycle::next(job, &claim, facts, Timestamp::now()) {
            let is_urgent = next.phase != status.phase
                || next.summary.observed_generation != status.summary.observed_generation;
            match self.status_throttle.wait_left(job).filter(|_| !is_urgent && status.attempts > 0)
            {
                None => {
                    return self
                        .apply_sweep_step(
                            job,
                            next,
                            &host_attempts,
                            dispatch.as_deref().zip(dispatch_status.as_ref()),
                        )
                        .await
                        .map(|()| None);
                }
                wait => requeue_after = requeue_after.into_iter().chain(wait).min(),
            }
        }
        let mut appetite = dispatch_status
            .map(|dispatch_status| lifecycle::appetite(job, grant, &dispatch_status));
        if let Some(own) =
            own.filter(|own| appetite.is_some() && own.elastic() != appetite.as_ref())
        {
            match self.status_throttle.wait_left(own) {
                None => self.status_throttle.record_write(own),
                wait => {
                    (appetite, requeue_after) = (None, requeue_after.into_iter().chain(wait).min());
                }
            }
        }
        claim::update(&self.informers, &self.site.scripts, job, appetite).await?;
        Ok(Some(requeue_after.map_or_else(Action::await_change, Action::requeue)))
    }

    /// Returns the state of the sweep's files, and its `Dispatch` if it has one. Makes the plan first if the sweep is ready for
    /// it.
    async fn load_sweep(
        &self,
        job: &HarvestJob,
    ) -> Result<(StoredFiles, Option<Arc<Dispatch>>), Error> {
        let (key, status) = (ObjectRef::from_obj(job), job.status.clone().unwrap_or_default());
        if status.sweep.tasks.is_some() {
            let stored_files = StoredFiles { files: status.files, ..StoredFiles::default() };
            return match self.broker.dispatch(&key).await {
                Ok(None) if !status.phase.is_final() => {
                    let message = "The store has lost its list of tasks. Apply it anew.".to_owned();
                    Ok((
                        StoredFiles {
                            blocker: Some(Blocker::Fatal { reason: "ProgressLost", message }),
                            ..stored_files
                        },
                        None,
                    ))
                }
                Err(error)
                    if !status.phase.holds_hosts()
                        || (job.spec.cancel && error.needs_administrator()) =>
                {
                    Ok((StoredFiles { blocker: Some(error.into()), ..stored_files }, None))
                }
                dispatch => Ok((stored_files, dispatch?)),
            };
        }
        let mut stored_files = self.update_stored_files(job, None, None).await?;
        let Some(sweep) = job.spec.sweep.as_ref().filter(|_| {
            stored_files.blocker.is_none() && !job.spec.cancel && !status.phase.is_final()
        }) else {
            return Ok((stored_files, None));
        };
        let planned = async {
            if self.broker.dispatch(&key).await?.is_none() {
                self.make_plan(job, sweep).await?;
            }
            Ok::<_, Blocker>(self.broker.dispatch(&key).await?)
        };
        let dispatch = planned.await.unwrap_or_else(|blocker| {
            stored_files.blocker = Some(blocker);
            None
        });
        let path =
            dispatch.as_ref().map(|dispatch| dispatch.plan.folder.as_path().display().to_string());
        stored_files.files.outputs =
            path.map(|path| OutputsStatus { path, amount: stored_files::amount(0, 0) });
        Ok((stored_files, dispatch))
    }

    async fn apply_sweep_step(
        &self,
        job: &HarvestJob,
        mut status: HarvestJobStatus,
        host_attempts: &[HostAttempt],
        live: Option<(&Dispatch, &DispatchStatus)>,
    ) -> Result<(), Error> {
        if let Some((dispatch, dispatch_status)) = live.filter(|_| status.phase.is_final()) {
            let loss = conclude(dispatch, dispatch_status, &mut status, |error| {
                self.store_timeout.should_retry(job, error)
            })
            .await?;
            if let Some(loss) = loss {
                status = lifecycle::with_lost_results(job, status, &loss, Timestamp::now());
            }
            if let Ok([asked, ..]) = stored_files::folders(job)
                && asked != dispatch.plan.folder
            {
                let remark = format!(
                    " Its results are in {:?}, since {asked:?} was taken.",
                    dispatch.plan.folder
                );
                status.summary.message += &remark;
            }
        }
        // Hosts are excluded before they leave the status. Otherwise the sweep could start on them again at once.
        for HostAttempt { host, serial, has_started, state, .. } in host_attempts {
            match state {
                HostAttemptState::Over(Some(End::Failed { reason, .. })) if *has_started => {
                    let failure = if *reason == "OutOfDisk" {
                        Failure::OutOfDisk
                    } else {
                        Failure::OutOfMemory
                    };
                    live.inspect(|(dispatch, _)| dispatch.blame((host, *serial), failure));
                }
                HostAttemptState::Over(Some(End::Refused { hosts, .. })) if hosts.is_empty() => {}
                HostAttemptState::Over(Some(
                    End::Refused { .. } | End::Interrupted { reason: "HostLost", .. },
                )) => self.allocator.feedback.exclude_hosts([host].into_iter()),
                _ => {}
            }
        }
        self.write_status(job, status.clone()).await?;
        self.status_throttle.record_write(job);
        for (reason, message) in warnings(job, &status, host_attempts) {
            gleaner_informers::events::record(
                &self.informers.client,
                job.object_ref(&()),
                true,
                (reason, &message),
            );
        }
        events::record(&self.informers.client, job, &Step { status, end: None });
        Ok(())
    }
}

/// Returns the warning Events about the sweep's hosts for one step. There is one for each reason, however many hosts it affects.
fn warnings(
    job: &HarvestJob,
    status: &HarvestJobStatus,
    host_attempts: &[HostAttempt],
) -> BTreeMap<&'static str, String> {
    let mut warnings = BTreeMap::new();
    for host_attempt in host_attempts {
        if let HostAttemptState::Over(Some(end)) = &host_attempt.state {
            warnings.insert(end.reason_and_message().0, end.reason_and_message().1.to_owned());
        }
        warnings
            .extend(host_attempt.cleanup_failure.clone().map(|message| ("CleanupFailed", message)));
    }
    let (before, now) =
        (job.status.as_ref().map(|before| before.sweep.clone()).unwrap_or_default(), &status.sweep);
    let findings = [
        (
            "HostSetAside",
            &before.set_aside,
            &now.set_aside,
            "Set aside, for failing to start or failing tasks that others complete",
        ),
        ("HostOutvoted", &before.outvoted, &now.outvoted, "Outvoted by a quorum of other desktops"),
    ];
    for (reason, before, now, what) in findings {
        let new: Vec<_> = now.iter().filter(|host| !before.contains(host)).collect();
        warnings.extend((!new.is_empty()).then(|| (reason, format!("{what}: {}.", list(&new)))));
    }
    warnings
}

/// Writes `results.csv`, which must be stored before the sweep ends, and completes the final status. Returns a sentence about any
/// results that were lost.
async fn conclude(
    dispatch: &Dispatch,
    dispatch_status: &DispatchStatus,
    status: &mut HarvestJobStatus,
    should_retry_store: impl Fn(&files::Error) -> bool,
) -> Result<Option<String>, Error> {
    let ended = dispatch_status.stored.counts.succeeded + dispatch_status.stored.counts.failed;
    let loss = match dispatch.write_results_csv().await {
        Err(error) if should_retry_store(&error) => return Err(error.into()),
        Err(error) => {
            Some(format!("Its results.csv could not be stored: {}.", quote(&error.to_string())))
        }
        Ok(found) if found < ended => Some(format!(
            "The results of {} have been removed or damaged.",
            count((ended - found) as usize, "task")
        )),
        Ok(_) => None,
    };
    let tree = dispatch.results.tree().await?;
    if let Some(outputs) = &mut status.files.outputs {
        outputs.amount = stored_files::amount(tree.files().count(), tree.size());
    }
    if let Some((task, failure)) =
        dispatch_status.first_failure.filter(|_| status.phase == JobPhase::Failed)
    {
        let log = dispatch.results.log(task).await?.unwrap_or_default().0;
        status.log_tail =
            whole_lines(&log[log.len().saturating_sub(LOG_TAIL.try_into().unwrap_or(0))..]);
        status.exit_code = failure.exit_code();
    }
    Ok(loss)
}
