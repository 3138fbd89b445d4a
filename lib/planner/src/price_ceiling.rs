//! Chooses an elastic request's price ceiling: the lowest that meets its deadline, or else the highest that it can afford.

use std::collections::{BTreeMap, BTreeSet};

use gleaner_units::{Credits, Duration, Instant, Percent, Span};

use crate::{HORIZON, HostId, Kind, Shortfall, State, capacity::Capacity, work::Work};

/// A request aims to finish within this share of the time to its deadline, since desktops get reclaimed and tasks vary.
const DEADLINE_TARGET: Percent = Percent::from_whole(90);
/// Changes of hosts never make a slice shorter than its distance from now divided by this number.
const RESOLUTION_DIVISOR: u64 = 16;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct PriceCeiling {
    /// The most that a host may cost per hour.
    pub ceiling: Option<Credits>,
    pub shortfall: Shortfall,
}

/// The projected finish and cost of the work under one price ceiling.
struct Projection {
    ceiling: Credits,
    finish: Instant,
    cost: Credits,
}

/// Another elastic request, with its hosts and the time at which its work should finish.
pub(crate) struct Competitor<'a> {
    hosts: &'a [HostId],
    until: Instant,
}

impl<'a> Competitor<'a> {
    pub fn of(Work { request, state, .. }: &'a Work, now: Instant) -> Option<Self> {
        let State::Granted(grant) = state else { return None };
        let each =
            |left: Duration| Duration::from_secs(left.as_secs() / grant.hosts.len().max(1) as u64);
        Some(Self {
            hosts: &grant.hosts,
            until: request.work_left.map_or(Instant::NEVER, |left| now + each(left)),
        })
    }
}

/// A period in which prices and free hosts stay about the same.
struct Slice {
    span: Span,
    /// Sorted by price, the cheapest first.
    tiers: Vec<Tier>,
    /// The most hosts that the request can use and is allowed.
    most: usize,
    /// The number of competitors, and the total number of hosts that they hold.
    competitors: (usize, usize),
}

/// Hosts of one class that no booking needs.
struct Tier {
    /// The hourly price of one host.
    price: Credits,
    vacant: usize,
    /// The hosts that competitors have borrowed.
    borrowed: usize,
}

impl Slice {
    /// Returns how many hosts the request gets under `ceiling`, and their hourly cost. It takes vacant hosts first, and then its
    /// share of the competitors' hosts.
    fn take(&self, ceiling: Credits) -> (usize, Credits) {
        let tiers = &self.tiers[..self.tiers.partition_point(|tier| tier.price <= ceiling)];
        let vacant: usize = tiers.iter().map(|tier| tier.vacant).sum();
        let most = self
            .most
            .min(vacant.max((vacant + self.competitors.1).div_ceil(self.competitors.0 + 1)));
        let offers = (tiers.iter().map(|tier| (tier.price, tier.vacant)))
            .chain(tiers.iter().map(|tier| (tier.price, tier.borrowed)));
        offers.fold((0, Credits::ZERO), |(hosts, hourly), (price, count)| {
            let count = count.min(most - hosts);
            (hosts + count, hourly + price.times(count))
        })
    }
}

