//! Deletes what no job needs: the pods of past attempts, and whatever deleted jobs and policies leave behind.
//!
//! Owner references would remove a deleted job's objects too, but the garbage collector can take half a minute, and hosts stay
//! held until their pods are gone.

use std::{collections::HashSet, sync::Arc, time::Duration};

use futures::{FutureExt, StreamExt, TryFutureExt};
use gleaner_crds::{HarvestJob, HostState};
use gleaner_informers::{
    cache::{Change, write_all},
    informers::Informers,
    job_names,
    metadata::{is_being_deleted, is_owned_by, key_in_namespace_of},
    pass_timer::PassTimer,
};
use gleaner_store::{
    Store,
    files::{Files, JobStage},
    owners::{Owner, OwnerState},
};
use kube::{Api, ResourceExt, api::ListParams, runtime::reflector::ObjectRef};
use tracing::{info, warn};

use crate::{calendars, job};

const STORE_INTERVAL: Duration = Duration::from_mins(1);
/// Jobs are often deleted several at a time, so the cleanup waits this long after the first deletion.
const AFTER_DELETION: Duration = Duration::from_secs(3);

pub async fn clear_objects(informers: Arc<Informers>) -> anyhow::Result<()> {
    let Informers { jobs, job_pods, clusters, hosts, .. } = &*informers;
    let changes = [jobs.ticks(), job_pods.ticks(), clusters.ticks(), hosts.ticks()];
    let mut pass_timer = PassTimer::new("janitor", 20, changes);
    loop {
        pass_timer.run_pass(pass(&informers).map_ok(|()| None)).await;
    }
}

async fn pass(informers: &Informers) -> kube::Result<()> {
    // A job's status is written before its objects are created. Reading the jobs last keeps a new object from looking unused.
    let (pods, clusters) = (informers.job_pods.all(), informers.clusters.all());
    let jobs = informers.all_jobs();
    let attempts = jobs.iter().flat_map(|job| job_names::attempts(job));
    let wanted: HashSet<_> = attempts.flat_map(|attempt| attempt.pod_keys()).collect();

    let mut writes = Vec::new();
    for pod in pods.iter().filter(|pod| !wanted.contains(&ObjectRef::from_obj(&***pod))) {
        // A graceful deletion needs the kubelet, so a pod on an offline host is deleted by force.
        let host = informers.hosts.get(&ObjectRef::new(&pod.node));
        if host.is_none_or(|host| host.state() == HostState::Offline) {
            writes.push(informers.job_pods.delete(pod, Some(0)).boxed());
        } else if !is_being_deleted(&**pod) {
            writes.push(informers.job_pods.delete(pod, None).boxed());
        }
    }
    for claim in
        clusters.iter().filter(|claim| claim.spec.job.is_some() && !is_being_deleted(&***claim))
    {
        let job = informers.job(&key_in_namespace_of(&**claim, &claim.name_any()));
        if !job.is_some_and(|job| is_owned_by(&**claim, &*job)) {
            writes.push(informers.clusters.delete(claim, None).boxed());
        }
    }
    write_all(writes).await
}

pub async fn clear_store(
    informers: Arc<Informers>,
    store: Store,
    files: Arc<Files>,
) -> anyhow::Result<()> {
    loop {
        if let Err(cause) = clear_logs(&informers, &store).await {
            warn!(%cause, "cannot remove deleted jobs' logs");
        }
        if let Err(cause) = clear_calendars(&informers, &store).await {
            warn!(%cause, "cannot remove unused calendars from the store");
        }
        for owner in files.owners_with_files().await.unwrap_or_default() {
            if let Err(cause) = clear_files(&informers, &files, &owner).await {
                warn!(namespace = owner.name, %cause, "cannot remove unused files from the store");
            }
        }
        if let Err(cause) = store.ensure_reserve().await {
            warn!(%cause, "cannot reserve spare space in the store");
        }
        tokio::select! {
            () = tokio::time::sleep(STORE_INTERVAL) => {}
            () = wait_for_deletion(&informers) => {}
        }
    }
}

/// Returns soon after a job has been deleted, since its user may be waiting for the space in the store.
async fn wait_for_deletion(informers: &Informers) {
    let mut changes = informers.jobs.changes();
    while let Some(change) = changes.next().await {
        if matches!(change, Change::One(job) if informers.jobs.get(&ObjectRef::from_obj(&*job)).is_none())
        {
            break;
        }
    }
    tokio::time::sleep(AFTER_DELETION).await;
}

async fn clear_logs(informers: &Informers, store: &Store) -> anyhow::Result<()> {
    for uid in deleted(informers, store.jobs().await?.into_iter().collect()).await? {
        store.remove_job(&uid).await?;
        info!(uid, "removed a deleted job's logs");
    }
    Ok(())
}

async fn clear_files(informers: &Informers, files: &Files, owner: &Owner) -> anyhow::Result<()> {
    if owner.state == OwnerState::Adopted {
        return Ok(files.remove_adopted(owner).await?);
    }
    let namespace_store = files.store_of(owner).await?;
    let job_uids: HashSet<_> = namespace_store.jobs().await.into_iter().collect();
    for job in informers.jobs.all() {
        if let Some(uid) = job.metadata.uid.as_ref().filter(|&uid| job_uids.contains(uid)) {
            namespace_store.remove_unneeded(uid, job::stage(&job)).await?;
        }
    }
    for uid in deleted(informers, job_uids).await? {
        namespace_store.remove_unneeded(&uid, JobStage::Deleted).await?;
    }
    Ok(namespace_store.collect_garbage().await?)
}

/// Returns the UIDs that belong to no existing job.
async fn deleted(
    informers: &Informers,
    mut uids: HashSet<String>,
) -> kube::Result<HashSet<String>> {
    for uid in informers.jobs.all().iter().filter_map(|job| job.metadata.uid.as_ref()) {
        uids.remove(uid);
    }
    if !uids.is_empty() {
        // The cache omits jobs that cannot be decoded, so confirm with the API server.
        let jobs = Api::<HarvestJob>::all(informers.client.clone());
        for uid in
            jobs.list_metadata(&ListParams::default()).await?.iter().filter_map(ResourceExt::uid)
        {
            uids.remove(&uid);
        }
    }
    Ok(uids)
}

async fn clear_calendars(informers: &Informers, store: &Store) -> object_store::Result<()> {
    // A policy exists before its calendars are stored. Reading the policies last keeps a new calendar from looking unused.
    let stored = store.calendars().await?;
    let mut used = HashSet::new();
    for policy in informers.policies.all() {
        let sources = policy.spec.schedule.calendars.iter().map(|calendar| &calendar.source);
        let uid = policy.uid().unwrap_or_default();
        used.extend(sources.map(|source| calendars::store_key(&uid, source)));
    }
    for key in stored.iter().filter(|&key| !used.contains(key)) {
        store.remove_calendar(key).await?;
    }
    Ok(())
}
