//! Chooses an elastic request's price ceiling: the lowest that meets its deadline, or else the highest that it can afford.

use std::collections::{BTreeMap, BTreeSet};

use gleaner_units::{Credits, Duration, Instant, Percent, Span};

use crate::{
    model::{Grant, HORIZON, Kind, Shortfall},
    schedule::Schedule,
    search::{Constraints, PlanEntry},
};

/// A request aims to finish within this share of the time to its deadline, since desktops get reclaimed and tasks vary.
const DEADLINE_TARGET: Percent = Percent::from_whole(90);
/// Changes of hosts never make a slice shorter than its distance from now divided by this number.
const RESOLUTION_DIVISOR: u64 = 16;

/// Recomputes the price ceiling of each elastic request that has a deadline or a budget. Returns whether any ceiling has risen.
pub(crate) fn update(schedule: &mut Schedule) -> bool {
    let sweeps = schedule.cost_sensitive.iter().filter(|it| schedule.elastic.contains_key(it));
    let mut has_risen = false;
    for ticket in sweeps.copied().collect::<Vec<_>>() {
        let others = schedule.elastic.keys().filter(|&&other| other != ticket);
        let competitors: Vec<_> =
            others.filter_map(|it| Competitor::of(&schedule.work[it], schedule.now())).collect();
        let constraints = Constraints::new(&schedule.capacity, &schedule.work[&ticket]);
        let (ceiling, shortfall) = choose(&constraints, &slices(&constraints, &competitors));
        let work = schedule.work_mut(ticket);
        has_risen |= ceiling > work.price_ceiling;
        work.price_ceiling = ceiling;
        work.shortfall = shortfall;
    }
    has_risen
}

/// The projected finish and cost of the work under one price ceiling.
struct Projection {
    ceiling: Credits,
    finish: Instant,
    cost: Credits,
}

/// Another elastic request, with its hosts and the time at which its work should finish.
struct Competitor<'a> {
    grant: &'a Grant,
    until: Instant,
}

impl<'a> Competitor<'a> {
    fn of(work: &'a PlanEntry, now: Instant) -> Option<Self> {
        let grant = work.grant()?;
        let hosts = grant.leases.len().max(1) as u64;
        let each = work.request.work_left.map(|left| Duration::from_secs(left.as_secs() / hosts));
        Some(Self { grant, until: each.map_or(Instant::NEVER, |each| now + each) })
    }
}

/// A period in which prices and free hosts stay about the same.
struct Slice {
    span: Span,
    /// Sorted by price, the cheapest first.
    tiers: Vec<Tier>,
    /// The most hosts that the request can use and is allowed.
    most: usize,
    competitors: usize,
    competitors_hosts: usize,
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
        let equal_share = (vacant + self.competitors_hosts).div_ceil(self.competitors + 1);
        let most = self.most.min(vacant.max(equal_share));
        let offers = (tiers.iter().map(|tier| (tier.price, tier.vacant)))
            .chain(tiers.iter().map(|tier| (tier.price, tier.borrowed)));
        offers.fold((0, Credits::ZERO), |(hosts, hourly), (price, count)| {
            let count = count.min(most - hosts);
            (hosts + count, hourly + price.times(count))
        })
    }
}

