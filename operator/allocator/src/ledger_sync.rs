//! The steps of the allocator's cycle that update the ledger.

use std::{collections::BTreeSet, sync::Arc};

use foldhash::HashMap;
use gleaner_crds::{VirtualCluster, VirtualClusterStatus, Written};
use gleaner_ledger::{Hold, LedgerState};
use gleaner_policies::rules::Rights;
use gleaner_units::{Credits, Instant};
use tracing::warn;

use crate::{
    Allocator, billing::Billing, decision::Decision, policy_inputs, snapshot::Snapshot,
    status_writer::StatusChanges,
};

impl Allocator {
    /// Moves a deleted namespace's charges to another name, before a new namespace of the same name is charged.
    pub(super) async fn refresh_owners(&self, clusters: &[Arc<VirtualCluster>]) {
        let in_use: BTreeSet<_> =
            clusters.iter().filter_map(|it| it.metadata.namespace.as_deref()).collect();
        if let Err(cause) = self.owners.refresh(&Vec::from_iter(in_use)).await {
            warn!(%cause, "cannot record who owns the store's files and charges");
        }
        self.ledger.rename(&self.owners.registry().renames).await;
    }

    pub(super) fn settle(&self, clusters: &[Arc<VirtualCluster>], now: Instant) {
        let rights = self.informers.all_rights(&self.informers.policy_rules());
        self.billing(&rights, &self.feedback.excluded(now), &mut self.ledger.state(), now)
            .settle(clusters);
    }

    /// Updates the holds for grants and reservations.
    /// Jobs inside a standing cluster are skipped, because that cluster pays for the hosts.
    pub(super) fn bill(&self, snapshot: &Snapshot<'_>, grants: &mut [(&VirtualCluster, Decision)]) {
        let (mut pools, mut ledger) = (self.pools(), self.ledger.state());
        let Some(pool) = pools.campus() else { return };
        let excluded = self.feedback.excluded(snapshot.now);
        let mut billing = self.billing(&snapshot.rights, &excluded, &mut ledger, snapshot.now);
        for (cluster, decision) in
            grants.iter_mut().filter(|(cluster, _)| cluster.inside().is_none())
        {
            billing.bill(pool, cluster, decision);
        }
        for (cluster, _) in snapshot.campus() {
            billing.reserve(pool, cluster);
        }
    }

    fn billing<'a>(
        &'a self,
        rights: &'a HashMap<String, Rights>,
        excluded: &'a HashMap<String, Instant>,
        ledger: &'a mut LedgerState,
        now: Instant,
    ) -> Billing<'a> {
        Billing {
            informers: &self.informers,
            settings: &self.settings,
            rights,
            excluded,
            ledger,
            now,
        }
    }

    pub(super) async fn save_ledger(&self) -> bool {
        !self.ledger.is_lost()
            && self
                .ledger
                .save()
                .await
                .inspect_err(|cause| warn!(%cause, "cannot store the ledger"))
                .is_ok()
    }

    /// Whether the stored ledger covers the cluster's whole hold.
    /// While the ledger cannot be stored, only hosts that cost nothing are granted.
    pub(super) fn is_hold_stored(&self, cluster: &VirtualCluster) -> bool {
        let held = |ledger: &LedgerState| {
            ledger.holds.get(policy_inputs::uid(cluster)).map(Hold::held).unwrap_or_default()
        };
        let stored = held(&self.ledger.stored());
        held(&self.ledger.state()) <= stored
    }

    /// Writes each cluster's cost to its status, counting only the charges that are stored.
    pub(super) async fn write_costs(&self) {
        // While the ledger is lost, leave the costs in the statuses: a repair rebuilds it from them.
        if self.ledger.is_lost() {
            return;
        }

        let clusters = self.informers.clusters.all();
        let status_changes: StatusChanges<'_> = {
            let ledger = self.ledger.stored();
            let status_changes = clusters.iter().filter_map(|cluster| {
                let cost = Some(ledger.cost(policy_inputs::payer(cluster)))
                    .filter(|&it| it > Credits::ZERO)
                    .map(Written);
                let status = cluster.status.as_ref().filter(|status| status.cost != cost)?;
                Some((&**cluster, VirtualClusterStatus { cost, ..status.clone() }))
            });
            status_changes.collect()
        };
        self.writer.write_all(status_changes).await;
    }
}
