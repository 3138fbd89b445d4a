//! Maps each change in the cluster to the jobs that must be reconciled.

use std::{
    collections::{HashMap, HashSet},
    hash::Hash,
    sync::Arc,
};

use futures::{Stream, StreamExt, stream};
use gleaner_broker::JobKey;
use gleaner_crds::{HarvestJob, IdleHost, VirtualCluster};
use gleaner_informers::{
    cache::{Cache, Change, Kind},
    informers::Informers,
    metadata::key_in_namespace_of,
    trimmed::JobPod,
};
use kube::ResourceExt;

use super::dependencies;

enum Trigger {
    Job(Arc<HarvestJob>),
    Cluster(Arc<VirtualCluster>),
    Pod(Arc<JobPod>),
    Host(Arc<IdleHost>),
    Anything,
}

/// Yields every job once, and then a job whenever it, its VirtualCluster, its pods, its hosts or its dependencies change.
pub fn changed_jobs(informers: &Arc<Informers>) -> impl Stream<Item = JobKey> + use<> {
    let changes = stream::select_all([
        triggers_of(&informers.jobs, Trigger::Job),
        triggers_of(&informers.clusters, Trigger::Cluster),
        triggers_of(&informers.job_pods, Trigger::Pod),
        triggers_of(&informers.hosts, Trigger::Host),
    ]);
    let (informers, mut index) = (informers.clone(), Index::default());
    let all = stream::iter([Trigger::Anything]).chain(changes);
    all.flat_map(move |trigger| stream::iter(index.affected_jobs(&informers, trigger)))
}

fn triggers_of<K: Kind>(
    cache: &Cache<K>,
    one: fn(Arc<K>) -> Trigger,
) -> stream::BoxStream<'static, Trigger> {
    let trigger = move |change| match change {
        Change::One(object) => one(object),
        Change::All => Trigger::Anything,
    };
    cache.changes().map(trigger).boxed()
}

/// Finds jobs by the jobs that they depend on and by their hosts. An entry may be out of date, but then the job's own change is
/// still to come and triggers it anyway.
#[derive(Default)]
struct Index {
    awaited: JobIndex<JobKey>,
    hosts: JobIndex<String>,
}

impl Index {
    fn affected_jobs(&mut self, informers: &Informers, trigger: Trigger) -> Vec<JobKey> {
        match trigger {
            Trigger::Job(job) => {
                let key = key_in_namespace_of(&*job, &job.name_any());
                let present = informers.job(&key);
                self.update(&key, present.as_deref());
                // A new job may be a dependency that was missing, or may complete a cycle.
                let affects_dependents =
                    job.phase().is_final() || present.is_none() || job.status.is_none();
                let mut keys =
                    if affects_dependents { self.awaited.jobs_for(&key) } else { Vec::new() };
                keys.push(key);
                keys
            }
            Trigger::Cluster(cluster) => vec![key_in_namespace_of(&*cluster, &cluster.name_any())],
            Trigger::Pod(pod) => {
                let owners = pod.owner_references().iter();
                owners.map(|owner| key_in_namespace_of(&*pod, &owner.name)).collect()
            }
            Trigger::Host(host) => self.hosts.jobs_for(&host.name_any()),
            Trigger::Anything => {
                *self = Self::default();
                let indexed = |job: Arc<HarvestJob>| {
                    let key = key_in_namespace_of(&*job, &job.name_any());
                    self.update(&key, Some(&job));
                    key
                };
                informers.jobs.all().into_iter().map(indexed).collect()
            }
        }
    }

    fn update(&mut self, key: &JobKey, job: Option<&HarvestJob>) {
        let awaited = job.iter().flat_map(|&job| {
            dependencies::referenced_jobs(job).map(|it| key_in_namespace_of(job, it))
        });
        self.awaited.set(key, awaited.collect());
        let attempt = job.and_then(HarvestJob::live_attempt);
        self.hosts.set(key, attempt.map(|it| it.host_names.clone()).unwrap_or_default());
    }
}

/// A two-way index between jobs and the targets that they refer to.
struct JobIndex<T> {
    by_job: HashMap<JobKey, Vec<T>>,
    by_target: HashMap<T, HashSet<Arc<JobKey>>>,
}

impl<T> Default for JobIndex<T> {
    fn default() -> Self {
        Self { by_job: HashMap::new(), by_target: HashMap::new() }
    }
}

impl<T: Clone + Eq + Hash> JobIndex<T> {
    fn jobs_for(&self, target: &T) -> Vec<JobKey> {
        self.by_target.get(target).into_iter().flatten().map(|job| (**job).clone()).collect()
    }

    fn set(&mut self, job: &JobKey, targets: Vec<T>) {
        for target in self.by_job.remove(job).into_iter().flatten() {
            let jobs = self.by_target.get_mut(&target);
            if jobs.is_some_and(|jobs| jobs.remove(job) && jobs.is_empty()) {
                self.by_target.remove(&target);
            }
        }
        let shared = Arc::new(job.clone());
        for target in &targets {
            self.by_target.entry(target.clone()).or_default().insert(shared.clone());
        }
        self.by_job.extend((!targets.is_empty()).then(|| (job.clone(), targets)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_has_only_its_latest_interests_and_none_is_kept_after_it() {
        let (mut hosts, [one, two]) = (JobIndex::default(), ["one", "two"].map(JobKey::new));
        hosts.set(&one, vec!["a", "b", "b"]);
        hosts.set(&two, vec!["b"]);
        hosts.set(&one, vec!["c"]);
        assert_eq!(
            ["a", "b", "c"].map(|it| hosts.jobs_for(&it)),
            [vec![], vec![two.clone()], vec![one.clone()]]
        );
        hosts.set(&one, vec![]);
        hosts.set(&two, vec![]);
        assert!(hosts.by_job.is_empty() && hosts.by_target.is_empty());
    }
}
