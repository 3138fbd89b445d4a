//! When each waiting request will start, and what it waits for.

use std::collections::BTreeMap;

use gleaner_units::{Bandwidth, Credits, Duration, Instant, Percent, Resources};

use super::{Planner, State, Work};
use crate::{
    Level, Namespace, Refusal, Shortfall, Ticket,
    capacity::Capacity,
    classes::{ClassId, total},
    risk::RiskMeter,
    scope::ScopeId,
    timeline::Booking,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outlook {
    Planned(Wait),
    Refused(Refusal),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Wait {
    pub start: Instant,
    /// If false, `start` is an estimate: the start that the request would be promised if all older requests had promises.
    pub is_promised: bool,
    /// How many hosts the request is planned on.
    pub hosts: usize,
    /// The domain in which the request is planned, if it must stay within one.
    pub domain: Option<(Level, String)>,
    /// How many suitable hosts in the planned group are open and vacant now.
    pub idle: usize,
    /// The chance of interruption for that start, if there is a trusted forecast.
    pub risk: Option<Percent>,
    /// The chance of interruption on the safest hosts that are idle now. It is set only if enough are idle and that chance is too
    /// high.
    pub risk_now: Option<Percent>,
    /// The most that the request would cost.
    pub cost: Credits,
    pub shortfall: Shortfall,
    pub blocker: Option<Blocker>,
    /// How many suitable hosts in the planned group are asleep or waking. It is zero if none is asleep.
    pub asleep: usize,
}

/// What keeps a request from starting now, other than a lack of hosts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blocker {
    /// The namespace's limits.
    Limits,
    /// Enough hosts are free, but the uplinks between them lack the bandwidth for the bisection.
    Uplinks,
    /// Enough hosts are free, but the request waits for cheaper ones.
    Price,
}

/// Everything that a refusal depends on.
type RefusalKey = (ScopeId, usize, Resources, Option<Bandwidth>, Option<Terms>);
type Terms = (Namespace, (Duration, Duration, Duration), Option<Instant>, Option<Credits>);

impl Capacity {
    /// Works out whether limits, uplinks or prices delay a request, and whether it will miss its deadline or its budget.
    fn blocker(
        &mut self,
        work: &Work,
        booking: &Booking,
        is_booked: bool,
    ) -> (Shortfall, Option<Blocker>) {
        let (request, shortfall) = (&work.request, work.price_ceiling.shortfall);
        if !request.prefers_cheap()
            && self.access_of(request).is_none()
            && request.bisection.is_none()
        {
            return (shortfall, None);
        }
        if is_booked {
            self.lift(request, booking);
        }
        let is_price_sensitive =
            self.is_priced() && (request.prefers_cheap() || self.spendable(request).is_some());
        let blocker = match () {
            () if self.allowed(request, request.starting(self.now())) < request.fewest() => {
                Some(Blocker::Limits)
            }
            () if self.is_congested(work, &self.timeline) => Some(Blocker::Uplinks),
            () => (is_price_sensitive && self.has_gap_now(work.scope, work.shape(Percent::ALL)))
                .then_some(Blocker::Price),
        };
        let shortfall = self.shortfall(work, booking.span).unwrap_or(shortfall);
        if is_booked {
            self.book(request, booking);
        }
        (shortfall, blocker)
    }
}

impl Planner {
    /// Returns the outlook of every waiting request. This costs one search for each request without a promise.
    pub fn outlook(&mut self) -> BTreeMap<Ticket, Outlook> {
        // Do this before booking any estimates: a job's tolerance and its gaps depend only on the promises.
        let risks_now = self.risks_now();
        let (promised, sleepers) =
            (self.capacity.timeline.clone(), self.capacity.sleepers_by_class());
        let ends = self.bookings.values().map(|booking| booking.span.until);
        let mut busy_until = ends.fold(self.capacity.now(), Instant::max);
        let (mut refusals, mut idle, mut outlook) =
            (BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
        for (&ticket, work @ Work { request, scope, state, .. }) in &self.work {
            let estimate = match state {
                State::Granted(_) | State::Applied => continue,
                State::Queued => self.capacity.estimate(work, ticket.arrived, busy_until),
                State::Booked | State::Unschedulable | State::Declined { .. } => None,
            };
            let Some(booking @ Booking { span, shares }) =
                estimate.as_ref().or(self.bookings.get(&ticket))
            else {
                outlook.insert(ticket, Outlook::Refused(self.refusal(ticket, &mut refusals)));
                continue;
            };
            let (shortfall, blocker) = self.capacity.blocker(work, booking, estimate.is_none());
            if estimate.is_some() {
                self.capacity.book(request, booking);
                busy_until = busy_until.max(span.until);
            }
            let member =
                shares.first().and_then(|&(class, _)| self.capacity.scopes[*scope].member(class));
            let count_idle = |group: usize| {
                let scope = &self.capacity.scopes[*scope];
                let members = &scope.members[scope.groups[group].members.clone()];
                let sum = |count: &dyn Fn(ClassId) -> usize| {
                    members.iter().map(|it| count(it.class)).sum::<usize>()
                };
                (
                    sum(&|class| self.capacity.idle(class)),
                    match sum(&|class| sleepers.get(&class).map_or(0, Vec::len)) {
                        0 => 0,
                        asleep => asleep + sum(&|class| self.arriving(class)),
                    },
                )
            };
            let (idle, asleep) = member.map_or((0, 0), |member| {
                *idle.entry((*scope, member.group)).or_insert_with(|| count_idle(member.group))
            });
            let domain = member
                .zip(request.within)
                .and_then(|(member, within)| self.domain(member.class, within));
            let wait =
                Wait {
                    start: span.from,
                    is_promised: estimate.is_none(),
                    hosts: total(shares),
                    domain,
                    idle,
                    risk: self.capacity.hazards.are_usable().then(|| {
                        RiskMeter::new(&self.capacity, request, span.from).of_shares(shares)
                    }),
                    risk_now: risks_now.get(&ticket).copied(),
                    cost: self.capacity.cost(request, booking),
                    shortfall,
                    blocker,
                    asleep,
                };
            outlook.insert(ticket, Outlook::Planned(wait));
        }
        self.capacity.timeline = promised;
        outlook
    }

    /// Explains why a request has no option. `known` caches the refusals of earlier requests, which may be equivalent.
    fn refusal(&self, ticket: Ticket, known: &mut BTreeMap<RefusalKey, Refusal>) -> Refusal {
        let work @ Work { request, scope, state, .. } = &self.work[&ticket];
        let explain = || {
            let by_terms = self.capacity.refusal_by_terms(work);
            by_terms.unwrap_or_else(|| Refusal::explain(&self.capacity, request))
        };
        if matches!(state, State::Declined { .. }) {
            return self
                .reserved_risk(ticket)
                .map_or_else(explain, |risk| Refusal::TooRisky { risk });
        }
        let terms = self.capacity.has_terms(request).then(|| {
            let times = (request.duration, request.whole(), request.walltime);
            (request.namespace, times, request.deadline, self.capacity.spendable(request))
        });
        let key = (*scope, request.fewest(), request.resources.clone(), request.bisection, terms);
        known.entry(key).or_insert_with(explain).clone()
    }

    /// Returns the risk of starting now, for each request that has enough idle hosts but finds that risk too high.
    fn risks_now(&mut self) -> BTreeMap<Ticket, Percent> {
        let is_waiting = |work: &Work| matches!(work.state, State::Queued | State::Booked);
        let risk_limited = self
            .work
            .iter()
            .filter(|(_, work)| is_waiting(work) && self.capacity.forecast_can_delay(work));
        let tickets: Vec<_> = risk_limited.map(|(&ticket, _)| ticket).collect();
        let risk = |ticket| {
            if !self.bookings.contains_key(&ticket) {
                self.reassess(ticket);
            }
            let work = &self.work[&ticket];
            let risk = self.capacity.risk_now(work, self.bookings.get(&ticket))?;
            (risk > work.request.max_risk).then_some((ticket, risk))
        };
        tickets.into_iter().filter_map(risk).collect()
    }

    fn domain(&self, class: ClassId, within: Level) -> Option<(Level, String)> {
        let place = &self.capacity.offer_of(class).place;
        place
            .iter()
            .enumerate()
            .skip(within.0)
            .find_map(|(level, name)| Some((Level(level), name.clone()?)))
    }
}