impl Capacity {
    pub fn price_ceiling(&self, work: &Work, competitors: &[Competitor<'_>]) -> PriceCeiling {
        let (request, now, slices) = (&work.request, self.now(), self.slices(work, competitors));
        let Some(left) = request.work_left else {
            // The request must run somewhere now, to learn how long its tasks take.
            let first =
                slices.iter().find_map(|slice| Some((slice.span.from, slice.tiers.first()?.price)));
            let late = first.filter(|it| request.deadline.is_some_and(|deadline| deadline <= it.0));
            let shortfall =
                Shortfall { finish: late.map(|it| it.0 + request.walltime), cost: None };
            return PriceCeiling {
                ceiling: first.filter(|_| late.is_none()).map(|it| it.1),
                shortfall,
            };
        };
        let prices: BTreeSet<_> =
            slices.iter().flat_map(|it| &it.tiers).map(|it| it.price).collect();
        let projections: Vec<_> =
            prices.into_iter().map(|price| project(&slices, price, left)).collect();
        let (spendable, deadline) =
            (self.available_funds(work), request.deadline.unwrap_or(Instant::NEVER));
        let finishing =
            || projections.iter().filter(|projection| projection.finish < Instant::NEVER);
        let affordable = || projections.iter().filter(|projection| projection.cost <= spendable);
        let timely = || finishing().filter(|projection| projection.finish <= deadline);

        let target =
            request.deadline.map(|deadline| now + DEADLINE_TARGET.of_time(deadline.since(now)));
        let chosen = affordable()
            .find(|projection| target.is_some_and(|target| projection.finish <= target))
            .or_else(|| affordable().next_back())
            .or(projections.first());
        let mut shortfall = Shortfall::default();
        if timely().all(|projection| projection.cost > spendable) {
            let finish = |projection: &Projection| projection.finish;
            let soonest = affordable().map(finish).min().or_else(|| finishing().map(finish).min());
            let cost = |projection: &Projection| projection.cost;
            let least = timely().map(cost).min().or_else(|| finishing().map(cost).min());
            shortfall = Shortfall {
                finish: soonest.filter(|&time| deadline < time && time < Instant::NEVER),
                cost: least.filter(|&cost| cost > spendable),
            };
        }
        PriceCeiling { ceiling: chosen.map(|projection| projection.ceiling), shortfall }
    }

    /// Returns what the request can spend, plus the credits that are held for the future work of its current hosts.
    fn available_funds(&self, Work { request, state, .. }: &Work) -> Credits {
        let hosts = if let State::Granted(grant) = state { &grant.hosts[..] } else { &[] };
        let paid = request.paid_for(request.starting(self.now()));
        let held =
            hosts.iter().map(|&host| self.price(request, self.class_index.class_of(host), paid));
        self.spendable(request).unwrap_or(Credits::MAX) + held.sum()
    }

    fn slices(&self, work: &Work, competitors: &[Competitor<'_>]) -> Vec<Slice> {
        let (now, classes) = (self.now(), &self.scopes[work.scope].members);
        let mut from = now;
        let slice = || {
            let profiles =
                classes.iter().map(|it| self.timeline.profile(it.class).next_change(from));
            let blurred =
                from + Duration::from_secs(from.since(now).as_secs() / RESOLUTION_DIVISOR);
            let limits =
                self.access_of(&work.request).map(|access| access.limits.next_change(from));
            let ends =
                competitors.iter().map(|competitor| competitor.until).filter(|&until| until > from);
            let hosts = profiles.chain(ends).min().unwrap_or(Instant::NEVER).max(blurred);
            let until = limits.into_iter().fold(hosts.min(self.next_price(from)), Instant::min);
            let span = Span { from: std::mem::replace(&mut from, until), until };
            (span.from < now + HORIZON).then(|| self.slice(work, competitors, span))
        };
        std::iter::from_fn(slice).collect()
    }

    fn slice(&self, work: &Work, competitors: &[Competitor<'_>], span: Span) -> Slice {
        let Work { request, scope, state, .. } = work;
        let wanted = if let Kind::Elastic { wanted, .. } = request.kind { wanted } else { 1 };
        let time = span.from;
        let moment = Span { from: time, until: time + Instant::TICK };
        // The timeline counts the request's own first host as taken, so add that host back.
        let own = match state {
            State::Granted(grant) if time < grant.until => grant.hosts.first(),
            _ => None,
        };
        let own = own.map(|&host| self.class_index.class_of(host));
        let classes = self.scopes[*scope].members.iter().map(|member| member.class);
        let free = |class| self.timeline.free(class, moment) + usize::from(own == Some(class));
        let competitors: Vec<_> =
            competitors.iter().filter(|competitor| time < competitor.until).collect();
        let mut loans = BTreeMap::new();
        for &host in competitors.iter().flat_map(|competitor| competitor.hosts) {
            *loans.entry(self.class_index.class_of(host)).or_insert(0) += 1;
        }
        let most = wanted.max(1).min(self.allowed_alone(request, moment));
        let tier = |class| {
            let free = Some(free(class)).filter(|&free| free > 0 && most > 0)?;
            let borrowed = free.min(loans.get(&class).copied().unwrap_or(0));
            Some(Tier { price: self.rate(request, class, time), vacant: free - borrowed, borrowed })
        };
        let mut tiers: Vec<_> = classes.filter_map(tier).collect();
        tiers.sort_unstable_by_key(|tier| tier.price);
        Slice { span, tiers, most, competitors: (competitors.len(), loans.values().sum()) }
    }
}

/// Projects the finish and the cost of the work under `ceiling`. `left` is the remaining work in host-time.
fn project(slices: &[Slice], ceiling: Credits, left: Duration) -> Projection {
    let (mut left, mut cost) = (left.as_secs(), Credits::ZERO);
    for slice @ Slice { span, .. } in slices {
        let (count, hourly) = slice.take(ceiling);
        let count = count as u64;
        if count == 0 {
            continue;
        }
        let time = span.until.since(span.from).min(Duration::from_secs(left.div_ceil(count)));
        cost += hourly.scaled(time.as_hours());
        left = left.saturating_sub(time.as_secs().saturating_mul(count));
        if left == 0 {
            return Projection { ceiling, finish: span.from + time, cost };
        }
    }
    Projection { ceiling, finish: Instant::NEVER, cost }
}
