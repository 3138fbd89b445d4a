//! A campus that stores each decision in its cluster's status, as the API server would.

use std::sync::Arc;

use gleaner_common::settings::Settings;
use gleaner_crds::{HostPolicy, HostsWanted, VirtualCluster, VirtualClusterStatus};
use gleaner_ledger::LedgerState;
use gleaner_policies::{
    horizon::horizon,
    rules::{PolicyRules, Rights},
};
use gleaner_units::{Instant, Percent};
use kube::ResourceExt;
use serde_json::{Value, from_value, json};

use crate::{
    Allocator, Decision, Forecasts, HostView, PlanSnapshot, Request, SavedPlans, Snapshot,
    host_view::tests::{desktop, levels},
    status,
};

pub const NOW: Instant = Instant::from_unix(100);

pub struct Campus {
    pub allocator: Allocator,
    pub snapshot: Snapshot,
    pub ledger: LedgerState,
}

/// Desktops a and b are idle in rooms of their names, c is in use, and d is offline.
pub fn mixed_desktops() -> Vec<HostView> {
    let desktop = |(name, state, gflops, feature)| {
        desktop(name, |_, host| {
            host["status"]["state"] = json!(state);
            host["status"]["card"]["gflops"] = json!(gflops);
            host["status"]["card"]["cpuFeatures"] = json!([feature]);
        })
    };
    [
        ("a", "Idle", 10, "avx"),
        ("b", "Idle", 20, "sse4_2"),
        ("c", "InUse", 1, ""),
        ("d", "Offline", 1, ""),
    ]
    .map(desktop)
    .into()
}

pub fn in_room(room: &str) -> Value {
    json!({"placement": {"hostSelector": {"matchLabels": {"room": room}}}})
}

fn allocator(saved: SavedPlans) -> Allocator {
    let mut settings = Settings::for_tests();
    settings.levels = levels().into();
    settings.max_risk = Percent::from_whole(20);
    Allocator::new(Arc::new(settings), saved, Forecasts::default(), NOW)
}

impl Campus {
    pub fn new(desktops: Vec<HostView>) -> Self {
        let snapshot = Snapshot {
            now: NOW,
            clusters: Vec::new(),
            jobs: Vec::new(),
            pods: Vec::new(),
            desktops,
            excluded_hosts: foldhash::HashMap::default(),
            policy_rules: Arc::default(),
            rights: [("n".to_owned(), Rights::Unlimited)].into_iter().collect(),
        };
        Self { allocator: allocator(SavedPlans::new()), snapshot, ledger: LedgerState::default() }
    }

    /// Gives every desktop this price for an hour of one core.
    pub fn with_price(mut self, credits: u32) -> Self {
        let spec = json!({"mode": "Lend", "price": {"perCpuHour": credits}});
        let policy = Arc::new(HostPolicy::new("p", from_value(spec).unwrap()));
        let rules = PolicyRules::default().revised(Vec::new(), &[policy], horizon(NOW)).unwrap();
        let desktops = self.snapshot.desktops.into_iter();
        self.snapshot.desktops = desktops.map(|desktop| desktop.with_policies(&rules)).collect();
        self.snapshot.policy_rules = Arc::new(rules);
        self
    }

    pub fn restart(&mut self, saved: SavedPlans) {
        self.allocator = allocator(saved);
    }

    /// Adds a standing cluster or a reservation. Its walltime is ten minutes by default, and its UID is its name.
    pub fn apply(&mut self, name: &str, mut spec: Value) {
        spec.as_object_mut().unwrap().entry("walltime").or_insert(json!("10m"));
        let owner =
            json!({"apiVersion": "", "kind": "", "name": name, "uid": format!("job-{name}")});
        let metadata = json!({"namespace": "n", "name": name, "uid": name, "generation": 1, "ownerReferences": [owner]});
        self.snapshot
            .clusters
            .push(from_value(json!({"metadata": metadata, "spec": spec})).unwrap());
    }

    /// Adds a job's cluster. The name is a number, which is also the job's place in the queue.
    pub fn submit(&mut self, name: &str, mut spec: Value) {
        let job = &mut spec["job"];
        job["submittedAt"] = json!("1970-01-01T00:00:00Z");
        job["sequence"] = json!(name.parse::<u32>().unwrap());
        job["wants"] = json!("Now");
        job["released"] = json!(0);
        self.apply(name, spec);
    }

    /// Changes a cluster's spec.
    pub fn edit(&mut self, name: &str, change: impl FnOnce(&mut VirtualCluster)) {
        let cluster = self.cluster(name);
        change(cluster);
        cluster.metadata.generation = cluster.metadata.generation.map(|it| it + 1);
    }

    /// Releases a job's first grant.
    pub fn release(&mut self, name: &str, wants: HostsWanted) {
        self.edit(name, |cluster| {
            let job = cluster.spec.job.as_mut().unwrap();
            job.released = 1;
            job.wants = wants;
        });
    }

    /// Runs one cycle and the estimates at this time.
    pub fn cycle(&mut self, now: Instant) -> PlanSnapshot {
        let statuses = |decisions: &[(Request<'_>, Decision)]| -> Vec<_> {
            let changed = decisions.iter().filter_map(|(request, decision)| {
                Some((request.cluster.name_any(), status::changed(*request, decision, now)?))
            });
            changed.collect()
        };
        self.snapshot.now = now;
        let released = statuses(&self.allocator.release(&self.snapshot, &mut self.ledger));
        self.write(released);
        let allocation = self.allocator.allocate(&self.snapshot, &mut self.ledger);
        let granted = statuses(&allocation.grants);
        let plan = self.allocator.plan_snapshot(allocation, |_| true);
        self.write(granted);
        self.write(plan.status_updates().into_iter().map(|it| (it.cluster.name_any(), it.status)));
        plan
    }

    pub fn status(&mut self, name: &str) -> VirtualClusterStatus {
        self.cluster(name).status.clone().unwrap()
    }

    pub fn hosts_of(&mut self, name: &str) -> Vec<String> {
        self.status(name).grant.map(|grant| grant.host_names).unwrap_or_default()
    }

    pub fn cluster(&mut self, name: &str) -> &mut VirtualCluster {
        let mut clusters = self.snapshot.clusters.iter_mut();
        Arc::make_mut(clusters.find(|cluster| cluster.name_any() == name).unwrap())
    }

    fn write(&mut self, statuses: impl IntoIterator<Item = (String, VirtualClusterStatus)>) {
        for (name, status) in statuses {
            self.cluster(&name).status = Some(status);
        }
    }
}
