//! Which jobs a change in the cluster concerns.

use std::{
    collections::{HashMap, HashSet},
    hash::Hash,
    sync::Arc,
};

use futures::{Stream, StreamExt, stream};
use gleaner_crds::{HarvestJob, IdleHost, VirtualCluster};
use gleaner_informers::{
    cache::{Cache, Change, Kind},
    informers::Informers,
    metadata::key_beside,
    trimmed::JobPod,
};
use kube::{ResourceExt, runtime::reflector::ObjectRef};

use super::dependencies;

type JobKey = ObjectRef<HarvestJob>;

enum News {
    Job(Arc<HarvestJob>),
    Claim(Arc<VirtualCluster>),
    Pod(Arc<JobPod>),
    Host(Arc<IdleHost>),
    Anything,
}

/// Every job once, and then each job whenever something of its own changes.
pub fn changed_jobs(informers: &Arc<Informers>) -> impl Stream<Item = JobKey> + use<> {
    let changes = stream::select_all([
        news(&informers.jobs, News::Job),
        news(&informers.clusters, News::Claim),
        news(&informers.job_pods, News::Pod),
        news(&informers.hosts, News::Host),
    ]);
    let (informers, mut index) = (informers.clone(), Index::default());
    let all = stream::iter([News::Anything]).chain(changes);
    all.flat_map(move |news| stream::iter(index.concerned(&informers, news)))
}

fn news<K: Kind>(cache: &Cache<K>, one: fn(Arc<K>) -> News) -> stream::BoxStream<'static, News> {
    let news = move |change| match change {
        Change::One(object) => one(object),
        Change::All => News::Anything,
    };
    cache.changes().map(news).boxed()
}

/// It may lag behind a job, whose own news is then still to come.
#[derive(Default)]
struct Index {
    awaited: Interests<JobKey>,
    hosts: Interests<String>,
}

impl Index {
    fn concerned(&mut self, informers: &Informers, news: News) -> Vec<JobKey> {
        match news {
            News::Job(job) => {
                let key = key_beside(&*job, &job.name_any());
                let present = informers.job(&key);
                self.note(&key, present.as_deref());
                // One that has just come may be missed, or close a cycle.
                let has_news = job.phase().is_final() || present.is_none() || job.status.is_none();
                let mut keys = if has_news { self.awaited.jobs_for(&key) } else { Vec::new() };
                keys.push(key);
                keys
            }
            News::Claim(claim) => vec![key_beside(&*claim, &claim.name_any())],
            News::Pod(pod) => {
                pod.owner_references().iter().map(|it| key_beside(&*pod, &it.name)).collect()
            }
            News::Host(host) => self.hosts.jobs_for(&host.name_any()),
            News::Anything => {
                *self = Self::default();
                let noted = |job: Arc<HarvestJob>| {
                    let key = key_beside(&*job, &job.name_any());
                    self.note(&key, Some(&job));
                    key
                };
                informers.jobs.all().into_iter().map(noted).collect()
            }
        }
    }

    fn note(&mut self, key: &JobKey, job: Option<&HarvestJob>) {
        let awaited =
            job.iter().flat_map(|&job| dependencies::named_by(job).map(|it| key_beside(job, it)));
        self.awaited.set(key, awaited.collect());
        let attempt = job.and_then(HarvestJob::live_attempt);
        self.hosts.set(key, attempt.map(|it| it.host_names.clone()).unwrap_or_default());
    }
}

/// Which jobs have an interest in which things.
struct Interests<T> {
    by_job: HashMap<JobKey, Vec<T>>,
    by_thing: HashMap<T, HashSet<Arc<JobKey>>>,
}

impl<T> Default for Interests<T> {
    fn default() -> Self {
        Self { by_job: HashMap::new(), by_thing: HashMap::new() }
    }
}

impl<T: Clone + Eq + Hash> Interests<T> {
    fn jobs_for(&self, thing: &T) -> Vec<JobKey> {
        self.by_thing.get(thing).into_iter().flatten().map(|job| (**job).clone()).collect()
    }

    fn set(&mut self, job: &JobKey, things: Vec<T>) {
        for thing in self.by_job.remove(job).into_iter().flatten() {
            if self.by_thing.get_mut(&thing).is_some_and(|jobs| jobs.remove(job) && jobs.is_empty())
            {
                self.by_thing.remove(&thing);
            }
        }
        let shared = Arc::new(job.clone());
        for thing in &things {
            self.by_thing.entry(thing.clone()).or_default().insert(shared.clone());
        }
        self.by_job.extend((!things.is_empty()).then(|| (job.clone(), things)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_has_only_its_latest_interests_and_none_is_kept_after_it() {
        let (mut hosts, [one, two]) = (Interests::default(), ["one", "two"].map(JobKey::new));
        hosts.set(&one, vec!["a", "b", "b"]);
        hosts.set(&two, vec!["b"]);
        hosts.set(&one, vec!["c"]);
        assert_eq!(
            ["a", "b", "c"].map(|it| hosts.jobs_for(&it)),
            [vec![], vec![two.clone()], vec![one.clone()]]
        );
        hosts.set(&one, vec![]);
        hosts.set(&two, vec![]);
        assert!(hosts.by_job.is_empty() && hosts.by_thing.is_empty());
    }
}