fn choose(constraints: &Constraints<'_>, slices: &[Slice]) -> (Option<Credits>, Shortfall) {
    let Constraints { capacity, work, request, pricing, max_cost, .. } = *constraints;
    let now = capacity.now();
    let deadline = request.deadline.unwrap_or(Instant::NEVER);
    let Some(left) = request.work_left else {
        // The request must run somewhere now, to learn how long its tasks take.
        let first = slices.iter().find_map(|it| Some((it.span.from, it.tiers.first()?.price)));
        let finish = first.filter(|it| deadline <= it.0).map(|it| it.0 + request.walltime);
        return (
            first.filter(|_| finish.is_none()).map(|it| it.1),
            Shortfall { finish, cost: None },
        );
    };
    let prices: BTreeSet<_> = slices.iter().flat_map(|it| &it.tiers).map(|it| it.price).collect();
    let projections: Vec<_> = prices.into_iter().map(|it| project(slices, it, left)).collect();
    // The credits that are held for the future work of the request's current hosts are available too.
    let hosts = work.grant().into_iter().flat_map(Grant::hosts);
    let held = hosts.map(|host| pricing.price(capacity.classes.of(host), request.starting(now)));
    let funds = max_cost + held.sum();

    let finishing = || projections.iter().filter(|it| it.finish < Instant::NEVER);
    let affordable = || projections.iter().filter(|it| it.cost <= funds);
    let timely = || finishing().filter(|it| it.finish <= deadline);
    let target = request.deadline.map(|it| now + DEADLINE_TARGET.of_time(it.since(now)));
    let chosen = affordable()
        .find(|projection| target.is_some_and(|target| projection.finish <= target))
        .or_else(|| affordable().next_back())
        .or(projections.first());
    let mut shortfall = Shortfall::default();
    if timely().all(|projection| projection.cost > funds) {
        let finish = |projection: &Projection| projection.finish;
        let soonest = affordable().map(finish).min().or_else(|| finishing().map(finish).min());
        let cost = |projection: &Projection| projection.cost;
        let least = timely().map(cost).min().or_else(|| finishing().map(cost).min());
        shortfall.finish = soonest.filter(|&time| deadline < time && time < Instant::NEVER);
        shortfall.cost = least.filter(|&cost| cost > funds);
    }
    (chosen.map(|projection| projection.ceiling), shortfall)
}

fn slices(constraints: &Constraints<'_>, competitors: &[Competitor<'_>]) -> Vec<Slice> {
    let Constraints { capacity, work, access, .. } = *constraints;
    let mut slices = Vec::new();
    let mut from = capacity.now();
    while from < capacity.now() + HORIZON {
        let classes = capacity.scopes[work.scope].classes();
        let changes = classes.map(|class| capacity.timeline.profile(class).next_change(from));
        let ends = competitors.iter().map(|it| it.until).filter(|&until| until > from);
        let shortest =
            Duration::from_secs(from.since(capacity.now()).as_secs() / RESOLUTION_DIVISOR);
        let hosts = changes.chain(ends).min().unwrap_or(Instant::NEVER).max(from + shortest);
        let limits = access.map_or(Instant::NEVER, |access| access.limits.next_change(from));
        let until = hosts.min(limits).min(capacity.next_price_change(from));
        slices.push(slice(constraints, competitors, Span { from, until }));
        from = until;
    }
    slices
}

fn slice(constraints: &Constraints<'_>, competitors: &[Competitor<'_>], span: Span) -> Slice {
    let Constraints { capacity, work, request, pricing, .. } = *constraints;
    let wanted = if let Kind::Elastic { wanted, .. } = request.kind { wanted } else { 1 };
    let moment = Span { until: span.from + Instant::TICK, ..span };
    // The timeline counts the request's own guaranteed host as taken, so add that host back.
    let guaranteed = work.grant().filter(|it| it.until().is_some_and(|end| span.from < end));
    let own = guaranteed.and_then(|it| it.hosts().next()).map(|host| capacity.classes.of(host));
    let competitors = competitors.iter().filter(|competitor| span.from < competitor.until);
    let mut loans = BTreeMap::new();
    for host in competitors.clone().flat_map(|competitor| competitor.grant.hosts()) {
        *loans.entry(capacity.classes.of(host)).or_insert(0) += 1;
    }
    let most = wanted.max(1).min(constraints.max_hosts_alone(moment));
    let tier = |class| {
        let free = capacity.timeline.free_at(class, span.from) + usize::from(own == Some(class));
        let borrowed = free.min(loans.get(&class).copied().unwrap_or(0));
        (free > 0 && most > 0).then(|| Tier {
            price: pricing.hourly(class, span.from),
            vacant: free - borrowed,
            borrowed,
        })
    };
    let mut tiers: Vec<_> = capacity.scopes[work.scope].classes().filter_map(tier).collect();
    tiers.sort_unstable_by_key(|tier| tier.price);
    Slice {
        span,
        tiers,
        most,
        competitors: competitors.count(),
        competitors_hosts: loans.values().sum(),
    }
}

/// Projects the finish and the cost of the work under `ceiling`. `left` is the remaining work in host-time.
fn project(slices: &[Slice], ceiling: Credits, left: Duration) -> Projection {
    let mut left = left.as_secs();
    let mut cost = Credits::ZERO;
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
