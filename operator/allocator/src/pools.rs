//! Keeps all the pools, and gives each pool its desktops, absences and requests.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use gleaner_common::{clock::instant, settings::Settings};
use gleaner_crds::VirtualCluster;
use gleaner_ledger::LedgerState;
use gleaner_planner::{Absence, Rules};
use gleaner_protocol::api::HostGroup;
use gleaner_units::{Instant, Percent};

use crate::{
    decision::Decision,
    feedback::Feedback,
    forecasts::Forecasts,
    host_view::{ALWAYS, HostView},
    policy_inputs::PolicyInputs,
    pool::{Claim, Pool},
    saved_plan::SavedPlan,
    snapshot::{ByPool, CAMPUS, Snapshot},
};

pub struct Pools {
    by_key: ByPool<Pool>,
    /// The plans that were read from the store. Only the first cycle uses them.
    saved: ByPool<SavedPlan>,
    /// When each desktop that is not ready yet was expected to be ready.
    due: HashMap<String, Instant>,
    /// The excluded hosts of the last plan, each with the end of its exclusion.
    excluded: HashMap<String, Instant>,
    pub forecasts: Forecasts,
    started_at: Instant,
}

impl Pools {
    pub fn new(saved: ByPool<SavedPlan>, forecasts: Forecasts, now: Instant) -> Self {
        let (by_key, due, excluded) = Default::default();
        Self { by_key, saved, due, excluded, forecasts, started_at: now }
    }

