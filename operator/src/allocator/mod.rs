//! The one serial allocator, and the only writer of a VirtualCluster's status.

mod lending;
mod snapshot;
mod standing;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use gleaner_crds::{VirtualCluster, VirtualClusterStatus};
use gleaner_planner::{Decision, plan};
use gleaner_units::{Duration, Instant};
use jiff::Timestamp;
use kube::{ResourceExt, runtime::reflector::ObjectRef};
use tracing::warn;

use self::{
    lending::Lending,
    snapshot::Snapshot,
    standing::{Answer, Standing},
};
use crate::{
    cache::is_stale,
    cluster::{Cluster, node_of},
    pace::{Pace, write_all},
    settings::Settings,
};

/// How long a host that would not start a job is left out of grants.
pub const SET_ASIDE: Duration = Duration::from_secs(30);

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

    pub fn set_aside(&self, host: &str) {
        self.hosts_set_aside().insert(host.to_owned(), instant(Timestamp::now()) + SET_ASIDE);
    }

    pub async fn run(self: Arc<Self>) -> anyhow::Result<()> {
        let Cluster { clusters, hosts, nodes, job_pods, .. } = &*self.cluster;
        let changes = [clusters.ticks(), hosts.ticks(), nodes.ticks(), job_pods.ticks()];
        let mut pace = Pace::new("allocator", changes);
        loop {
            pace.rest(self.cycle().await).await;
        }
    }

    async fn cycle(&self) -> kube::Result<Option<std::time::Duration>> {
        // 1. Take back the grants that are over, so that no host is ever seen granted twice.
        let now = instant(Timestamp::now());
        let clusters = self.cluster.clusters.all();
        let over =
            clusters.iter().filter(|cluster| cluster.grant().is_some()).filter_map(|cluster| {
                let answer = match Standing::of(cluster, &self.settings.levels, now) {
                    Standing::Holds(_) => return None,
                    Standing::Asks(_) => Answer::Released,
                    Standing::Rests(answer) => answer,
                };
                Some(self.answer(cluster, answer))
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

        // 4. Write, the grants first.
        let writes = grants.into_iter().chain(answers);
        write_all(writes.map(|(cluster, answer)| self.answer(cluster, answer)).collect()).await?;
        taken_back?;

        // 5. Nothing but time ends a standing cluster, or brings back a host set aside.
        let ends = self.cluster.clusters.all().into_iter().filter_map(|c| standing::expiry(&c));
        let next = ends.chain(self.hosts_set_aside().values().copied()).min();
        Ok(next.map(|next| next.since(now).into()))
    }

    fn snapshot(&self, clusters: &[Arc<VirtualCluster>], now: Instant) -> Snapshot<'_> {
        let mut nodes = self.cluster.nodes.all();
        nodes.sort_by_cached_key(|node| node.name_any());
        let desktops = nodes.into_iter().map(|node| {
            let host = self.cluster.hosts.get(&ObjectRef::new(&node.name_any()));
            let lending = Lending::of(&node, host.as_deref());
            (node, lending)
        });
        let mut snapshot = Snapshot::new(now, &self.settings.levels, desktops);

        for grant in clusters.iter().filter_map(|cluster| cluster.grant()) {
            for host in &grant.host_names {
                snapshot.hold(host, instant(grant.ends_at.0));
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

    async fn answer(&self, cluster: &VirtualCluster, answer: Answer) -> kube::Result<()> {
        let status = answer.status(cluster, Timestamp::now());
        if cluster.status.as_ref() == Some(&status) {
            Ok(())
        } else {
            self.write(cluster, status).await
        }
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

fn instant(time: Timestamp) -> Instant {
    Instant::from_unix(time.as_second())
}
