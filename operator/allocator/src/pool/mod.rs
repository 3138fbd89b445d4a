//! A pool is a set of desktops with its own planner. The whole campus is one pool, and each standing cluster is another.

mod costs;
mod elastic;
mod explanation;
mod network;
mod requests;
#[cfg(test)]
mod tests;
mod wording;

use std::sync::Arc;

use foldhash::HashMap;
use gleaner_common::{
    clock::{instant, time},
    settings::LevelLabel,
};
use gleaner_crds::{Grant, Selector, StartEstimate, VirtualCluster, Written, names::EXPIRED};
use gleaner_forecast::{Forecast, History};
use gleaner_planner::{
    self as planner, Absence, HostId, Outlook, Planner, Request, Rules, State, Ticket, Usage,
};
use gleaner_units::{Duration, Instant, Link, Percent};

use self::requests::RequestCache;
use crate::{
    PowerNeeds, decision::Decision, host_filter::HostFilter, host_view::HostView,
    policy_inputs::PolicyInputs, request, request_state, saved_plan::SavedPlan,
};

/// A job that outlasts its grant is extended by this much at a time.
const EXTENSION: Duration = Duration::from_mins(1);
/// If a grant cannot be extended, the job has this long to end by itself.
/// After a restart, launchers have this long to find the new operator. The planner waits at least this long for late hosts.
const GRACE: Duration = Duration::from_secs(45);
/// A planner never forgets a selector, so it is rebuilt this often.
const LIFETIME: Duration = Duration::from_mins(60);

/// A cluster with its grant, or with None if it is waiting for hosts.
pub type Claim<'a> = (&'a VirtualCluster, Option<&'a Grant>);

#[derive(Clone)]
pub struct Pool {
    planner: Planner,
    desktops: Vec<HostView>,
    ids: Arc<HashMap<String, HostId>>,
    levels: Vec<LevelLabel>,
    /// For each request in the planner: its generation, the serial of its current or next grant, and its policy's host selector.
    known: HashMap<Ticket, (Option<i64>, u32, Option<Selector>)>,
    rules: Rules,
    policy_inputs: PolicyInputs,
    created_at: Instant,
    /// The time of the last plan.
    now: Instant,
    /// When the pool ends. Only a standing cluster's pool has an end.
    pub end: Instant,
    /// The `maxRisk` for jobs that set none.
    pub max_risk: Percent,
    /// The edition of the forecast that the planner has.
    edition: u64,
    /// Whether any request has filtered hosts by their ports' latency or bandwidth.
    filters_by_port: bool,
}

impl Pool {
    pub fn new(
        rules: Rules,
        levels: &[LevelLabel],
        desktops: Vec<HostView>,
        saved_plan: SavedPlan,
        now: Instant,
    ) -> Self {
        let ids: HashMap<_, _> = desktops
            .iter()
            .enumerate()
            .map(|(id, desktop)| (desktop.name().to_owned(), HostId(id)))
            .collect();
        let mut planner = Planner::new(
            rules,
            desktops.iter().map(|desktop| (*desktop.offer).clone()).collect(),
            now,
        );
        planner.resume(saved_plan.plan(|name| ids.get(name).copied()));
        Self {
            planner,
            desktops,
            ids: Arc::new(ids),
            levels: levels.to_vec(),
            known: HashMap::default(),
            rules,
            policy_inputs: PolicyInputs::default(),
            created_at: now,
            now,
            end: Instant::NEVER,
            max_risk: Percent::ALL,
            edition: 0,
            filters_by_port: false,
        }
    }

    /// Takes the current desktops. The planner is rebuilt if their offers or the rules have changed, or after `LIFETIME`.
    pub fn renew(mut self, rules: Rules, desktops: Vec<HostView>, now: Instant) -> Self {
        let is_the_same = desktops.len() == self.desktops.len()
            && desktops.iter().zip(&self.desktops).all(|(new, old)| {
                new.offers_the_same(old) && (!self.filters_by_port || new.port == old.port)
            });
        if is_the_same && rules == self.rules && now < self.created_at + LIFETIME {
            self.desktops = desktops;
            return self;
        }
        Self::new(rules, &self.levels, desktops, self.saved_plan(), now)
    }

    pub fn saved_plan(&self) -> SavedPlan {
        SavedPlan::of(self.planner.save(), |host| self.desktops[host.0].name())
    }

