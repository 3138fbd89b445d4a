//! Why a request is or is not on each host at this moment.

use gleaner_units::Instant;

use crate::{Absence, HostId, Planner, State, Ticket, work::Work};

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
    Called,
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

impl Planner {
    /// Returns how every host fits the request, in the order of the offers.
    pub fn explain(&self, ticket: Ticket) -> Option<Vec<HostFit>> {
        let work = self.work.get(&ticket)?;
        let (capacity, span) = (&self.capacity, work.request.starting(self.capacity.now()));
        let mut timeline = capacity.timeline.clone();
        if let Some(own) = self.bookings.get(&ticket) {
            timeline.lift(work.request.namespace, own, capacity.claims(&work.request, own));
        }
        let is_risky = !matches!(work.state, State::Granted(_))
            && capacity.forecast_can_delay(work)
            && capacity
                .risk_now(work, self.bookings.get(&ticket))
                .is_some_and(|risk| risk > work.request.max_risk);
        let (request, is_waiting) = (&work.request, !matches!(work.state, State::Granted(_)));
        let planned = self
            .bookings
            .get(&ticket)
            .filter(|_| capacity.requirements(work, request.max_risk).prefers_cheap);
        let most = planned.map(|own| capacity.cost(request, own)).or(request.budget).into_iter();
        let most = most.chain(capacity.access_of(request).and_then(|access| access.funds)).min();
        let is_congested = is_waiting && capacity.is_congested(work, &timeline);
        let idle = |class| {
            let cost =
                capacity.price(request, class, request.paid_for(span)).times(request.fewest());
            match () {
                () if is_waiting && capacity.allowed(request, span) < request.fewest() => {
                    HostFit::OverLimit
                }
                () if capacity.is_outside_department(request, class)
                    && capacity.owner_demand.contains(&class) =>
                {
                    HostFit::Called
                }
                () if !capacity.is_open_to(work, class, span.from)
                    || (is_waiting && most.is_some_and(|most| cost > most)) =>
                {
                    HostFit::TooExpensive
                }
                () if is_congested => HostFit::Congested,
                () if is_risky => HostFit::Risky,
                () => HostFit::Free,
            }
        };
        let mut fits = vec![HostFit::Promised; capacity.offers.len()];
        for (class, members) in capacity.class_index.classes.iter().enumerate() {
            let class = crate::classes::ClassId(class);
            let (mut free, idle) = (timeline.free(class, span), idle(class));
            for &host in &members.hosts {
                if let Some(obstacle) = self.obstacle(work, host) {
                    fits[host.0] = obstacle;
                } else if free > 0 {
                    (fits[host.0], free) = (idle.clone(), free - 1);
                }
            }
        }
        if let State::Granted(grant) = &work.state {
            for host in &grant.hosts {
                fits[host.0] = HostFit::Granted;
            }
        }
        Some(fits)
    }

    fn obstacle(&self, Work { request, scope, .. }: &Work, host: HostId) -> Option<HostFit> {
        let (capacity, now) = (&self.capacity, self.capacity.now());
        let (offer, occupancy, scope) =
            (&capacity.offers[host.0], &capacity.occupancies[host.0], &capacity.scopes[*scope]);
        if !request.selects(host) {
            return Some(HostFit::NotSelected);
        }
        let Some(window) = offer.window_from(now).filter(|_| capacity.lends(host)) else {
            return Some(HostFit::NotLent);
        };
        if let Some(resource) = offer.lacks(&request.resources) {
            return Some(HostFit::Lacks { resource: resource.clone() });
        }
        let member = scope.member(capacity.class_index.class_of(host));
        Some(match occupancy.absence {
            _ if member.is_none_or(|member| scope.groups[member.group].size < request.fewest()) => {
                HostFit::DomainTooSmall
            }
            _ if window.from > now => HostFit::Closed { opens: window.from },
            _ if window.until < now + request.duration => HostFit::Closes { at: window.until },
            Some(Absence::InUse { .. }) => HostFit::InUse { expected: occupancy.taken_until },
            _ if occupancy.tenants.iter().any(|&(_, until)| until > now) => {
                HostFit::Held { until: occupancy.taken_until }
            }
            _ if occupancy
                .tenants
                .iter()
                .any(|(tenant, _)| self.work[tenant].request.is_elastic()) =>
            {
                HostFit::Borrowed
            }
            Some(Absence::Asleep { .. }) => HostFit::Asleep,
            _ if occupancy.is_vacant() => return None,
            _ => HostFit::Late,
        })
    }
}
