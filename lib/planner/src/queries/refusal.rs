//! Why a request has no option, or misses its deadline, as data that the caller turns into a message.

use std::{collections::BTreeMap, ops::RangeInclusive};

use gleaner_units::{Credits, Instant, Percent, Quantity, Span};

use crate::{
    model::{Bounds, HostId, Level, Request, Shortfall, State},
    search::{
        Constraint, Constraints, HostChooser, PlanEntry, Pricing, RiskMeter, Scan, Tolerance,
        finish, is_in_time,
    },
    steps::reservations::remaining_span,
    supply::{Booking, Capacity},
};

/// The first of a request's demands that the pool cannot meet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// Fewer hosts are lent than the request needs.
    TooFewLent { lent: usize },
    /// Too few of the lent hosts match the request's selector.
    TooFewSelected { selected: usize },
    /// Too few of the selected hosts have enough of one resource.
    LacksResource { resource: String, asked: Quantity, having: usize, most: Quantity },
    /// Enough hosts have each single resource, but too few have all of them.
    LacksResources { having: usize },
    /// Enough hosts are suitable, but too few of them share an architecture.
    MixedArchitectures { largest: usize },
    /// No one domain of the level holds enough suitable hosts.
    NoDomain { level: Level, largest: usize },
    /// Too few suitable hosts are joined by uplinks that are known to be good enough.
    NoLinks { largest: usize },
    /// The uplinks between the suitable hosts cannot carry the bisection, even with no other work on them.
    NoBisection,
    /// There is no long enough period in which enough suitable hosts are both open and not promised to other work.
    NoWindow,
    /// The namespace's limits never allow that many hosts for that long.
    OverLimit,
    /// The request needs hosts on which another department has first call, so it can only be backfilled.
    FirstCall,
    /// The request cannot pay `cost`, the price of its cheapest option. `finish` is set if that option also misses the deadline.
    TooExpensive { cost: Credits, finish: Option<Instant> },
    /// Enough hosts are free for the reservation, but only at this excessive risk.
    TooRisky { risk: Percent },
}

impl Refusal {
    /// Explains why a request has no option. `by_hosts` is the result of [`Self::by_hosts`].
    pub(super) fn of(capacity: &Capacity, work: &PlanEntry, by_hosts: Self) -> Self {
        let constraints = Constraints::new(capacity, work);
        let has_hosts = by_hosts == Self::NoWindow;
        match too_risky(capacity, work) {
            Some(risk) => Self::TooRisky { risk },
            None if constraints.is_permanent(Constraint::Limits) => Self::OverLimit,
            None if has_hosts && constraints.is_permanent(Constraint::FirstCall) => Self::FirstCall,
            None if has_hosts && constraints.is_permanent(Constraint::Bisection) => {
                Self::NoBisection
            }
            None => too_expensive(&constraints).unwrap_or(by_hosts),
        }
    }

    /// Returns the first demand for which too few hosts exist, or else [`Self::NoWindow`].
    pub(super) fn by_hosts(capacity: &Capacity, request: &Request) -> Self {
        let needs = request.min_hosts();
        let offer = |host: &HostId| &capacity.offers[host.0];
        let mut hosts: Vec<_> =
            (0..capacity.offers.len()).map(HostId).filter(|&host| capacity.is_lent(host)).collect();
        if hosts.len() < needs {
            return Self::TooFewLent { lent: hosts.len() };
        }
        hosts.retain(|&host| request.selects(host));
        if hosts.len() < needs {
            return Self::TooFewSelected { selected: hosts.len() };
        }
        for (resource, &asked) in &request.resources {
            let amounts = hosts.iter().map(|host| offer(host).amount_of(resource));
            let having = amounts.clone().filter(|&amount| amount >= asked).count();
            if having < needs {
                let most = amounts.max().unwrap_or_default();
                return Self::LacksResource { resource: resource.clone(), asked, having, most };
            }
        }
        hosts.retain(|host| offer(host).lacks(&request.resources).is_none());
        if hosts.len() < needs {
            return Self::LacksResources { having: hosts.len() };
        }
        let classes = &capacity.classes;
        let too_small = |bounds| {
            let mut sizes = BTreeMap::new();
            for group in hosts.iter().filter_map(|&host| classes.group(classes.of(host), bounds)) {
                *sizes.entry(group).or_insert(0) += 1;
            }
            Some(sizes.into_values().max().unwrap_or(0)).filter(|&largest| largest < needs)
        };
        if let Some(largest) = too_small(Bounds::default()) {
            return Self::MixedArchitectures { largest };
        }
        let in_domain = too_small(Bounds { within: request.within, ..Bounds::default() });
        if let Some((level, largest)) = request.within.zip(in_domain) {
            return Self::NoDomain { level, largest };
        }
        too_small(request.bounds()).map_or(Self::NoWindow, |largest| Self::NoLinks { largest })
    }
}

