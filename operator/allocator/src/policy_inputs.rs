//! The limits, prices and funds for one cycle, in the planner's terms.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use gleaner_crds::VirtualCluster;
use gleaner_ledger::LedgerState;
use gleaner_planner::{Access, Department, Lender, Namespace};
use gleaner_policies::rules::Rights;
use gleaner_units::{Credits, Instant, Tariff};
use kube::ResourceExt;

use crate::{host_view::Lending, request::digest, snapshot::Snapshot};

/// The default value applies inside a standing cluster, where nothing is limited or charged.
#[derive(Clone, Default)]
pub struct PolicyInputs {
    rights: HashMap<String, Rights>,
    pub access: Vec<(Namespace, Access)>,
    pub tariffs: BTreeMap<Lender, Tariff>,
    /// The credits charged and the credits held, for each payer that has a budget.
    spent: HashMap<String, (Credits, Credits)>,
    /// When each cluster with a deadline got its hosts, by the cluster's UID.
    granted_at: HashMap<String, Instant>,
    /// When the paid time of each draining host ends, by the UID of the sweep's cluster and the host's name.
    draining: HashMap<(String, String), Instant>,
}

impl PolicyInputs {
    pub fn of(snapshot: &Snapshot<'_>, ledger: &LedgerState) -> Self {
        let held = ledger.held();
        let access = |(name, rights): (&String, &Rights)| {
            let policy = rights.policy();
            let access = Access {
                limits: rights.limits(),
                weight: policy.map_or(1.0, |policy| policy.spec.weight),
                used: ledger.used(name, snapshot.now),
                funds: funds(name, rights, (ledger, &held), snapshot.now),
                department: policy.map(|policy| Department(digest(Some(&policy.name)))),
            };
            (Namespace(digest(Some(name))), access)
        };
        let governed =
            snapshot.rights.iter().filter(|(_, rights)| !matches!(rights, Rights::Unlimited));
        let clusters = snapshot.campus().iter().map(|&(cluster, _)| cluster);
        let granted_at =
            clusters.clone().filter(|it| it.spec.demand.deadline.is_some()).filter_map(|cluster| {
                let stays = ledger.holds.get(uid(cluster))?.stays.values();
                Some((uid(cluster).to_owned(), stays.map(|host_charge| host_charge.since).min()?))
            });
        let spent = clusters.filter(|it| it.spec.demand.budget.is_some()).map(|cluster| {
            let held = ledger.holds.get(uid(cluster)).map(gleaner_ledger::Hold::held);
            (payer(cluster).to_owned(), (ledger.cost(payer(cluster)), held.unwrap_or_default()))
        });
        let draining = ledger.holds.iter().flat_map(|(id, hold)| {
            let stays = hold.stays.iter().filter(|(_, host_charge)| host_charge.is_draining);
            stays.map(|(host, host_charge)| ((id.clone(), host.clone()), host_charge.until))
        });
        Self {
            rights: snapshot.rights.clone(),
            access: governed.map(access).collect(),
            tariffs: tariffs(snapshot),
            spent: spent.collect(),
            granted_at: granted_at.collect(),
            draining: draining.collect(),
        }
    }

    pub fn rights(&self, cluster: &VirtualCluster) -> &Rights {
        let namespace = cluster.metadata.namespace.as_deref().unwrap_or_default();
        self.rights.get(namespace).unwrap_or(&Rights::Unlimited)
    }

    pub fn charged(&self, cluster: &VirtualCluster) -> Credits {
        self.spent.get(payer(cluster)).map(|it| it.0).unwrap_or_default()
    }

    pub fn budget_left(&self, cluster: &VirtualCluster) -> Option<Credits> {
        let (charged, held) = self.spent.get(payer(cluster)).copied().unwrap_or_default();
        Some(cluster.spec.demand.budget?.0.saturating_sub(charged + held))
    }

    pub fn granted_at(&self, cluster: &VirtualCluster) -> Option<Instant> {
        self.granted_at.get(uid(cluster)).copied()
    }

    /// Returns when a sweep's paid time on the host ends, if the host is draining.
    pub fn drains_until(&self, cluster: &VirtualCluster, host: &str) -> Option<Instant> {
        let key =
            (!self.draining.is_empty()).then(|| (uid(cluster).to_owned(), host.to_owned()))?;
        self.draining.get(&key).copied()
    }
}

/// Returns the namespace's allowance minus its charges and holds, or None if it has no allowance.
pub fn funds(
    namespace: &str,
    rights: &Rights,
    (ledger, held): (&LedgerState, &HashMap<&str, Credits>),
    now: Instant,
) -> Option<Credits> {
    let (allowance, held) = (rights.allowance()?, held.get(namespace).copied().unwrap_or_default());
    Some(allowance.saturating_sub(ledger.charged(namespace, rights.period(now).from) + held))
}

pub fn uid(cluster: &VirtualCluster) -> &str {
    cluster.metadata.uid.as_deref().unwrap_or_default()
}

/// Returns the UID under which costs are recorded. A job's cluster uses the job's UID, because the budget outlasts the cluster.
pub fn payer(cluster: &VirtualCluster) -> &str {
    let job = cluster.spec.job.as_ref().and(cluster.owner_references().first());
    job.map_or(uid(cluster), |job| &job.uid)
}

/// Returns the tariff of each priced HostPolicy, given how many of its available desktops are granted.
fn tariffs(snapshot: &Snapshot<'_>) -> BTreeMap<Lender, Tariff> {
    let grants = snapshot.campus().iter().filter_map(|(_, grant)| *grant);
    let granted: HashSet<_> =
        grants.flat_map(|grant| &grant.host_names).map(String::as_str).collect();
    let mut demand = HashMap::<_, (u32, u32)>::default();
    for desktop in &snapshot.desktops {
        let Some(key) = desktop.offer.lender.zip(desktop.policy()) else { continue };
        let (taken, lent) = demand.entry(key).or_default();
        if desktop.lending == Lending::Ready && desktop.offer.is_open_at(snapshot.now) {
            (*taken, *lent) = (*taken + u32::from(granted.contains(desktop.name())), *lent + 1);
        }
    }
    let tariff =
        |((lender, policy), demand)| Some((lender, snapshot.policy_rules.tariff(policy, demand)?));
    demand.into_iter().filter_map(tariff).collect()
}