    /// Plans every pool, and returns the decisions for the clusters that have hosts.
    pub fn plan<'a>(
        &mut self,
        settings: &Settings,
        snapshot: &Snapshot<'a>,
        feedback: &Feedback,
        ledger: &LedgerState,
    ) -> Vec<(&'a VirtualCluster, Decision)> {
        self.excluded = feedback.excluded(snapshot.now);
        for run in feedback.take_runs() {
            self.forecasts.record_run(&run.namespace, run.walltime, run.ran);
        }
        let (now, absences) = (snapshot.now, self.absences(snapshot));
        // A standing cluster keeps a host while one of its jobs is paused there.
        let inner = snapshot
            .claims
            .values()
            .filter(|(parent, _)| parent.is_some())
            .flat_map(|(_, claims)| claims);
        let pinned: HashSet<_> = inner
            .filter_map(|(_, grant)| *grant)
            .flat_map(|grant| &grant.host_names)
            .map(String::as_str)
            .collect();

        let (mut before, mut saved) =
            (std::mem::take(&mut self.by_key), std::mem::take(&mut self.saved));
        self.forecasts.observe(&snapshot.desktops, settings, now);
        let mut grants = Vec::new();
        for (key, (parent, claims)) in &snapshot.claims {
            let held = parent.and_then(VirtualCluster::grant);
            let mut desktops = held.map_or_else(
                || snapshot.desktops.clone(),
                |grant| standing_cluster_desktops(&snapshot.desktops, &grant.host_names, now),
            );
            for desktop in &mut desktops {
                if self.forecasts.history.is_often_off(desktop.name()) {
                    Arc::make_mut(&mut desktop.offer).hazard_group = 1;
                }
            }
            let is_fair = parent.is_none() && !snapshot.policy_rules.policies.is_empty();
            let rules = Rules { is_fair, ..settings.rules() };
            let mut pool = match before.remove(key) {
                Some(pool) => pool.renew(rules, desktops, now),
                None => Pool::new(
                    rules,
                    &settings.levels,
                    desktops,
                    saved.remove(key).unwrap_or_default(),
                    now,
                ),
            };
            pool.update_forecast(&self.forecasts.history);
            if parent.is_none() {
                pool.apply_policies(PolicyInputs::of(snapshot, ledger));
            }
            // A standing cluster's time is fixed, so a job that waited for a safer start would only waste that time.
            pool.max_risk = if parent.is_some() { Percent::ALL } else { settings.max_risk };
            pool.end = held.map_or(Instant::NEVER, |grant| instant(&grant.ends_at));
            pool.plan(
                |name| {
                    match absences.get(name).copied() {
                        // Only the campus pool wakes sleeping desktops.
                        Some(Absence::Asleep { .. }) if parent.is_some() => Some(Absence::Gone),
                        absence => absence.filter(|_| parent.is_some() || !pinned.contains(name)),
                    }
                },
                |cluster| self.forecasts.usage(cluster),
                |cluster, host| snapshot.is_occupied(cluster, host),
                claims,
                now,
            );
            grants.extend(
                claims
                    .iter()
                    .filter_map(|&claim| Some((claim.0, pool.grant(claim, self.started_at, now)?))),
            );
            self.by_key.insert(key.clone(), pool);
        }
        grants
    }

    /// Returns a copy of each pool, with its clusters.
    pub fn copies(&self, snapshot: &Snapshot<'_>) -> Vec<(Pool, Vec<Arc<VirtualCluster>>)> {
        let pools = self.by_key.values().zip(snapshot.claims.values());
        let clusters = |claims: &[Claim<'_>]| -> Vec<_> {
            claims.iter().map(|(cluster, _)| snapshot.share(cluster)).collect()
        };
        pools.map(|(pool, (_, claims))| (pool.clone(), clusters(claims))).collect()
    }

    pub fn next_review(&self, snapshot: &Snapshot<'_>) -> Option<Instant> {
        let pools = self.by_key.values().zip(snapshot.claims.values());
        let reviews =
            pools.filter_map(|(pool, (_, claims))| pool.next_review(claims, snapshot.now));
        let retries = snapshot
            .desktops
            .iter()
            .filter_map(HostView::retry_at)
            .filter(|&time| time > snapshot.now);
        reviews
            .chain(retries)
            .chain(self.excluded.values().copied())
            .chain(self.forecasts.next_write())
            .min()
    }

    /// Returns the campus pool, or None before the first plan.
    pub fn campus(&mut self) -> Option<&mut Pool> {
        self.by_key.get_mut(CAMPUS)
    }

    pub fn saved_plan(&self) -> ByPool<SavedPlan> {
        self.by_key.iter().map(|(key, pool)| (key.clone(), pool.saved_plan())).collect()
    }

    pub fn explain(&self, cluster: &VirtualCluster) -> Vec<HostGroup> {
        self.by_key.values().find_map(|pool| pool.explain(cluster)).unwrap_or_default()
    }

    fn absences<'a>(
        &mut self,
        Snapshot { now, desktops, lingering, .. }: &'a Snapshot<'_>,
    ) -> HashMap<&'a str, Absence> {
        let before = std::mem::take(&mut self.due);
        let absence = |desktop: &'a HostView| {
            let (name, due) = (desktop.name(), before.get(desktop.name()).copied());
            let due = self.excluded.get(name).copied().or(due);
            // A host is free only when its kubelet reports that the last job's pod has gone.
            // This also keeps a switched-off host out of the plan, long before its node becomes unready.
            let is_blocked = lingering.contains(name) || self.excluded.contains_key(name);
            let absence = desktop
                .absence(due, *now)
                .or(is_blocked.then(|| Absence::Due(due.unwrap_or(*now))))?;
            if let Absence::Due(time) = absence {
                self.due.insert(name.to_owned(), time);
            }
            Some((name, absence))
        };
        desktops.iter().filter_map(absence).collect()
    }
}

/// Returns a standing cluster's desktops. A desktop that is open now counts as always open.
/// The cluster's own grant already respects the opening hours, and any job still running at its end is killed.
fn standing_cluster_desktops(
    desktops: &[HostView],
    names: &[String],
    now: Instant,
) -> Vec<HostView> {
    let names: HashSet<_> = names.iter().map(String::as_str).collect();
    let mut desktops: Vec<_> =
        desktops.iter().filter(|desktop| names.contains(desktop.name())).cloned().collect();
    for desktop in &mut desktops {
        let offer = Arc::make_mut(&mut desktop.offer);
        offer.windows = offer.is_open_at(now).then_some(ALWAYS).into_iter().collect();
        (offer.lender, offer.department) = (None, None);
    }
    desktops
}
