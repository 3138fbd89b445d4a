//! Which jobs a change in the cluster concerns.

use std::sync::Arc;

use futures::{Stream, StreamExt, stream};
use gleaner_crds::HarvestJob;
use kube::{ResourceExt, runtime::reflector::ObjectRef};

use super::dependencies;
use crate::{
    cache::{Cache, Change, Kind},
    cluster::{Cluster, beside},
};

type JobKey = ObjectRef<HarvestJob>;

/// Every job once, and then each job whenever something of its own changes.
pub fn changed_jobs(cluster: &Arc<Cluster>) -> impl Stream<Item = JobKey> + use<> {
    let changes = stream::select_all([
        concerning(cluster, &cluster.jobs, |cluster, job| {
            let key = ObjectRef::from_obj(job);
            // One that has just come may be missed, or close a cycle.
            let has_news =
                job.phase().is_final() || cluster.job(&key).is_none() || job.status.is_none();
            let mut keys =
                if has_news { jobs(cluster, |other| waits_for(other, job)) } else { Vec::new() };
            keys.push(key);
            keys
        }),
        concerning(cluster, &cluster.clusters, |_, claim| vec![beside(claim, &claim.name_any())]),
        concerning(cluster, &cluster.job_pods, |_, pod| {
            pod.owner_references().iter().map(|owner| beside(pod, &owner.name)).collect()
        }),
        concerning(cluster, &cluster.hosts, |cluster, host| {
            let name = host.name_any();
            jobs(cluster, |job| job.live_attempt().is_some_and(|s| s.host_names.contains(&name)))
        }),
    ]);
    stream::iter(jobs(cluster, |_| true)).chain(changes)
}

fn waits_for(job: &HarvestJob, other: &HarvestJob) -> bool {
    job.metadata.namespace == other.metadata.namespace
        && dependencies::named_by(job).any(|name| Some(name) == other.metadata.name.as_ref())
}

fn concerning<K: Kind>(
    cluster: &Arc<Cluster>,
    cache: &Cache<K>,
    concerned: fn(&Cluster, &K) -> Vec<JobKey>,
) -> stream::BoxStream<'static, JobKey> {
    let cluster = cluster.clone();
    let keys = move |change| match change {
        Change::One(object) => stream::iter(concerned(&cluster, &object)),
        Change::All => stream::iter(jobs(&cluster, |_| true)),
    };
    cache.changes().flat_map(keys).boxed()
}

fn jobs(cluster: &Cluster, wanted: impl Fn(&HarvestJob) -> bool) -> Vec<JobKey> {
    cluster
        .jobs
        .all()
        .iter()
        .filter(|job| wanted(job))
        .map(|job| ObjectRef::from_obj(&**job))
        .collect()
}
