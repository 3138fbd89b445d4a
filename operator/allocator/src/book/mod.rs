//! One planner, kept in line with the cluster: the campus has one, and so has each standing cluster.

mod elastic;
mod explanation;
mod money;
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
use gleaner_crds::{Grant, Prospect, Selector, VirtualCluster, Written, names::EXPIRED};
use gleaner_forecast::{Forecast, History};
use gleaner_planner::{
    self as planner, Absence, HostId, Outlook, Planner, Request, Rules, State, Ticket, Usage,
};
use gleaner_units::{Duration, Instant, Link, Percent};

use self::requests::Known;
use crate::{
    Needs, answer::Answer, asking, desk::Desk, governance::Governance, memory::Memory, standing,
    wish::Wish,
};

/// A job that outlasts its grant gets this much more at a time.
const EXTENSION: Duration = Duration::from_mins(1);
/// How long it has to end by itself if it cannot, and its launchers to find a new
/// operator. Whatever waits for its hosts has the patience for that.
const GRACE: Duration = Duration::from_secs(45);
/// A planner never forgets a selector, so it is made anew this often.
const LIFETIME: Duration = Duration::from_mins(60);

/// A cluster that holds hosts, or else asks for them.
pub type Claim<'a> = (&'a VirtualCluster, Option<&'a Grant>);

#[derive(Clone)]
pub struct Book {
    planner: Planner,
    desks: Vec<Desk>,
    ids: Arc<HashMap<String, HostId>>,
    levels: Vec<LevelLabel>,
    /// The generation of each request that the planner has, the serial of the grant in question, and the hosts that it may use.
    known: HashMap<Ticket, (Option<i64>, u32, Option<Selector>)>,
    rules: Rules,
    governance: Governance,
    made: Instant,
    /// The time of its last plan.
    now: Instant,
    /// When a standing cluster ends.
    pub end: Instant,
    /// That of a job that names none.
    pub max_risk: Percent,
    /// Of the forecast that the planner has.
    edition: u64,
    /// Whether any request has been selected hosts by their ports.
    minds_ports: bool,
}

impl Book {
    pub fn new(
        rules: Rules,
        levels: &[LevelLabel],
        desks: Vec<Desk>,
        memory: Memory,
        now: Instant,
    ) -> Self {
        let ids: HashMap<_, _> = desks
            .iter()
            .enumerate()
            .map(|(id, desk)| (desk.name().to_owned(), HostId(id)))
            .collect();
        let mut planner =
            Planner::new(rules, desks.iter().map(|desk| (*desk.offer).clone()).collect(), now);
        planner.resume(memory.plan(|name| ids.get(name).copied()));
        Self {
            planner,
            desks,
            ids: Arc::new(ids),
            levels: levels.to_vec(),
            known: HashMap::default(),
            rules,
            governance: Governance::default(),
            made: now,
            now,
            end: Instant::NEVER,
            max_risk: Percent::ALL,
            edition: 0,
            minds_ports: false,
        }
    }

    /// Goes on with the same planner for as long as the desktops offer the same.
    pub fn renew(mut self, rules: Rules, desks: Vec<Desk>, now: Instant) -> Self {
        let is_the_same = desks.len() == self.desks.len()
            && desks.iter().zip(&self.desks).all(|(new, old)| {
                new.offers_the_same(old) && (!self.minds_ports || new.port == old.port)
            });
        if is_the_same && rules == self.rules && now < self.made + LIFETIME {
            self.desks = desks;
            return self;
        }
        Self::new(rules, &self.levels, desks, self.memory(), now)
    }

    pub fn memory(&self) -> Memory {
        Memory::of(self.planner.remember(), |host| self.desks[host.0].name())
    }

