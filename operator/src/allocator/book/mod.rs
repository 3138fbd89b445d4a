//! One planner, kept in line with the cluster: the campus has one, and so has each standing cluster.

mod elastic;
mod explanation;
#[cfg(test)]
mod tests;
mod wording;

use std::collections::{BTreeMap, HashMap};

use gleaner_crds::{Grant, Prospect, VirtualCluster, Written, names::EXPIRED};
use gleaner_forecast::{Forecast, History};
use gleaner_planner::{
    self as planner, Absence, HostId, HostSet, Outlook, Planner, Request, Rules, State, Ticket,
    Usage,
};
use gleaner_units::{Duration, Instant, Percent};

use super::{answer::Answer, desk::Desk, memory::Memory, standing, wish::Wish};
use crate::{
    clock::{instant, time},
    settings::LevelLabel,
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

pub struct Book {
    planner: Planner,
    desks: Vec<Desk>,
    ids: HashMap<String, HostId>,
    levels: Vec<LevelLabel>,
    /// The generation of each request that the planner has, and the serial of the grant in question.
    known: HashMap<Ticket, (Option<i64>, u32)>,
    made: Instant,
    /// When a standing cluster ends.
    pub end: Instant,
    /// That of a job that names none.
    pub max_risk: Percent,
    /// Of the forecast that the planner has.
    edition: u64,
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
            Planner::new(rules, desks.iter().map(|desk| desk.offer.clone()).collect(), now);
        planner.resume(memory.plan(|name| ids.get(name).copied()));
        Self {
            planner,
            desks,
            ids,
            levels: levels.to_vec(),
            known: HashMap::new(),
            made: now,
            end: Instant::NEVER,
            max_risk: Percent::ALL,
            edition: 0,
        }
    }

    /// Goes on with the same planner for as long as the desktops offer the same.
    pub fn renew(mut self, rules: Rules, desks: Vec<Desk>, now: Instant) -> Self {
        let is_the_same = desks.len() == self.desks.len()
            && desks.iter().zip(&self.desks).all(|(new, old)| new.offers_the_same(old));
        if is_the_same && now < self.made + LIFETIME {
            self.desks = desks;
            return self;
        }
        Self::new(rules, &self.levels, desks, self.memory(), now)
    }

    pub fn knows(&self, cluster: &VirtualCluster) -> bool {
        self.known.contains_key(&standing::ticket(cluster))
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

    /// Tells the planner what has changed, and has it plan. `claims` are all that there are.
    pub fn plan(
        &mut self,
        absence: impl Fn(&str) -> Option<Absence>,
        usage: impl Fn(&VirtualCluster) -> Usage,
        is_occupied: impl Fn(&VirtualCluster, &str) -> bool,
        claims: &[Claim<'_>],
        now: Instant,
    ) {
        self.planner.advance(now);
        self.planner.set_end(self.end);
        for (host, desk) in self.desks.iter().enumerate() {
            self.planner.set_absence(HostId(host), absence(desk.name()));
        }
        let mut before = std::mem::take(&mut self.known);
        let (mut selections, mut holders) = (BTreeMap::new(), BTreeMap::new());
        for &(cluster, grant) in claims {
            let serial = grant.map_or(standing::next_serial(cluster), |grant| grant.serial);
            let (ticket, version) =
                (standing::ticket(cluster), (cluster.metadata.generation, serial));
            self.known.insert(ticket, version);
            let is_usable = |host: &str| absence(host).is_none() || is_occupied(cluster, host);
            let held = grant.and_then(|grant| self.still_held(cluster, grant, is_usable, now));
            let is_in_step =
                cluster.appetite().is_none() || self.planner.grant_of(ticket) == held.as_ref();
            if before.remove(&ticket) == Some(version) && is_in_step {
                continue;
            }
            // A grant stands even if the chart has since dropped the level that it names.
            let request = standing::request(cluster, &self.levels);
            let request = request
                .unwrap_or_else(|_| Request::new(cluster.spec.demand.most_hosts(), EXTENSION));
            let wish = Wish::of(&cluster.spec.demand.placement);
            let selection = selections.entry(wish).or_insert_with(|| self.selection(wish)).clone();
            let selection = self.without_shunned(cluster, selection);
            let job = cluster.spec.job.as_ref();
            let preferred = job.and_then(|job| job.image.as_ref()).and_then(|image| {
                holders.entry(image).or_insert_with(|| self.holders_of(image)).clone()
            });
            let is_partial = cluster.appetite().is_some() || request.duration < request.longest;
            let share = standing::at_stake(cluster).filter(|_| is_partial);
            let share =
                share.map(|time| Percent::ratio(time.as_secs(), request.duration.as_secs()));
            let request = Request {
                selection,
                preferred,
                max_risk: self.max_risk_of(cluster),
                usage: share
                    .map_or_else(|| usage(cluster), |share| Usage::default().map(|_| share)),
                ..request
            };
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
        let ticket = standing::ticket(cluster);
        // A grant keeps the risk at which it was made.
        let prospect = match held.and(cluster.status.as_ref()) {
            Some(status) => status.prospect.clone(),
            None => self.prospect_at(cluster, self.planner.risk(ticket)),
        };
        if let Some(held) =
            held.filter(|_| cluster.spec.job.is_some() && cluster.appetite().is_none())
        {
            let end = instant(&held.ends_at);
            let was_expired =
                cluster.status.as_ref().is_some_and(|status| status.summary.reason == EXPIRED);
            // One with checkpoints gets it early, or it would take one before each of its ends.
            let early = standing::stint(cluster)
                .filter(|&stint| end <= now + stint)
                .map(|stint| end.max(now) + stint);
            let mut ends = early.into_iter().chain((end <= now).then(|| now + EXTENSION));
            let extended = ends.find(|&until| !was_expired && self.planner.extend(ticket, until));
            if was_expired || (extended.is_none() && end.max(awake_since) + GRACE <= now) {
                return Some(Answer::Expired(held.clone()));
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
        let grant =
            Grant { serial: standing::next_serial(cluster), host_names, ends_at: time(*until) };
        Some(Answer::Granted {
            grant,
            prospect,
            lacking: fewest.saturating_sub(hosts.iter().filter(is_usable).count()),
        })
    }

    /// The answers to the clusters that have no hosts.
    pub fn prospects<'a>(&mut self, claims: &[Claim<'a>]) -> Vec<(&'a VirtualCluster, Answer)> {
        let mut outlook = self.planner.outlook();
        let answer = |&(cluster, _): &Claim<'a>| {
            let ticket = standing::ticket(cluster);
            let answer = match (outlook.remove(&ticket)?, self.planner.state(ticket)?) {
                (Outlook::Refused(refusal), &State::Declined { earliest }) => {
                    self.declined(cluster, refusal, earliest)
                }
                (Outlook::Refused(refusal), _) => self.refused(cluster, refusal),
                (Outlook::Planned(wait), _) => self.planned(cluster, wait),
            };
            Some((cluster, answer))
        };
        claims.iter().filter_map(answer).collect()
    }

    /// When time alone calls for another plan.
    pub fn next_review(&self, claims: &[Claim<'_>], now: Instant) -> Option<Instant> {
        let rigid = claims.iter().filter(|(cluster, _)| cluster.appetite().is_none());
        let ends = rigid.filter_map(|(cluster, grant)| {
            let left = instant(&(*grant)?.ends_at).since(now);
            let until_notice = standing::stint(cluster)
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

    fn selection(&self, wish: Wish<'_>) -> Option<HostSet> {
        let admitted = (0..self.desks.len())
            .filter(|&id| wish.admits(&self.desks[id].node, self.desks[id].card()));
        (!wish.admits_all()).then(|| admitted.map(HostId).collect())
    }

    /// The hosts whose kubelets list an image, if that tells any from the others.
    fn holders_of(&self, image: &str) -> Option<HostSet> {
        let name = crate::image::full_name(image);
        let holds = |desk: &Desk| {
            let images = desk.node.status.iter().flat_map(|status| status.images.iter().flatten());
            images.flat_map(|image| image.names.iter().flatten()).any(|known| *known == name)
        };
        let holders: Vec<_> = (0..self.desks.len()).filter(|&id| holds(&self.desks[id])).collect();
        (1..self.desks.len())
            .contains(&holders.len())
            .then(|| holders.into_iter().map(HostId).collect())
    }

    fn known_hosts(&self, Grant { host_names, ends_at, .. }: &Grant) -> planner::Grant {
        let hosts = host_names.iter().filter_map(|name| self.ids.get(name)).copied().collect();
        planner::Grant { hosts, until: instant(ends_at) }
    }
}
