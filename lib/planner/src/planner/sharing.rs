//! Packs shared jobs onto the hosts that other shared jobs already hold.
//!
//! A shared job is promised whole hosts, like any other job. Joining occupied hosts can only make it start earlier.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use gleaner_units::{Quantity, Span};

use super::{Planner, State, Work};
use crate::{
    Grant, HostId, Request, Ticket,
    classes::{ClassId, Shares},
    risk::RiskMeter,
    timeline::Booking,
};

impl Planner {
    /// Starts a shared job now if hosts that are already shared can take some or all of it. The job must have no booking.
    pub(super) fn join_shared(&mut self, ticket: Ticket) -> bool {
        let grant =
            self.shared.contains(&ticket).then(|| self.packing(&self.work[&ticket])).flatten();
        grant.map(|grant| self.grant(ticket, grant)).is_some()
    }

    fn packing(&self, work @ Work { request, scope, .. }: &Work) -> Option<Grant> {
        let span = request.starting(self.capacity.now());
        let (mut hosts, prolonged) = self.joinable(work, span);
        if hosts.is_empty() {
            return None;
        }
        let place = |hosts: &BTreeMap<ClassId, Vec<HostId>>, fewest| {
            let mut usable: Shares =
                hosts.iter().map(|(&class, hosts)| (class, hosts.len())).collect();
            usable.sort_by_key(|share| {
                self.capacity.scopes[*scope].member(share.0).map(|it| it.group)
            });
            self.capacity.place(*scope, &usable, &(fewest..=request.most()))
        };
        let shares = place(&hosts, request.most()).or_else(|| {
            for (class, free) in self.capacity.usable(*scope, span) {
                let left = free.saturating_sub(prolonged.get(&class).copied().unwrap_or(0));
                for &host in self.capacity.vacant(class).iter().take(left) {
                    hosts.entry(class).or_default().push(host);
                }
            }
            place(&hosts, request.fewest())
        })?;
        let hosts = shares.iter().flat_map(|(class, count)| &hosts[class][..*count]);
        let (hosts, booking): (Vec<_>, _) = (hosts.copied().collect(), Booking { span, shares });
        if !self.capacity.permits(work, &booking) || self.can_wait_for_less(work, &booking) {
            return None;
        }
        let is_too_risky = self.capacity.forecast_can_delay(work)
            && RiskMeter::new(&self.capacity, request, span.from).of_hosts(&hosts)
                > work.tolerance.limit;
        (!is_too_risky).then_some(Grant { hosts, until: span.until })
    }

    fn can_wait_for_less(&self, work: &Work, booking: &Booking) -> bool {
        let (capacity, request) = (&self.capacity, &work.request);
        let (requirements, starts) =
            (capacity.requirements(work, request.max_risk), capacity.now()..=request.last_start());
        let cheapest = requirements.prefers_cheap.then(|| {
            capacity.improving_options(work, work.tolerance, starts, requirements.cost).pop()
        });
        cheapest
            .flatten()
            .is_some_and(|other| capacity.cost(request, &other) < capacity.cost(request, booking))
    }

    /// Returns, by class, the hosts that the job could join, fullest first, and how many of them it would keep occupied for
    /// longer.
    fn joinable(
        &self,
        work: &Work,
        span: Span,
    ) -> (BTreeMap<ClassId, Vec<HostId>>, BTreeMap<ClassId, usize>) {
        let grants = self.shared.iter().filter_map(|ticket| match &self.work[ticket].state {
            State::Granted(grant) => Some(&grant.hosts),
            _ => None,
        });
        let shared: BTreeSet<_> = grants.flatten().copied().collect();
        let mut open: Vec<_> =
            shared.into_iter().filter(|&host| self.has_room(host, &work.request)).collect();
        open.sort_by_key(|host| Reverse(self.capacity.occupancies[host.0].tenants.len()));

        let (mut hosts, mut prolonged) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::new());
        // The hosts of a class are extended from different times. Use the earliest of those times for all of them.
        let mut earliest = BTreeMap::new();
        for host in open {
            let (class, taken_until) = (
                self.capacity.class_index.class_of(host),
                self.capacity.occupancies[host.0].taken_until,
            );
            let window = self.capacity.offers[host.0].window_from(span.from);
            if self.capacity.scopes[work.scope].member(class).is_none()
                || !window
                    .is_some_and(|window| window.from <= span.from && span.until <= window.until)
            {
                continue;
            }
            if taken_until < span.until {
                let from = earliest.get(&class).map_or(taken_until, |&from| taken_until.min(from));
                let count = prolonged.entry(class).or_insert(0);
                if *count >= self.capacity.timeline.free(class, Span { from, ..span }) {
                    continue;
                }
                *count += 1;
                earliest.insert(class, from);
            }
            hosts.entry(class).or_default().push(host);
        }
        (hosts, prolonged)
    }

    /// Whether a host that shared jobs hold has room for this request too.
    fn has_room(&self, host: HostId, request: &Request) -> bool {
        let (occupancy, offer) =
            (&self.capacity.occupancies[host.0], &self.capacity.offers[host.0]);
        let mut taken = self.capacity.rules.share(&request.resources, &offer.capacity);
        for (tenant, _) in &occupancy.tenants {
            for (name, amount) in
                self.capacity.rules.share(&self.work[tenant].request.resources, &offer.capacity)
            {
                let sum = taken.entry(name).or_insert(Quantity::ZERO);
                *sum = sum.saturating_add(amount);
            }
        }
        occupancy.absence.is_none()
            && occupancy.tenants.len() < self.capacity.rules.jobs_per_host
            && offer.lacks(&taken).is_none()
    }
}