    /// Brings the planner's forecast up to date.
    pub fn brief(&mut self, history: &History) {
        self.planner.trust_forecast(history.is_ripe());
        for Forecast { hazard, scales } in history.news(&mut self.edition) {
            let own =
                scales.into_iter().filter_map(|(name, scale)| Some((*self.ids.get(name)?, scale)));
            self.planner.set_hazard(&hazard, own);
        }
    }

    pub fn govern(&mut self, mut governance: Governance) {
        for (namespace, access) in governance.access.drain(..) {
            self.planner.set_access(namespace, access);
        }
        self.planner.set_tariffs(&governance.tariffs);
        self.governance = governance;
    }

    /// Tells the planner what has changed, and has it plan. `claims` are all that there are.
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
        for (host, desk) in self.desks.iter().enumerate() {
            self.planner.set_absence(HostId(host), absence(desk.name()));
        }
        let (mut before, mut worked_out) = (std::mem::take(&mut self.known), Known::default());
        for &(cluster, grant) in claims {
            let serial = grant.map_or(standing::next_serial(cluster), |grant| grant.serial);
            let version =
                (cluster.metadata.generation, serial, self.allowed_hosts(cluster).cloned());
            let ticket = asking::ticket(cluster);
            let is_known = before.remove(&ticket).as_ref() == Some(&version);
            self.known.insert(ticket, version);
            let is_usable = |host: &str| match self.governance.drains_until(cluster, host) {
                Some(until) => now < until && is_occupied(cluster, host),
                None => absence(host).is_none() || is_occupied(cluster, host),
            };
            let held = grant.and_then(|grant| self.still_held(cluster, grant, is_usable, now));
            // A priced grant that was not written has lost its hold, and is made anew.
            let may_differ = cluster.appetite().is_some()
                || (grant.is_none()
                    && cluster.spec.start_at.is_none()
                    && !self.governance.tariffs.is_empty());
            if is_known && (!may_differ || self.planner.grant_of(ticket) == held.as_ref()) {
                if let Some(left) = self.governance.budget_left(cluster) {
                    self.planner.set_budget(ticket, left);
                }
                continue;
            }
            self.minds_ports |= Wish::of(&cluster.spec.demand).port() != Link::default();
            // A grant stands even if the chart has since dropped the level that it names.
            let request = asking::request(cluster, &self.levels);
            let request = request
                .unwrap_or_else(|_| Request::new(cluster.spec.demand.most_hosts(), EXTENSION));
            let request = self.complete(cluster, request, || usage(cluster), &mut worked_out);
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

    /// The answer to a cluster that the planner has given hosts. `awake_since` is when the allocator began.
    pub fn grant(
        &mut self,
        (cluster, held): Claim<'_>,
        awake_since: Instant,
        now: Instant,
    ) -> Option<Answer> {
        let ticket = asking::ticket(cluster);
        // A grant keeps the risk at which it was made.
        let mut prospect = match held.and(cluster.status.as_ref()) {
            Some(status) => status.prospect.clone(),
            None => self.prospect_at(cluster, self.planner.risk(ticket)),
        };
        if self.planner.grant_of(ticket).is_some() {
            self.tell(cluster, self.shortfall_on(cluster), &mut prospect);
        }
        if let Some(held) =
            held.filter(|_| cluster.spec.job.is_some() && cluster.appetite().is_none())
        {
            let end = instant(&held.ends_at);
            let was_expired =
                cluster.status.as_ref().is_some_and(|status| status.summary.reason == EXPIRED);
            // One with checkpoints gets it early, or it would take one before each of its ends.
            let early = asking::stint(cluster)
                .filter(|&stint| end <= now + stint)
                .map(|stint| end.max(now) + stint);
            let mut ends = early.into_iter().chain((end <= now).then(|| now + EXTENSION));
            let extended = ends.find(|&until| !was_expired && self.planner.extend(ticket, until));
            if was_expired || (extended.is_none() && end.max(awake_since) + GRACE <= now) {
                let message = "Its grant is used up, and its hosts close, are promised to other work, or are past its limits.";
                return Some(Answer::Expired(held.clone(), message));
            }
            let ends_at = extended.map_or_else(|| held.ends_at.clone(), time);
            return Some(Answer::Granted {
                grant: Grant { ends_at, ..held.clone() },
                lacking: 0,
                prospect,
            });
        }

        let Some(planner::Grant { hosts, until }) = self.planner.grant_of(ticket) else {
            // A sweep has given up its last host.
            return held.map(|_| Answer::Released);
        };
        let is_usable = |&&host: &&HostId| !self.planner.is_lost(host);
        let fewest =
            if cluster.spec.job.is_none() { cluster.spec.demand.fewest_hosts() } else { 0 };
        let host_names = hosts.iter().map(|host| self.desks[host.0].name().to_owned()).collect();
        let grant = Grant::new(standing::next_serial(cluster), host_names, time(*until));
        Some(Answer::Granted {
            grant,
            prospect,
            lacking: fewest.saturating_sub(hosts.iter().filter(is_usable).count()),
        })
    }

    /// After a plan.
    pub fn needs(&mut self) -> Needs {
        let (wanted, desks) = (self.planner.calls(), &self.desks);
        let spare = if desks.iter().any(Desk::may_be_put_to_sleep) {
            self.planner.spare()
        } else {
            Vec::new()
        };
        let names = |hosts: Vec<HostId>| {
            hosts.into_iter().map(|host| desks[host.0].name().to_owned()).collect()
        };
        Needs { wanted: names(wanted), spare: names(spare) }
    }

    /// The answer to each of these clusters, if it has no hosts.
    pub fn prospects<'a>(
        &mut self,
        clusters: impl Iterator<Item = &'a VirtualCluster>,
    ) -> Vec<Option<Answer>> {
        let mut outlook = self.planner.outlook();
        let answer = |cluster| {
            let ticket = asking::ticket(cluster);
            Some(match (outlook.remove(&ticket)?, self.planner.state(ticket)?) {
                (Outlook::Refused(refusal), &State::Declined { earliest }) => {
                    self.declined(cluster, refusal, earliest)
                }
                (Outlook::Refused(refusal), _) => self.refused(cluster, refusal),
                (Outlook::Planned(wait), _) => self.planned(cluster, wait),
            })
        };
        clusters.map(answer).collect()
    }