/// Returns the shortfall of a request that is planned for `span`, if it would miss its deadline. Its booking must be out of the
/// timeline.
pub(super) fn shortfall(capacity: &Capacity, work: &PlanEntry, span: Span) -> Option<Shortfall> {
    let deadline = work.request.booking_deadline()?;
    let finish = Some(finish(capacity, work, span)).filter(|&finish| finish > deadline)?;
    let timely = cheapest(capacity, work, capacity.now()..=work.request.last_start());
    let pricing = Pricing::new(capacity, &work.request);
    let cost = timely.filter(|it| is_in_time(capacity, work, it)).map(|it| pricing.cost(&it));
    Some(Shortfall { finish: Some(finish), cost: cost.filter(|&cost| cost > pricing.spendable()) })
}

/// Returns the risk of a declined reservation for which enough hosts are free, if that risk is too high.
fn too_risky(capacity: &Capacity, work @ PlanEntry { request, .. }: &PlanEntry) -> Option<Percent> {
    let State::Declined { .. } = work.state else { return None };
    let span = remaining_span(request, capacity.now());
    let free = capacity.free(work.scope, span);
    let booking =
        HostChooser::new(capacity, work).with_max_cost(Credits::MAX).select_from(free, span);
    let risk = RiskMeter::new(capacity, request, span.from).of_shares(&booking.ok()?.shares);
    (risk > request.max_risk).then_some(risk)
}

fn too_expensive(constraints: &Constraints<'_>) -> Option<Refusal> {
    let Constraints { capacity, work, request, pricing, max_cost, .. } = *constraints;
    if !pricing.applies() || max_cost == Credits::MAX {
        return None;
    }
    let from = remaining_span(request, capacity.now()).from;
    let booking = match work.state {
        State::Declined { .. } => cheapest(capacity, work, from..=from),
        _ => cheapest(capacity, work, from..=request.last_start())
            .or_else(|| cheapest(capacity, work, from..=Instant::NEVER)),
    }?;
    let start = booking.span.from;
    let finish = (start > request.last_start()).then(|| start + request.total_duration());
    let cost = pricing.cost(&booking);
    (cost > max_cost).then_some(Refusal::TooExpensive { cost, finish })
}

/// Returns the cheapest option in `starts` on the request's minimum number of hosts, whether or not the request can pay for it.
fn cheapest(
    capacity: &Capacity,
    work: &PlanEntry,
    starts: RangeInclusive<Instant>,
) -> Option<Booking> {
    let hosts = work.request.min_hosts()..=work.request.min_hosts();
    let smallest = PlanEntry::new(
        Request { hosts, ..Request::clone(&work.request) },
        work.scope,
        State::Queued,
    );
    let selector = HostChooser::new(capacity, &smallest).with_max_cost(Credits::MAX);
    let cheapest =
        |tolerance| Scan::new(selector, tolerance, starts.clone()).improving_options().pop();
    cheapest(work.tolerance).or_else(|| cheapest(Tolerance::ANY))
}
