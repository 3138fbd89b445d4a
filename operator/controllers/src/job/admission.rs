//! Gives each new job its VirtualCluster.

use std::{collections::HashSet, sync::Arc, time::Duration};

use gleaner_common::wording;
use gleaner_crds::{HarvestJob, Scripts, VirtualCluster};
use gleaner_informers::{
    cache::is_stale, cluster::Cluster, job_names, metadata::beside, pass_timer::Pace,
    write_guard::is_refusal,
};
use jiff::Timestamp;
use kube::{ResourceExt, runtime::reflector::ObjectRef};

use super::{claim, lifecycle};

/// So many are made together.
const BATCH: usize = 32;

/// It takes them in order of arrival, so that the allocator never sees a job before an earlier one.
pub async fn admit(cluster: Arc<Cluster>, site: Scripts) -> anyhow::Result<()> {
    let Cluster { jobs, clusters, .. } = &*cluster;
    let (mut changed, mut due) = (jobs.changed().or(clusters.changed()), HashSet::new());
    // It subscribes last, so that whatever wakes it is among the changed already.
    let mut pace = Pace::new("admission", 8, [jobs.ticks(), clusters.ticks()]);
    loop {
        let all = || jobs.all().iter().map(|job| beside(&**job, &job.name_any())).collect();
        due.extend(changed.take().unwrap_or_else(all));
        due.retain(|key| unclaimed(&cluster, key).is_some());
        pace.go(Box::pin(pass(&cluster, &site, &due))).await;
    }
}

/// The job, if it waits and has no VirtualCluster.
fn unclaimed(cluster: &Cluster, key: &ObjectRef<HarvestJob>) -> Option<Arc<HarvestJob>> {
    let job =
        cluster.job(key).filter(|job| !job.phase().is_final() && !job.phase().holds_hosts())?;
    cluster.clusters.get(&claim::key(&job)).is_none().then_some(job)
}

async fn pass(
    cluster: &Cluster,
    site: &Scripts,
    due: &HashSet<ObjectRef<HarvestJob>>,
) -> kube::Result<Option<Duration>> {
    let mut jobs: Vec<_> = due.iter().filter_map(|key| unclaimed(cluster, key)).collect();
    jobs.sort_by_cached_key(|job| claim::arrival(job));
    let mut result = Ok(None);
    for batch in jobs.chunks(BATCH) {
        let claim = |job: &Arc<HarvestJob>| VirtualCluster {
            metadata: job_names::owned_by(job, job.name_any()),
            spec: claim::spec(job, site, None),
            status: None,
        };
        let claims: Vec<_> = batch.iter().map(claim).collect();
        for (job, answer) in batch.iter().zip(cluster.clusters.create_together(&claims).await) {
            if let Err(error) = answer {
                result = tell_refusal(cluster, job, &error).await.and(Err(error));
            }
        }
    }
    result
}

async fn tell_refusal(
    cluster: &Cluster,
    job: &HarvestJob,
    error: &kube::Error,
) -> kube::Result<()> {
    if let kube::Error::Api(refusal) = error
        && is_refusal(error)
        && !is_stale(error)
    {
        let message =
            format!("Its VirtualCluster was refused: {}.", wording::quote(&refusal.message));
        if let Some(status) = lifecycle::not_queued(job, &message, Timestamp::now()) {
            cluster
                .jobs
                .replace_status(&HarvestJob { status: Some(status), ..job.clone() })
                .await?;
        }
    }
    Ok(())
}