    /// When time alone calls for another plan.
    pub fn next_review(&self, claims: &[Claim<'_>], now: Instant) -> Option<Instant> {
        let rigid = claims.iter().filter(|(cluster, _)| cluster.appetite().is_none());
        let ends = rigid.filter_map(|(cluster, grant)| {
            let left = instant(&(*grant)?.ends_at).since(now);
            let until_notice = asking::stint(cluster)
                .filter(|&stint| stint < left)
                .map(|stint| left.saturating_sub(stint));
            Some(now + until_notice.unwrap_or(left).max(Instant::TICK))
        });
        ends.chain(self.planner.next_review()).min()
    }

    /// A standing cluster has its lost hosts replaced, and so by default does not wait for safe ones.
    fn max_risk_of(&self, VirtualCluster { spec, .. }: &VirtualCluster) -> Percent {
        let default = if spec.job.is_some() { self.max_risk } else { Percent::ALL };
        spec.demand.max_risk.map_or(default, |own| own.0)
    }

    fn prospect_at(&self, cluster: &VirtualCluster, risk: Option<Percent>) -> Prospect {
        Prospect::of_risk(
            Some(Written(self.max_risk_of(cluster))),
            risk.map(|risk| Written(risk.rounded())),
        )
    }

    fn known_hosts(&self, Grant { host_names, ends_at, .. }: &Grant) -> planner::Grant {
        let hosts = host_names.iter().filter_map(|name| self.ids.get(name)).copied().collect();
        planner::Grant { hosts, until: instant(ends_at) }
    }
}
