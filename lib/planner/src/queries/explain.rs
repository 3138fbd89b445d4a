//! Why a request is or is not on each host at this moment.

use gleaner_units::Instant;

use crate::{
    model::{Absence, Grant, HostId, Term, Ticket},
    schedule::Schedule,
    search::{Constraint, Constraints, HostChooser, PlanEntry, excess_risk_now},
    supply::Capacity,
};

/// The first obstacle between a request and one host.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum HostFit {
    /// The request holds the host.
    Granted,
    /// There is no obstacle. Either too few such hosts are free, or the request already has its hosts.
    Free,
    /// The host is free, but the risk of interruption is too high even on the best free hosts.
    Risky,
    /// The host is free, but the namespace's limits do not let the request start now.
    OverLimit,
    /// The host is free, but the request cannot pay for it now, or waits for a cheaper host.
    TooExpensive,
    /// The host is free, but the uplinks between the free hosts have no room for the request's bisection.
    Congested,
    /// The host is free, but its own department has work waiting for it.
    WantedByDepartment,
    /// Hosts of this class are promised to other work before the request would finish.
    Promised,
    /// An elastic request has borrowed the host, and will give it up to any booking.
    Borrowed,
    Held {
        until: Instant,
    },
    /// The host should be ready at any moment, for example because its grant has just run out.
    Late,
    Asleep,
    InUse {
        expected: Instant,
    },
    /// The host is open, but closes before the request would finish.
    Closes {
        at: Instant,
    },
    Closed {
        opens: Instant,
    },
    /// Too few suitable hosts share this host's domain and architecture.
    DomainTooSmall,
    Lacks {
        resource: String,
    },
    NotLent,
    NotSelected,
}

/// Returns how every host fits the request, in the order of the offers.
pub(crate) fn explain(schedule: &Schedule, ticket: Ticket) -> Option<Vec<HostFit>> {
    let work @ PlanEntry { request, .. } = schedule.work.get(&ticket)?;
    let mut capacity = schedule.capacity.clone();
    schedule.claim(ticket).inspect(|own| capacity.timeline.release(own));
    let span = request.starting(capacity.now());
    let selector = HostChooser::new(&capacity, work);
    let constraints @ Constraints { pricing, .. } = selector.constraints;

    let is_waiting = work.grant().is_none();
    let is_over_limit = is_waiting && constraints.max_hosts(span) < request.min_hosts();
    let is_congested = is_waiting && constraints.uplinks().are_congested();
    let is_risky = is_waiting && excess_risk_now(&capacity, work, None).is_some();
    let planned_cost =
        schedule.booking(ticket).filter(|_| selector.minimizes_cost()).map(|it| pricing.cost(it));
    let max_cost = planned_cost.or(request.budget).into_iter().chain(pricing.funds()).min();
    let is_too_expensive = |class| {
        let cost = pricing.price(class, span).times(request.min_hosts());
        is_waiting && max_cost.is_some_and(|most| cost > most)
    };

    let mut fits = vec![HostFit::Promised; capacity.offers.len()];
    for (class, members) in capacity.classes.iter() {
        let if_free = match constraints.check_class(class, span.from) {
            _ if is_over_limit => HostFit::OverLimit,
            Err(Constraint::FirstCall) => HostFit::WantedByDepartment,
            checked if checked.is_err() || is_too_expensive(class) => HostFit::TooExpensive,
            _ if is_congested => HostFit::Congested,
            _ if is_risky => HostFit::Risky,
            _ => HostFit::Free,
        };
        let mut free = std::iter::repeat_n(if_free, capacity.timeline.free(class, span));
        for &host in &members.hosts {
            let fit = obstacle(&capacity, work, host).or_else(|| free.next());
            fits[host.0] = fit.unwrap_or(HostFit::Promised);
        }
    }
    for host in work.grant().into_iter().flat_map(Grant::hosts) {
        fits[host.0] = HostFit::Granted;
    }
    Some(fits)
}

/// Returns why the host is unsuitable or is not vacant.
fn obstacle(
    capacity: &Capacity,
    PlanEntry { request, scope, .. }: &PlanEntry,
    host: HostId,
) -> Option<HostFit> {
    let now = capacity.now();
    let offer = &capacity.offers[host.0];
    let occupancy = &capacity.hosts[host];
    if !request.selects(host) {
        return Some(HostFit::NotSelected);
    }
    let Some(window) = offer.window_from(now).filter(|_| capacity.is_lent(host)) else {
        return Some(HostFit::NotLent);
    };
    if let Some(resource) = offer.lacks(&request.resources) {
        return Some(HostFit::Lacks { resource: resource.clone() });
    }
    let scope = &capacity.scopes[*scope];
    let group = scope.member(capacity.classes.of(host)).map(|member| &scope.groups[member.group]);
    let terms = || occupancy.tenants.iter().map(|&(_, term)| term);
    Some(match occupancy.absence {
        _ if group.is_none_or(|group| group.size < request.min_hosts()) => HostFit::DomainTooSmall,
        _ if window.from > now => HostFit::Closed { opens: window.from },
        _ if window.until < now + request.duration => HostFit::Closes { at: window.until },
        Some(Absence::InUse { .. }) => HostFit::InUse { expected: occupancy.taken_until },
        _ if terms().any(|it| it.end() > Some(now)) => {
            HostFit::Held { until: occupancy.taken_until }
        }
        _ if terms().any(|term| term == Term::Revocable) => HostFit::Borrowed,
        Some(Absence::Asleep { .. }) => HostFit::Asleep,
        _ if occupancy.is_vacant() => return None,
        _ => HostFit::Late,
    })
}
