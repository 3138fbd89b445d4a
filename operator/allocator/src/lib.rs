//! The allocator turns VirtualClusters into the planner's requests, and writes the grants.
//!
//! It runs one cycle at a time, and is the only writer of a VirtualCluster's status.

mod admission;
mod billing;
pub mod cycle_timer;
mod decision;
mod estimator;
pub mod feedback;
pub mod forecasts;
mod host_filter;
mod host_index;
mod host_view;
mod ledger_sync;
mod policy_inputs;
mod pool;
mod pools;
mod request;
mod request_state;
pub mod saved_plan;
mod snapshot;
mod status_writer;

use std::{
    collections::HashSet,
    future::ready,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use futures::{FutureExt, StreamExt};
use gleaner_common::{clock, published::Published, settings::Settings};
use gleaner_crds::VirtualCluster;
use gleaner_informers::{
    cache::Change, informers::Informers, metadata::key_in_namespace_of, pass_timer::PassTimer,
};
use gleaner_ledger::Ledger;
use gleaner_network::controller::Network;
use gleaner_policies::rules::PolicyRules;
use gleaner_protocol::api::{Choice, HostGroup, Hosts};
use gleaner_store::{Store, json, owners::Owners};
use gleaner_units::{Duration, Instant};
use kube::ResourceExt;
use tokio::task::block_in_place;
use tracing::warn;

pub use self::policy_inputs::payer;
use self::{
    billing::Billing,
    decision::Decision,
    estimator::{Estimator, PlanSnapshot},
    feedback::Feedback,
    forecasts::Forecasts,
    host_index::HostIndex,
    host_view::HostView,
    pools::Pools,
    request_state::RequestState,
    saved_plan::SavedPlan,
    snapshot::{ByPool, Snapshot},
    status_writer::{StatusWriter, status_changes},
};
use crate::cycle_timer::CycleTimer;

pub struct Allocator {
    informers: Arc<Informers>,
    settings: Arc<Settings>,
    store: Store,
    pub ledger: Arc<Ledger>,
    owners: Arc<Owners>,
    writer: StatusWriter,
    pub network: Arc<Network>,
    pub needs: Published<PowerNeeds>,
    pub feedback: Feedback,
    pools: Mutex<Pools>,
    desktops: Mutex<HostIndex>,
}

/// Which desktops the plan needs awake, and which may sleep.
#[derive(Default, PartialEq)]
pub struct PowerNeeds {
    /// The sleeping desktops that the plan needs soon.
    pub wanted: HashSet<String>,
    /// The idle desktops that no booking needs soon.
    pub spare: HashSet<String>,
}

/// The state that is carried from one cycle to the next.
#[derive(Default)]
struct CycleState {
    stored: ByPool<SavedPlan>,
    estimator: Estimator,
}

impl Allocator {
    /// Loads the saved plan and the forecasts. An unreadable plan is ignored, which loses only the order of the promises.
    pub async fn new(
        informers: Arc<Informers>,
        settings: Arc<Settings>,
        store: Store,
        ledger: Arc<Ledger>,
        owners: Arc<Owners>,
        network: Arc<Network>,
    ) -> anyhow::Result<Self> {
        let read = async {
            anyhow::Ok(store.plan().await?.map(|plan| serde_json::from_slice(&plan)).transpose()?)
        };
        let saved = read.await.inspect_err(|cause| warn!(%cause, "cannot read the stored plan"));
        let (saved, forecasts) =
            (saved.ok().flatten().unwrap_or_default(), Forecasts::load(&store).await?);
        Ok(Self {
            desktops: Mutex::new(HostIndex::new(&informers)),
            writer: StatusWriter::new(informers.clone()),
            owners,
            informers,
            settings,
            store,
            ledger,
            network,
            needs: Published::default(),
            feedback: Feedback::default(),
            pools: Mutex::new(Pools::new(saved, forecasts, clock::now())),
        })
    }

    /// Groups the hosts by why `cluster` could or could not have them in the last plan.
    pub fn explain(&self, cluster: &VirtualCluster) -> Vec<HostGroup> {
        self.pools().explain(cluster)
    }

    /// Returns each desktop's current state and its chance of staying free.
    pub fn hosts(&self) -> Hosts {
        let (now, forecasts) = (clock::now(), &mut self.pools().forecasts);
        let (_, desktops) = self.desktops(now);
        forecasts.observe(&desktops, &self.settings, now);
        forecasts.hosts(&desktops, now)
    }

    /// Returns the names of the desktops whose place in the topology is unknown.
    pub fn unplaced(&self) -> Vec<String> {
        let (_, desktops) = self.desktops(clock::now());
        let is_unplaced =
            |place: &[Option<String>]| !place.is_empty() && place.iter().all(Option::is_none);
        desktops
            .iter()
            .filter(|desktop| is_unplaced(&desktop.offer.place))
            .map(|desktop| desktop.name().to_owned())
            .collect()
    }

    /// Returns the possible reservations for a job of this walltime, or the reason why there are none.
    /// Each reservation includes extra time for the job's start.
    pub fn quote(
        &self,
        mut cluster: VirtualCluster,
        walltime: Duration,
    ) -> Result<Vec<Choice>, String> {
        let rights = self.informers.rights(&cluster.namespace().unwrap_or_default());
        if let Some(Decision::Waiting { message, .. }) =
            admission::refusal_by_policy(&cluster, &rights, 0, clock::now())
        {
            return Err(message);
        }
        let asked = &mut cluster.spec.demand.walltime.0;
        *asked = *asked + request::STAGING;
        // The search changes the planner and can take long, so it runs on a copy.
        let mut pool = self.pools().campus().ok_or("The operator has only just started.")?.clone();
        block_in_place(|| pool.quote(&cluster, walltime))
    }

    pub async fn run(self: Arc<Self>, timer: Arc<CycleTimer>) -> anyhow::Result<()> {
        let Informers {
            clusters,
            hosts,
            nodes,
            job_pods,
            policies,
            access_policies,
            namespaces,
            ..
        } = &*self.informers;
        let changes = [
            clusters.ticks(),
            hosts.ticks(),
            nodes.ticks(),
            job_pods.ticks(),
            policies.ticks(),
            access_policies.ticks(),
            namespaces.ticks(),
            self.network.model.ticks(),
            self.owners.ticks(),
            self.writer.ticks(),
        ];
        let is_new = |change: &Change<VirtualCluster>| matches!(change, Change::One(it) if it.status.is_none());
        let new_clusters = clusters.changes().filter(move |it| ready(is_new(it))).map(drop).boxed();
        let mut pass_timer =
            PassTimer::new("allocator", 6, changes).with_urgent_changes(new_clusters);
        let mut cycle_state = CycleState::default();
        loop {
            let longest = pass_timer.pass(timer.time(self.cycle(&mut cycle_state)).map(Ok)).await;
            pass_timer
                .rest(tokio::time::timeout(longest, cycle_state.estimator.ready_for_snapshot()))
                .await;
        }
    }

    async fn cycle(self: &Arc<Self>, cycle_state: &mut CycleState) -> Option<std::time::Duration> {
        // 1. Settle and revoke the grants that are over, so that no host is ever seen granted twice.
        // Both steps use the same list of clusters.
        // Otherwise a hold could outlast its grant, and be taken for the next grant's hold.
        let (now, clusters) = (clock::now(), self.informers.clusters.all());
        self.refresh_owners(&clusters).await;
        self.settle(&clusters, now);
        self.revoke_ended_grants(clusters, now).await;

        // 2. Take a snapshot. Any cluster whose status still shows a grant counts as holding its hosts.
        let (clusters, pods) = (self.writer.view(), self.informers.job_pods.all());
        let (snapshot, decisions) = Snapshot::take(
            &self.informers,
            &self.settings.levels,
            self.desktops(now),
            &clusters,
            &pods,
            now,
        );

        // 3. Plan, and write the grants. A grant that needs a larger hold is written only after the ledger is stored.
        let mut grants = block_in_place(|| {
            self.pools().plan(&self.settings, &snapshot, &self.feedback, &self.ledger.state())
        });
        self.needs.set(self.pools().campus().map(pool::Pool::needs).unwrap_or_default());
        self.bill(&snapshot, &mut grants);
        let (free, priced) =
            grants.into_iter().partition(|(cluster, _)| self.is_hold_stored(cluster));
        self.writer.write_all(status_changes(free)).await;
        let is_ledger_stored = self.save_ledger().await;
        if is_ledger_stored {
            self.writer.write_all(status_changes(priced)).await;
        }

        // 4. Store the promises, and only then let the estimator write them to the statuses.
        self.save_plan(&mut cycle_state.stored).await;
        cycle_state.estimator.offer(self, || {
            let uncovered = clusters
                .iter()
                .filter(|cluster| !is_ledger_stored && !self.is_hold_stored(cluster));
            let withheld =
                uncovered.map(|cluster| policy_inputs::uid(cluster).to_owned()).collect();
            let decisions = decisions
                .into_iter()
                .map(|(cluster, decision)| (snapshot.share(cluster), decision));
            PlanSnapshot {
                now,
                pools: self.pools().copies(&snapshot),
                decisions: decisions.collect(),
                withheld,
            }
        });
        self.save_history(now).await;
        self.write_costs().await;

        // 5. Return how long the next cycle can wait if no object changes.
        let retry = (!is_ledger_stored).then(|| now + Instant::TICK);
        let ends = clusters
            .iter()
            .filter_map(|cluster| request_state::end(cluster))
            .filter(|&end| end > now);
        let allowances = snapshot.rights.values().filter(|rights| rights.allowance().is_some());
        let renewals = allowances.map(|rights| rights.period(now).until);
        let bills = Billing::next_review(&self.ledger.state(), now);
        let next = ends
            .chain(retry)
            .chain(renewals)
            .chain(bills)
            .chain(self.pools().next_review(&snapshot))
            .min();
        next.map(|next| next.since(now).into())
    }

    /// Removes the grants that are over from their clusters' statuses.
    async fn revoke_ended_grants(&self, clusters: Vec<Arc<VirtualCluster>>, now: Instant) {
        let holders = clusters.iter().filter(|cluster| cluster.grant().is_some());
        let over = holders.filter_map(|cluster| {
            let parent = cluster.inside().and_then(|name| {
                self.informers.clusters.get(&key_in_namespace_of(&**cluster, name))
            });
            match RequestState::of(cluster, parent.as_deref(), &self.settings.levels, now) {
                RequestState::Granted(_) | RequestState::Closed => None,
                RequestState::Queued => Some((&**cluster, Decision::Released)),
                RequestState::Inactive(decision) => Some((&**cluster, decision)),
            }
        });
        self.writer.write_all(status_changes(over.collect())).await;
    }

    async fn save_plan(&self, stored: &mut ByPool<SavedPlan>) {
        let saved_plan = self.pools().saved_plan();
        if saved_plan != *stored {
            match self.store.keep_plan(json(&saved_plan)).await {
                Ok(()) => *stored = saved_plan,
                Err(cause) => warn!(%cause, "cannot store the plan"),
            }
        }
    }

    async fn save_history(&self, now: Instant) {
        let Some(history) = self.pools().forecasts.take_due(now) else { return };
        if let Err(cause) = self.store.keep_history(history).await {
            warn!(%cause, "cannot store the history");
        }
    }

    /// Returns the current policy rules, and the desktops sorted by name.
    fn desktops(&self, now: Instant) -> (Arc<PolicyRules>, Vec<HostView>) {
        let mut desktops = self.desktops.lock().unwrap_or_else(PoisonError::into_inner);
        let (model, policy_rules) = (self.network.model.read(), self.informers.policy_rules());
        (
            policy_rules.clone(),
            desktops.at(now, &self.informers, &self.settings.levels, (model, policy_rules)),
        )
    }

    fn pools(&self) -> MutexGuard<'_, Pools> {
        self.pools.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
