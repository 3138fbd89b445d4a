//! Gives each new job its VirtualCluster.

use std::{sync::Arc, time::Duration};

use gleaner_crds::{HarvestJob, Scripts, VirtualCluster};
use jiff::Timestamp;
use kube::ResourceExt;

use super::{claim, lifecycle, names};
use crate::{cluster::Cluster, pace::Pace, words};

/// So many are made together.
const BATCH: usize = 32;

/// It takes them in order of arrival, so that the allocator never sees a job before an earlier one.
pub async fn admit(cluster: Arc<Cluster>, site: Scripts) -> anyhow::Result<()> {
    let mut pace = Pace::new("admission", 8, [cluster.jobs.ticks(), cluster.clusters.ticks()]);
    loop {
        pace.go(Box::pin(pass(&cluster, &site))).await;
    }
}

async fn pass(cluster: &Cluster, site: &Scripts) -> kube::Result<Option<Duration>> {
    let mut jobs = cluster.all_jobs();
    jobs.retain(|job| {
        let is_waiting = !job.phase().is_final() && !job.phase().holds_hosts();
        is_waiting && cluster.clusters.get(&claim::key(job)).is_none()
    });
    jobs.sort_by_cached_key(|job| claim::arrival(job));
    let mut result = Ok(None);
    for batch in jobs.chunks(BATCH) {
        let claim = |job: &Arc<HarvestJob>| VirtualCluster {
            metadata: names::owned_by(job, job.name_any()),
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
        && (refusal.is_forbidden() || refusal.is_invalid())
    {
        let message =
            format!("Its VirtualCluster was refused: {}.", words::quote(&refusal.message));
        if let Some(status) = lifecycle::not_queued(job, &message, Timestamp::now()) {
            cluster
                .jobs
                .replace_status(&HarvestJob { status: Some(status), ..job.clone() })
                .await?;
        }
    }
    Ok(())
}
