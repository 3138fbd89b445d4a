//! The steps of the allocator's cycle that keep the ledger.

use std::{collections::BTreeSet, sync::Arc};

use foldhash::HashMap;
use gleaner_crds::{VirtualCluster, VirtualClusterStatus, Written};
use gleaner_ledger::{Hold, Sheet};
use gleaner_policies::rules::Rights;
use gleaner_units::{Credits, Instant};
use tracing::warn;

use crate::{
    Allocator, answer::Answer, billing::Billing, governance, status_writer::News, survey::Survey,
};

impl Allocator {
    /// Moves a deleted namespace's charges out of the way of the next namespace of its name, before that is charged.
    pub(super) async fn follow_owners(&self, clusters: &[Arc<VirtualCluster>]) {
        let in_use: BTreeSet<_> =
            clusters.iter().filter_map(|it| it.metadata.namespace.as_deref()).collect();
        if let Err(cause) = self.owners.refresh(&Vec::from_iter(in_use)).await {
            warn!(%cause, "cannot record who owns the store's files and charges");
        }
        self.ledger.rename(&self.owners.registry().renames).await;
    }

    pub(super) fn settle(&self, clusters: &[Arc<VirtualCluster>], now: Instant) {
        let (books, rights) = (self.books(), self.cluster.all_rights(&self.cluster.rulebook()));
        self.billing(&rights, &books.set_aside, &mut self.ledger.sheet(), now).settle(clusters);
    }

    /// The hosts inside a standing cluster are paid for by that.
    pub(super) fn bill(&self, survey: &Survey<'_>, grants: &mut [(&VirtualCluster, Answer)]) {
        let (mut books, mut sheet) = (self.books(), self.ledger.sheet());
        let Some((book, set_aside)) = books.campus() else { return };
        let mut billing = self.billing(&survey.rights, set_aside, &mut sheet, survey.now);
        for (cluster, answer) in grants.iter_mut().filter(|(cluster, _)| cluster.inside().is_none())
        {
            billing.bill(book, cluster, answer);
        }
        for (cluster, _) in survey.campus() {
            billing.reserve(book, cluster);
        }
    }

    fn billing<'a>(
        &'a self,
        rights: &'a HashMap<String, Rights>,
        set_aside: &'a HashMap<String, Instant>,
        sheet: &'a mut Sheet,
        now: Instant,
    ) -> Billing<'a> {
        Billing { caches: &self.cluster, settings: &self.settings, rights, set_aside, sheet, now }
    }

    pub(super) async fn keep_ledger(&self) -> bool {
        !self.ledger.is_lost()
            && self
                .ledger
                .keep()
                .await
                .inspect_err(|cause| warn!(%cause, "cannot store the ledger"))
                .is_ok()
    }

    /// Whether the store has all that it holds. While that cannot be written, only free hosts are granted.
    pub(super) fn is_covered(&self, cluster: &VirtualCluster) -> bool {
        let held = |sheet: &Sheet| {
            sheet.holds.get(governance::uid(cluster)).map(Hold::held).unwrap_or_default()
        };
        let stored = held(&self.ledger.stored());
        held(&self.ledger.sheet()) <= stored
    }

    /// Of charges that are stored.
    pub(super) async fn tell_costs(&self) {
        // While the ledger is lost, leave the costs in the statuses: a repair rebuilds it from them.
        if self.ledger.is_lost() {
            return;
        }

        let clusters = self.cluster.clusters.all();
        let news: News<'_> = {
            let sheet = self.ledger.stored();
            let news = clusters.iter().filter_map(|cluster| {
                let cost = Some(sheet.cost(governance::payer(cluster)))
                    .filter(|&it| it > Credits::ZERO)
                    .map(Written);
                let status = cluster.status.as_ref().filter(|status| status.cost != cost)?;
                Some((&**cluster, VirtualClusterStatus { cost, ..status.clone() }))
            });
            news.collect()
        };
        self.writer.write_all(news).await;
    }
}
