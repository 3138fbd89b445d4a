//! Clears away what no job needs: pods of past attempts, and what deleted jobs and policies leave.
//!
//! Owner references do the same without the operator, but the garbage collector
//! can take half a minute, and hosts wait for this.

use std::{collections::HashSet, sync::Arc, time::Duration};

use futures::FutureExt;
use gleaner_crds::{HarvestJob, HostState};
use kube::{Api, ResourceExt, api::ListParams, runtime::reflector::ObjectRef};
use tracing::{info, warn};

use crate::{
    calendars,
    cluster::{Cluster, beside, is_leaving, is_owned_by, node_of},
    job,
    pace::{Pace, write_all},
    store::Store,
};

const STORE_SWEEP: Duration = Duration::from_mins(1);

pub async fn clear_objects(cluster: Arc<Cluster>) -> anyhow::Result<()> {
    let Cluster { jobs, job_pods, clusters, hosts, .. } = &*cluster;
    let mut pace =
        Pace::new("janitor", [jobs.ticks(), job_pods.ticks(), clusters.ticks(), hosts.ticks()]);
    loop {
        pace.rest(pass(&cluster).await.map(|()| None)).await;
    }
}

async fn pass(cluster: &Cluster) -> kube::Result<()> {
    // A job's status precedes what is made for it, so the jobs are read last.
    let (pods, clusters) = (cluster.job_pods.all(), cluster.clusters.all());
    let wanted: HashSet<_> = cluster.all_jobs().iter().flat_map(|job| job::pod_keys(job)).collect();

    let mut writes = Vec::new();
    for pod in pods.iter().filter(|pod| !wanted.contains(&ObjectRef::from_obj(&***pod))) {
        // Only its kubelet can finish a gentle deletion.
        let host = cluster.hosts.get(&ObjectRef::new(node_of(pod)));
        if host.is_none_or(|host| host.state() == HostState::Offline) {
            writes.push(cluster.job_pods.delete(pod, Some(0)).boxed());
        } else if !is_leaving(&**pod) {
            writes.push(cluster.job_pods.delete(pod, None).boxed());
        }
    }
    for claim in clusters.iter().filter(|claim| claim.spec.job.is_some() && !is_leaving(&***claim))
    {
        let job = cluster.job(&beside(&**claim, &claim.name_any()));
        if !job.is_some_and(|job| is_owned_by(&**claim, &*job)) {
            writes.push(cluster.clusters.delete(claim, None).boxed());
        }
    }
    write_all(writes).await
}

pub async fn clear_store(cluster: Arc<Cluster>, store: Store) -> anyhow::Result<()> {
    loop {
        if let Err(cause) = sweep_jobs(&cluster, &store).await {
            warn!(%cause, "cannot clear the store of deleted jobs");
        }
        if let Err(cause) = sweep_calendars(&cluster, &store).await {
            warn!(%cause, "cannot clear the store of unused calendars");
        }
        tokio::time::sleep(STORE_SWEEP).await;
    }
}

async fn sweep_jobs(cluster: &Cluster, store: &Store) -> anyhow::Result<()> {
    let mut stored = store.jobs().await?;
    let cached: HashSet<_> = cluster.jobs.all().iter().filter_map(|job| job.uid()).collect();
    stored.retain(|uid| !cached.contains(uid));
    if stored.is_empty() {
        return Ok(());
    }
    // The cache lacks a job that does not decode, so the API server has the last word.
    let jobs = Api::<HarvestJob>::all(cluster.client.clone());
    let listed = jobs.list_metadata(&ListParams::default()).await?;
    let existing: HashSet<_> = listed.iter().filter_map(ResourceExt::uid).collect();
    for uid in stored.iter().filter(|&uid| !existing.contains(uid)) {
        store.remove_job(uid).await?;
        info!(uid, "removed a deleted job's logs");
    }
    Ok(())
}

async fn sweep_calendars(cluster: &Cluster, store: &Store) -> object_store::Result<()> {
    // A policy precedes its calendars, so the policies are read last.
    let stored = store.calendars().await?;
    let mut used = HashSet::new();
    for policy in cluster.policies.all() {
        let sources = policy.spec.schedule.calendars.iter().map(|calendar| &calendar.source);
        let uid = policy.uid().unwrap_or_default();
        used.extend(sources.map(|source| calendars::store_key(&uid, source)));
    }
    for key in stored.iter().filter(|&key| !used.contains(key)) {
        store.remove_calendar(key).await?;
    }
    Ok(())
}
