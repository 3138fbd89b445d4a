//! Creates the VirtualCluster of each new job.

use std::{collections::HashSet, sync::Arc, time::Duration};

use gleaner_common::wording::quote;
use gleaner_crds::{HarvestJob, Scripts, VirtualCluster};
use gleaner_informers::{
    cache::is_stale, informers::Informers, job_names, metadata::key_in_namespace_of,
    pass_timer::PassTimer, write_guard::is_refusal,
};
use jiff::Timestamp;
use kube::{ResourceExt, runtime::reflector::ObjectRef};

use super::{lifecycle::machine, request};

/// How many VirtualClusters are created together.
const BATCH: usize = 32;

/// Creates the VirtualClusters in the jobs' order of arrival, so that the allocator never sees a job before an earlier job.
pub async fn admit(informers: Arc<Informers>, site: Scripts) -> anyhow::Result<()> {
    let Informers { jobs, clusters, .. } = &*informers;
    let (mut changed, mut due) = (jobs.changed().or(clusters.changed()), HashSet::new());
    // The timer subscribes last, so any change that wakes it is already in `changed`.
    let mut pass_timer = PassTimer::new("admission", 8, [jobs.ticks(), clusters.ticks()]);
    loop {
        let all =
            || jobs.all().iter().map(|job| key_in_namespace_of(&**job, &job.name_any())).collect();
        due.extend(changed.take().unwrap_or_else(all));
        due.retain(|key| unclaimed(&informers, key).is_some());
        pass_timer.run_pass(Box::pin(pass(&informers, &site, &due))).await;
    }
}

/// Returns the job if it is waiting for hosts and has no VirtualCluster.
fn unclaimed(informers: &Informers, key: &ObjectRef<HarvestJob>) -> Option<Arc<HarvestJob>> {
    let job =
        informers.job(key).filter(|job| !job.phase().is_final() && !job.phase().holds_hosts())?;
    informers.clusters.get(&request::key(&job)).is_none().then_some(job)
}

async fn pass(
    informers: &Informers,
    site: &Scripts,
    due: &HashSet<ObjectRef<HarvestJob>>,
) -> kube::Result<Option<Duration>> {
    let mut jobs: Vec<_> = due.iter().filter_map(|key| unclaimed(informers, key)).collect();
    jobs.sort_by_cached_key(|job| request::arrival(job));
    let mut result = Ok(None);
    for batch in jobs.chunks(BATCH) {
        let claim = |job: &Arc<HarvestJob>| VirtualCluster {
            metadata: job_names::owned_by(job, job.name_any()),
            spec: request::spec(job, site, None),
            status: None,
        };
        let claims: Vec<_> = batch.iter().map(claim).collect();
        for (job, answer) in batch.iter().zip(informers.clusters.create_together(&claims).await) {
            if let Err(error) = answer {
                result = report_refusal(informers, job, &error).await.and(Err(error));
            }
        }
    }
    result
}

async fn report_refusal(
    informers: &Informers,
    job: &HarvestJob,
    error: &kube::Error,
) -> kube::Result<()> {
    if let kube::Error::Api(refusal) = error
        && is_refusal(error)
        && !is_stale(error)
    {
        let message = format!("The job's VirtualCluster was refused: {}.", quote(&refusal.message));
        let status = machine::not_queued(job, &message, Timestamp::now());
        if status.is_some() {
            informers.jobs.replace_status(&HarvestJob { status, ..job.clone() }).await?;
        }
    }
    Ok(())
}
