//! The one serial allocator, and the only writer of a VirtualCluster's status.

mod lending;
mod snapshot;
mod standing;
mod wish;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use gleaner_crds::{VirtualCluster, VirtualClusterStatus};
use gleaner_planner::{Decision, plan};
use gleaner_units::{Duration, Instant};
use kube::{ResourceExt, runtime::reflector::ObjectRef};
use tracing::warn;

use self::{
    snapshot::Snapshot,
    standing::{Answer, Standing},
};
use crate::{
    cache::is_stale,
    clock::{self, instant},
    cluster::{Cluster, node_of},
    pace::{Pace, write_all},
    settings::Settings,
};

/// How long a host that would not start a job is left out of grants.
const SET_ASIDE: Duration = Duration::from_secs(30);

/// How many statuses a second are rewritten only because their words have
/// changed. One login changes a count in that of every job that does not fit.
const REWORDINGS: usize = 16;

const RETRY_PAUSE: std::time::Duration = std::time::Duration::from_secs(1);

pub struct Allocator {
    cluster: Arc<Cluster>,
    settings: Arc<Settings>,
    /// Until when, by host. Forgetting it costs one more refusal.
    set_aside: Mutex<HashMap<String, Instant>>,
}

impl Allocator {
    pub fn new(cluster: Arc<Cluster>, settings: Arc<Settings>) -> Self {
        Self { cluster, settings, set_aside: Mutex::default() }
    }

    pub fn set_aside<'a>(&self, hosts: impl Iterator<Item = &'a String>) {
        let until = clock::now() + SET_ASIDE;
        self.hosts_set_aside().extend(hosts.map(|host| (host.clone(), until)));
    }

    pub async fn run(self: Arc<Self>) -> anyhow::Result<()> {
        let Cluster { clusters, hosts, nodes, job_pods, .. } = &*self.cluster;
        let changes = [clusters.ticks(), hosts.ticks(), nodes.ticks(), job_pods.ticks()];
        let mut pace = Pace::new("allocator", changes);
        let mut reworded_at = None;
        loop {
            pace.rest(self.cycle(&mut reworded_at).await).await;
        }
    }

    async fn cycle(
        &self,
        reworded_at: &mut Option<Instant>,
    ) -> kube::Result<Option<std::time::Duration>> {
        // 1. Take back the grants that are over, so that no host is ever seen granted twice.
        let now = clock::now();
        let clusters = self.cluster.clusters.all();
        let holders = clusters.iter().filter(|cluster| cluster.grant().is_some());
        let over = holders.filter_map(|cluster| {
            let answer = match Standing::of(cluster, &self.settings.levels, now) {
                Standing::Holds(grant) => Answer::Granted(grant.clone()),
                Standing::Asks(_) => Answer::Released,
                Standing::Rests(answer) => answer,
            };
            Some(self.write(cluster, answer.news_for(cluster)?))
        });
        let taken_back = write_all(over.collect()).await;

        // 2. Take a snapshot, in which whatever still shows a grant holds its hosts.
        let mut clusters = self.cluster.clusters.all();
        clusters.sort_by_cached_key(|cluster| standing::place_in_queue(cluster));
        let mut snapshot = self.snapshot(&clusters, now);
        let (mut asking, mut answers) = (Vec::new(), Vec::new());
        for cluster in clusters.iter().filter(|cluster| cluster.grant().is_none()) {
            match Standing::of(cluster, &self.settings.levels, now) {
                Standing::Asks(ask) => {
                    snapshot.ask(ask);
                    asking.push(cluster);
                }
                Standing::Rests(answer) => answers.push((cluster, answer)),
                Standing::Holds(_) => {}
            }
        }

        // 3. Decide.
        let mut grants = Vec::new();
        for (cluster, decision) in asking.into_iter().zip(plan(&snapshot.situation)) {
            let list =
                if matches!(decision, Decision::Grant { .. }) { &mut grants } else { &mut answers };
            list.push((cluster, snapshot.answer(cluster, decision)));
        }

        // 4. Write: the grants first, and new words for an old reason last.
        let news = grants.into_iter().chain(answers);
        let (mut writes, mut rewordings): (Vec<_>, Vec<_>) = news
            .filter_map(|(cluster, answer)| Some((cluster, answer.news_for(cluster)?)))
            .partition(|(cluster, status)| !standing::is_rewording(cluster, status));
        if !rewordings.is_empty() && reworded_at.replace(now) != Some(now) {
            writes.extend(rewordings.drain(..REWORDINGS.min(rewordings.len())));
        }
        write_all(writes.into_iter().map(|(cluster, new)| self.write(cluster, new)).collect())
            .await?;
        taken_back?;

        // 5. Say when time alone will call for another cycle.
        let ends = self.cluster.clusters.all().into_iter().filter_map(|c| standing::expiry(&c));
        let backlog = (!rewordings.is_empty()).then(|| now + Duration::from_secs(1));
        let next = ends.chain(backlog).chain(self.hosts_set_aside().values().copied()).min();
        Ok(next.map(|next| next.since(now).into()))
    }

    fn snapshot(&self, clusters: &[Arc<VirtualCluster>], now: Instant) -> Snapshot<'_> {
        let mut nodes = self.cluster.nodes.all();
        nodes.sort_by_cached_key(|node| node.name_any());
        let desktops = nodes.into_iter().map(|node| {
            let host = self.cluster.hosts.get(&ObjectRef::new(&node.name_any()));
            let lending = lending::of(&node, host.as_deref(), now);
            (node, lending)
        });
        let mut snapshot = Snapshot::new(now, &self.settings.levels, desktops);

        for grant in clusters.iter().filter_map(|cluster| cluster.grant()) {
            for host in &grant.host_names {
                snapshot.hold(host, instant(&grant.ends_at));
            }
        }
        // A host is free only when its kubelet says that the last job has left.
        // One that has been switched off so stays out, long before its node is missed.
        for pod in self.cluster.job_pods.all() {
            if !gleaner_crds::pods::has_finished(&pod) {
                snapshot.hold(node_of(&pod), now);
            }
        }
        let mut set_aside = self.hosts_set_aside();
        set_aside.retain(|_, until| *until > now);
        for (host, &until) in &*set_aside {
            snapshot.hold(host, until);
        }
        snapshot
    }

    /// A write that got no answer may still have landed, and may be a grant. So
    /// it is repeated until the API server has either taken it or shown a newer
    /// object, and only then does planning go on.
    async fn write(
        &self,
        cluster: &VirtualCluster,
        status: VirtualClusterStatus,
    ) -> kube::Result<()> {
        let clusters = &self.cluster.clusters;
        let answered = VirtualCluster { status: Some(status), ..cluster.clone() };
        loop {
            let settled = match clusters.replace_status(&answered).await {
                Err(error) if is_stale(&error) => clusters.refresh(cluster).await,
                written => written,
            };
            match settled {
                Ok(_) => return Ok(()),
                Err(kube::Error::Api(refusal)) if matches!(refusal.code, 400..=428) => {
                    return Err(kube::Error::Api(refusal));
                }
                Err(cause) => warn!(%cause, "cannot tell whether an answer was recorded"),
            }
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }

    fn hosts_set_aside(&self) -> MutexGuard<'_, HashMap<String, Instant>> {
        self.set_aside.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
