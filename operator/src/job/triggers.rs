//! Which jobs a change in the cluster concerns.

use std::sync::Arc;

use futures::{Stream, StreamExt, stream};
use gleaner_crds::HarvestJob;
use kube::{ResourceExt, runtime::reflector::ObjectRef};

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
            let is_over = job.phase().is_final() || cluster.job(&key).is_none();
            let has_news = is_over && job.spec.files.outputs.is_some();
            let mut keys = if has_news {
                jobs(cluster, |other| takes_input_from(other, job))
            } else {
                Vec::new()
            };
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

fn takes_input_from(job: &HarvestJob, source: &HarvestJob) -> bool {
    job.metadata.namespace == source.metadata.namespace
        && job.spec.files.inputs.iter().any(|input| input.job == source.metadata.name)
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
