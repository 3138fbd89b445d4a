//! The limits, prices and funds for one cycle, in the planner's terms.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use gleaner_crds::Selector;
use gleaner_ledger::LedgerState;
use gleaner_planner::{Access, Department, Lender, Namespace};
use gleaner_policies::rules::Rights;
use gleaner_units::{Credits, Instant, Tariff};

use crate::{
    host_view::Lending,
    request::{Request, digest, payer, uid},
    snapshot::Snapshot,
};

/// The default value applies inside a standing cluster, where nothing is limited or charged.
#[derive(Default)]
pub struct PolicyInputs {
    rights: HashMap<String, Rights>,
    pub access: Vec<(Namespace, Access)>,
    pub tariffs: BTreeMap<Lender, Tariff>,
    /// The credits charged and the credits held, for each payer that has a budget.
    spent: HashMap<String, (Credits, Credits)>,
    /// When each cluster with a deadline got its hosts, by the cluster's UID.
    granted_at: HashMap<String, Instant>,
    /// When the paid time of each draining host ends, by the UID of the sweep's cluster and the host's name.
    draining: HashMap<String, HashMap<String, Instant>>,
}

impl PolicyInputs {
    /// `requests` are those of the campus.
    pub fn of(snapshot: &Snapshot, requests: &[Request<'_>], ledger: &LedgerState) -> Self {
        let held = ledger.held();
        let access = |(name, rights): (&String, &Rights)| {
            let policy = rights.policy();
            let access = Access {
                limits: rights.limits(),
                weight: policy.map_or(1.0, |policy| policy.spec.weight),
                used: ledger.used(name, snapshot.now),
                funds: funds(name, rights, (ledger, &held), snapshot.now),
                department: policy.map(|policy| Department(digest(&policy.name))),
            };
            (Namespace(digest(name)), access)
        };
        let governed =
            snapshot.rights.iter().filter(|(_, rights)| !matches!(rights, Rights::Unlimited));
        let clusters = requests.iter().map(|request| request.cluster);
        let granted_at =
            clusters.clone().filter(|it| it.spec.demand.deadline.is_some()).filter_map(|cluster| {
                let host_charges = ledger.holds.get(uid(cluster))?.host_charges.values();
                Some((
                    uid(cluster).to_owned(),
                    host_charges.map(|host_charge| host_charge.since).min()?,
                ))
            });
        let spent = clusters.filter(|it| it.spec.demand.budget.is_some()).map(|cluster| {
            let held = ledger.holds.get(uid(cluster)).map(gleaner_ledger::Hold::held);
            (payer(cluster).to_owned(), (ledger.cost(payer(cluster)), held.unwrap_or_default()))
        });
        let draining = ledger.holds.iter().filter_map(|(id, hold)| {
            let hosts = hold.host_charges.iter().filter(|(_, charge)| charge.is_draining);
            let ends: HashMap<_, _> = hosts.map(|(host, it)| (host.clone(), it.until)).collect();
            (!ends.is_empty()).then(|| (id.clone(), ends))
        });
        Self {
            rights: snapshot.rights.clone(),
            access: governed.map(access).collect(),
            tariffs: tariffs(snapshot, requests),
            spent: spent.collect(),
            granted_at: granted_at.collect(),
            draining: draining.collect(),
        }
    }

    pub fn rights(&self, request: Request<'_>) -> &Rights {
        self.rights.get(request.namespace()).unwrap_or(&Rights::Unlimited)
    }

    /// Returns the host selector of the request's AccessPolicy, or None if all hosts are allowed.
    pub fn allowed_hosts(&self, request: Request<'_>) -> Option<&Selector> {
        Some(&self.rights(request).policy()?.spec.host_selector).filter(|it| !it.is_empty())
    }

    pub fn charged(&self, request: Request<'_>) -> Credits {
        self.spent.get(payer(request.cluster)).map(|it| it.0).unwrap_or_default()
    }

    pub fn budget_left(&self, request: Request<'_>) -> Option<Credits> {
        let budget = request.demand.budget?.0;
        let (charged, held) = self.spent.get(payer(request.cluster)).copied().unwrap_or_default();
        Some(budget.saturating_sub(charged + held))
    }

    pub fn granted_at(&self, request: Request<'_>) -> Option<Instant> {
        self.granted_at.get(uid(request.cluster)).copied()
    }

    /// Returns when a sweep's paid time on the host ends, if the host is draining.
    pub fn drains_until(&self, request: Request<'_>, host: &str) -> Option<Instant> {
        self.draining.get(uid(request.cluster))?.get(host).copied()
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

/// Returns the tariff of each priced HostPolicy, given how many of its available desktops are granted.
fn tariffs(snapshot: &Snapshot, requests: &[Request<'_>]) -> BTreeMap<Lender, Tariff> {
    let grants = requests.iter().filter_map(|request| request.grant);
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