    /// Brings the planner's forecast up to date.
    pub fn update_forecast(&mut self, history: &History) {
        self.planner.trust_forecast(history.has_enough_data());
        for Forecast { hazard, scales } in history.changed_forecasts(&mut self.edition) {
            let own =
                scales.into_iter().filter_map(|(name, scale)| Some((*self.ids.get(name)?, scale)));
            self.planner.set_hazard(&hazard, own);
        }
    }

    pub fn apply_policies(&mut self, mut policy_inputs: PolicyInputs) {
        for (namespace, access) in policy_inputs.access.drain(..) {
            self.planner.set_access(namespace, access);
        }
        self.planner.set_tariffs(&policy_inputs.tariffs);
        self.policy_inputs = policy_inputs;
    }

    /// Tells the planner what has changed, and runs it. `claims` must list all of the pool's clusters.
    pub fn plan(
        &mut self,
        absence: impl Fn(&str) -> Option<Absence>,
        usage: impl Fn(&VirtualCluster) -> Usage,
        is_occupied: impl Fn(&VirtualCluster, &str) -> bool,
        claims: &[Claim<'_>],
        now: Instant,
    ) {
        self.now = now;
        self.planner.advance(now);
        self.planner.set_end(self.end);
        for (host, desktop) in self.desktops.iter().enumerate() {
            self.planner.set_absence(HostId(host), absence(desktop.name()));
        }
        let (mut before, mut request_cache) =
            (std::mem::take(&mut self.known), RequestCache::default());
        for &(cluster, grant) in claims {
            let serial = grant.map_or(request_state::next_serial(cluster), |grant| grant.serial);
            let version =
                (cluster.metadata.generation, serial, self.allowed_hosts(cluster).cloned());
            let ticket = request::ticket(cluster);
            let is_known = before.remove(&ticket).as_ref() == Some(&version);
            self.known.insert(ticket, version);
            let is_usable = |host: &str| match self.policy_inputs.drains_until(cluster, host) {
                Some(until) => now < until && is_occupied(cluster, host),
                None => absence(host).is_none() || is_occupied(cluster, host),
            };
            let held = grant.and_then(|grant| self.still_held(cluster, grant, is_usable, now));
            // A priced grant that was never written has lost its hold, so the request is submitted again.
            let may_differ = cluster.elastic().is_some()
                || (grant.is_none()
                    && cluster.spec.start_at.is_none()
                    && !self.policy_inputs.tariffs.is_empty());
            if is_known && (!may_differ || self.planner.grant_of(ticket) == held.as_ref()) {
                if let Some(left) = self.policy_inputs.budget_left(cluster) {
                    self.planner.set_budget(ticket, left);
                }
                continue;
            }
            self.filters_by_port |= HostFilter::of(&cluster.spec.demand).port() != Link::default();
            // A grant stays valid even if its topology level has since been removed from the chart.
            let request = request::request(cluster, &self.levels);
            let request = request
                .unwrap_or_else(|_| Request::new(cluster.spec.demand.most_hosts(), EXTENSION));
            let request = self.complete(cluster, request, || usage(cluster), &mut request_cache);
            match held {
                Some(grant) => self.planner.hold(ticket, request, &grant),
                None => self.planner.submit(ticket, request),
            }
        }
        for ticket in before.into_keys() {
            self.planner.remove(ticket);
        }
        self.planner.plan();
    }

    /// Returns the decision for a cluster that holds hosts or has just been given some.
    /// `started_at` is when the allocator started.
    pub fn grant(
        &mut self,
        (cluster, held): Claim<'_>,
        started_at: Instant,
        now: Instant,
    ) -> Option<Decision> {
        let ticket = request::ticket(cluster);
        // A grant keeps the risk at which it was made.
        let mut prospect = match held.and(cluster.status.as_ref()) {
            Some(status) => status.prospect.clone(),
            None => self.prospect_at(cluster, self.planner.risk(ticket)),
        };
        if self.planner.grant_of(ticket).is_some() {
            self.report_shortfall(cluster, self.shortfall_on(cluster), &mut prospect);
        }
        if let Some(held) =
            held.filter(|_| cluster.spec.job.is_some() && cluster.elastic().is_none())
        {
            let end = instant(&held.ends_at);
            let was_expired =
                cluster.status.as_ref().is_some_and(|status| status.summary.reason == EXPIRED);
            // A job with checkpoints is extended early. Otherwise it would take a checkpoint before the end of every extension.
            let early = request::shortest_useful_grant(cluster)
                .filter(|&shortest| end <= now + shortest)
                .map(|shortest| end.max(now) + shortest);
            let mut ends = early.into_iter().chain((end <= now).then(|| now + EXTENSION));
            let extended = ends.find(|&until| !was_expired && self.planner.extend(ticket, until));
            if was_expired || (extended.is_none() && end.max(started_at) + GRACE <= now) {
                let message = "Its grant is used up, and its hosts close, are promised to other work, or are past its limits.";
                return Some(Decision::Expired(held.clone(), message));
            }
            let ends_at = extended.map_or_else(|| held.ends_at.clone(), time);
            return Some(Decision::Granted {
                grant: Grant { ends_at, ..held.clone() },
                lacking: 0,
                prospect,
            });
        }

        let Some(planner::Grant { hosts, until }) = self.planner.grant_of(ticket) else {
            // A sweep has given up its last host.
            return held.map(|_| Decision::Released);
        };
        let is_usable = |&&host: &&HostId| !self.planner.is_lost(host);
        let fewest =
            if cluster.spec.job.is_none() { cluster.spec.demand.fewest_hosts() } else { 0 };
        let host_names = hosts.iter().map(|host| self.desktops[host.0].name().to_owned()).collect();
        let grant = Grant::new(request_state::next_serial(cluster), host_names, time(*until));
        Some(Decision::Granted {
            grant,
            prospect,
            lacking: fewest.saturating_sub(hosts.iter().filter(is_usable).count()),
        })
    }

    /// Returns the desktops to wake and the desktops that may sleep. Call it after `plan`.
    pub fn needs(&mut self) -> PowerNeeds {
        let (wanted, desktops) = (self.planner.hosts_to_wake(), &self.desktops);
        let spare = if desktops.iter().any(HostView::may_be_put_to_sleep) {
            self.planner.spare()
        } else {
            Vec::new()
        };
        let names = |hosts: Vec<HostId>| {
            hosts.into_iter().map(|host| desktops[host.0].name().to_owned()).collect()
        };
        PowerNeeds { wanted: names(wanted), spare: names(spare) }
    }

    /// Returns a decision for each of the clusters that is waiting, and None for the others.
    pub fn prospects<'a>(
        &mut self,
        clusters: impl Iterator<Item = &'a VirtualCluster>,
    ) -> Vec<Option<Decision>> {
        let mut outlook = self.planner.outlook();
        let decision = |cluster| {
            let ticket = request::ticket(cluster);
            Some(match (outlook.remove(&ticket)?, self.planner.state(ticket)?) {
                (Outlook::Refused(refusal), &State::Declined { earliest }) => {
                    self.declined(cluster, refusal, earliest)
                }
                (Outlook::Refused(refusal), _) => self.refused(cluster, refusal),
                (Outlook::Planned(wait), _) => self.planned(cluster, wait),
            })
        };
        clusters.map(decision).collect()
    }

