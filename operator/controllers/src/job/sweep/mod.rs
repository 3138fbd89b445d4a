//! The controller's part for sweeps, whose hosts come and go one by one, and whose status follows at a pace.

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
    Error, JobController, LOG_TAIL, TICK,
    blocker::Blocker,
    claim::{self, Claim},
    ending::End,
    events,
    lifecycle::Step,
    stored_files::{self, StoredFiles},
    whole_lines,
};

/// The least time between two writes of one sweep's status within a phase, and between two of its appetite.
const PACE: Duration = Duration::from_secs(3);

/// When each of those was last written, by the object's UID. Only the last few seconds are kept.
#[derive(Default)]
pub struct StatusThrottle(Mutex<HashMap<String, Instant>>);

impl StatusThrottle {
    fn rest_left(&self, object: &impl Resource) -> Option<Duration> {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|_, time| time.elapsed() < PACE);
        all.get(object.meta().uid.as_ref()?).map(|time| PACE.saturating_sub(time.elapsed()))
    }

    fn note(&self, object: &impl Resource) {
        self.0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .insert(object.uid().unwrap_or_default(), Instant::now());
    }
}

impl JobController {
    /// Takes one step, or else says when to look again.
    pub(super) async fn reconcile_sweep_once(
        &self,
        job: &HarvestJob,
    ) -> Result<Option<Action>, Error> {
        let (stored_files, dispatch) = self.equip(job).await?;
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
        let standing = dispatch.as_ref().map(|dispatch| {
            dispatch.drain(grant.map_or(&[], |grant| &grant.draining));
            dispatch.standing(&status.host_names, &status.sweep.host_attempts)
        });
        let (posts, image) = match &standing {
            Some(standing) => self.gang_status(job, grant, standing).await?,
            None => Default::default(),
        };
        let is_unsettled = status.phase.holds_hosts()
            || grant.is_some()
            || job.spec.cancel
            || stored_files.blocker.as_ref().is_some_and(Blocker::may_pass_unseen);
        let facts = Facts {
            stored_files,
            standing: standing.as_ref(),
            posts: &posts,
            free_hosts: self.free_hosts(job, grant),
            image,
            cost: own.and_then(|own| own.status.as_ref()?.cost),
        };
        let alarms = [&status.resting_until, &status.sweep.set_aside_until].into_iter().flatten();
        let mut next_look = alarms
            .map(|time| Duration::try_from(time.0.duration_since(Timestamp::now())).unwrap_or(TICK))
            .chain(is_unsettled.then_some(TICK))
            .min()
            .filter(|_| !status.phase.is_final());

        if let Some(next) = lifecycle::next(job, &claim, facts, Timestamp::now()) {
            let is_urgent = next.phase != status.phase
                || next.summary.observed_generation != status.summary.observed_generation;
            match self.status_throttle.rest_left(job).filter(|_| !is_urgent && status.attempts > 0)
            {
                None => {
                    return self
                        .step(job, next, &posts, dispatch.as_deref().zip(standing.as_ref()))
                        .await
                        .map(|()| None);
                }
                rest => next_look = next_look.into_iter().chain(rest).min(),
            }
        }
        let mut appetite = standing.map(|standing| lifecycle::appetite(job, grant, &standing));
        if let Some(own) =
            own.filter(|own| appetite.is_some() && own.appetite() != appetite.as_ref())
        {
            match self.status_throttle.rest_left(own) {
                None => self.status_throttle.note(own),
                rest => (appetite, next_look) = (None, next_look.into_iter().chain(rest).min()),
            }
        }
        claim::update(&self.informers, &self.site.scripts, job, appetite).await?;
        Ok(Some(next_look.map_or_else(Action::await_change, Action::requeue)))
    }

    /// Its inputs and its plan, as far as they can be had.
    async fn equip(&self, job: &HarvestJob) -> Result<(StoredFiles, Option<Arc<Dispatch>>), Error> {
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

    async fn step(
        &self,
        job: &HarvestJob,
        mut status: HarvestJobStatus,
        posts: &[HostAttempt],
        live: Option<(&Dispatch, &DispatchStatus)>,
    ) -> Result<(), Error> {
        if let Some((dispatch, standing)) = live.filter(|_| status.phase.is_final()) {
            let loss = conclude(dispatch, standing, &mut status, |error| {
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
        // Before the hosts leave the status, or they could be taken up again at once.
        for HostAttempt { host, serial, has_started, shift, .. } in posts {
            match shift {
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
        self.write(job, status.clone()).await?;
        self.status_throttle.note(job);
        for (reason, message) in warnings(job, &status, posts) {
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

/// The Events for what has become of its hosts in one step: one of each kind, however many hosts there are.
fn warnings(
    job: &HarvestJob,
    status: &HarvestJobStatus,
    posts: &[HostAttempt],
) -> BTreeMap<&'static str, String> {
    let mut warnings = BTreeMap::new();
    for post in posts {
        if let HostAttemptState::Over(Some(end)) = &post.shift {
            warnings.insert(end.words().0, end.words().1.to_owned());
        }
        warnings.extend(post.cleanup_failure.clone().map(|words| ("CleanupFailed", words)));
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

/// A sweep has ended only when `results.csv` is stored. Returns a sentence on any results that are not.
async fn conclude(
    dispatch: &Dispatch,
    standing: &DispatchStatus,
    status: &mut HarvestJobStatus,
    should_retry_store: impl Fn(&files::Error) -> bool,
) -> Result<Option<String>, Error> {
    let ended = standing.stored.counts.succeeded + standing.stored.counts.failed;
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
        standing.first_failure.filter(|_| status.phase == JobPhase::Failed)
    {
        let log = dispatch.results.log(task).await?.unwrap_or_default().0;
        status.log_tail =
            whole_lines(&log[log.len().saturating_sub(LOG_TAIL.try_into().unwrap_or(0))..]);
        status.exit_code = failure.exit_code();
    }
    Ok(loss)
}