    /// Returns when the pool must be planned again, even if no object changes.
    pub fn next_review(&self, claims: &[Claim<'_>], now: Instant) -> Option<Instant> {
        let rigid = claims.iter().filter(|(cluster, _)| cluster.elastic().is_none());
        let ends = rigid.filter_map(|(cluster, grant)| {
            let left = instant(&(*grant)?.ends_at).since(now);
            let until_notice = request::shortest_useful_grant(cluster)
                .filter(|&shortest| shortest < left)
                .map(|shortest| left.saturating_sub(shortest));
            Some(now + until_notice.unwrap_or(left).max(Instant::TICK))
        });
        ends.chain(self.planner.next_review()).min()
    }

    /// A standing cluster's lost hosts are replaced, so by default it accepts any risk.
    fn max_risk_of(&self, VirtualCluster { spec, .. }: &VirtualCluster) -> Percent {
        let default = if spec.job.is_some() { self.max_risk } else { Percent::ALL };
        spec.demand.max_risk.map_or(default, |own| own.0)
    }

    fn prospect_at(&self, cluster: &VirtualCluster, risk: Option<Percent>) -> StartEstimate {
        StartEstimate::of_risk(
            Some(Written(self.max_risk_of(cluster))),
            risk.map(|risk| Written(risk.rounded())),
        )
    }

    fn known_hosts(&self, Grant { host_names, ends_at, .. }: &Grant) -> planner::Grant {
        let hosts = host_names.iter().filter_map(|name| self.ids.get(name)).copied().collect();
        planner::Grant { hosts, until: instant(ends_at) }
    }
}
