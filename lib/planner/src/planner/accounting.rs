//! Applies changes of limits, funds and prices, and counts what each namespace holds.

use std::collections::{BTreeMap, BTreeSet};

use gleaner_units::{Credits, Instant, Quantity, Span, Tariff};

use super::{Planner, State, Work};
use crate::{
    Access, Cause, HostId, Lender, Namespace, Ticket,
    price_ceiling::{Competitor, PriceCeiling},
    timeline::Claims,
    work::Held,
};

/// What one host costs one request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rate {
    pub cpus: Quantity,
    pub tariff: Tariff,
}

impl Planner {
    /// Sets a namespace's limits, weight and funds. By default a namespace has no limits, and a weight of one.
    pub fn set_access(&mut self, namespace: Namespace, access: Access) {
        let before = self.capacity.access.get(&namespace).cloned().unwrap_or_default();
        if (&before.limits, before.department) != (&access.limits, access.department) {
            self.schedule_reclassification();
        }
        let [old, new] = [before.funds, access.funds].map(|funds| funds.unwrap_or(Credits::MAX));
        self.capacity.has_slack |= new > old;
        self.needs_funds_check |= new < old || before.funds.is_some() != access.funds.is_some();
        self.queue.set_share(namespace, access.weight, access.used);
        self.capacity.access.insert(namespace, access);
    }

    /// Sets the lenders' tariffs. The hosts of a lender without a tariff cost nothing.
    pub fn set_tariffs(&mut self, tariffs: &BTreeMap<Lender, Tariff>) {
        if self.capacity.tariffs != *tariffs {
            self.capacity.tariffs.clone_from(tariffs);
            (self.capacity.has_slack, self.needs_funds_check) = (true, true);
        }
    }

    /// Updates the remaining budget of a request. It does nothing if the request has no budget.
    pub fn set_budget(&mut self, ticket: Ticket, left: Credits) {
        if let Some(budget) = self.work.get_mut(&ticket).and_then(|it| it.request.budget.as_mut()) {
            self.capacity.has_slack |= left > *budget;
            self.needs_funds_check |= left < *budget;
            *budget = left;
        }
    }

    pub fn rate(&self, ticket: Ticket, host: HostId) -> Option<Rate> {
        let (request, offer) = (&self.work.get(&ticket)?.request, &self.capacity.offers[host.0]);
        let tariff = self.capacity.tariff(offer).cloned().unwrap_or_default();
        Some(Rate { cpus: self.capacity.cpus(request, offer), tariff })
    }

    /// Returns the period whose cost must be held for a grant that begins now. An elastic request pays for one such period at a
    /// time.
    pub fn paid_for(&self, ticket: Ticket) -> Option<Span> {
        let Work { request, state: State::Granted(grant), .. } = self.work.get(&ticket)? else {
            return None;
        };
        Some(request.paid_for(Span { from: self.capacity.now(), until: grant.until }))
    }

    /// The most that a promise or a reservation can cost.
    pub fn booked_cost(&self, ticket: Ticket) -> Option<Credits> {
        Some(self.capacity.cost(&self.work.get(&ticket)?.request, self.bookings.get(&ticket)?))
    }

    /// Returns what the promises of the request's namespace may cost. Only namespaces with limited funds are counted.
    pub fn earmarked(&self, ticket: Ticket) -> Option<Credits> {
        Some(self.capacity.timeline.earmarked(self.work.get(&ticket)?.request.namespace))
    }

    /// Whether an elastic request would not take this host at its present price.
    pub fn is_too_expensive(&self, ticket: Ticket, host: HostId) -> bool {
        self.work.get(&ticket).is_some_and(|Work { request, price_ceiling, .. }| {
            let rate = self.capacity.rate(
                request,
                self.capacity.class_index.class_of(host),
                self.capacity.now(),
            );
            price_ceiling.ceiling.is_some_and(|ceiling| rate > ceiling)
        })
    }

    /// Updates the counts of a namespace's hosts and of the uplinks' loads to match one request's state.
    pub(super) fn recount(&mut self, ticket: Ticket) {
        let Some(work) = self.work.get_mut(&ticket) else { return };
        let namespace = work.request.namespace;
        let non_revocable = if work.request.is_elastic() { 1 } else { usize::MAX };
        let holds = match &work.state {
            State::Granted(grant) => Some(Held {
                until: grant.until,
                hosts: grant.hosts.len().min(non_revocable),
                loads: self.capacity.loads_of_hosts(&work.request, &grant.hosts),
            }),
            _ => None,
        };
        if work.counted == holds {
            return;
        }
        for (held, sign) in [(&work.counted, -1), (&holds, 1)] {
            if let Some(held) = held {
                self.capacity.timeline.hold(namespace, held, sign);
            }
        }
        self.queue.set_running(ticket, &work.request, holds.is_some());
        work.counted = holds;
    }

    /// Counts all existing grants on a newly built timeline.
    pub(super) fn count_grants(&mut self) {
        for Work { request, counted, .. } in self.work.values() {
            if let Some(held) = counted {
                self.capacity.timeline.hold(request.namespace, held, 1);
            }
        }
    }

    /// Deducts the cost of newly granted hosts from the request's budget and its namespace's funds.
    pub(super) fn spend(&mut self, ticket: Ticket, hosts: &[HostId], span: Span) {
        let Some(Work { request, .. }) =
            self.work.get_mut(&ticket).filter(|_| self.capacity.is_priced())
        else {
            return;
        };
        let price = |&host| {
            self.capacity.price(
                request,
                self.capacity.class_index.class_of(host),
                request.paid_for(span),
            )
        };
        let cost = hosts.iter().map(price).sum();
        self.capacity.spend(request, cost);
    }

    /// Rebooks the promises that are no longer affordable. The oldest promises are funded first.
    pub(super) fn check_funds(&mut self) {
        if !std::mem::take(&mut self.needs_funds_check) {
            return;
        }
        self.capacity.timeline.forget_earmarks();
        let mut unfunded = Vec::new();
        for (&ticket, booking) in &self.bookings {
            let request = &self.work[&ticket].request;
            let is_funded = |spendable| self.capacity.cost(request, booking) <= spendable;
            if request.is_reservation() || self.capacity.spendable(request).is_none_or(is_funded) {
                let earmark = self.capacity.earmark(request, booking);
                self.capacity.timeline.earmark(request.namespace, earmark);
            } else {
                let claims =
                    Claims { cost: Credits::ZERO, ..self.capacity.claims(request, booking) };
                self.capacity.timeline.lift(request.namespace, booking, claims);
                self.capacity.timeline.invalidate_from(booking.span.from);
                unfunded.push((ticket, booking.span.from));
            }
        }
        for (ticket, start) in unfunded {
            self.bookings.remove(&ticket);
            self.relocate(ticket, start, Cause::Money);
        }
    }

    /// Recomputes the price ceiling of each elastic request that has a deadline or a budget.
    pub(super) fn update_price_ceilings(&mut self) {
        for &ticket in self.cost_sensitive.iter().filter(|ticket| self.elastic.contains_key(ticket))
        {
            let others = self.elastic.keys().filter(|&&other| other != ticket);
            let competitors: Vec<_> = others
                .filter_map(|it| Competitor::of(&self.work[it], self.capacity.now()))
                .collect();
            let price_ceiling = self.capacity.price_ceiling(&self.work[&ticket], &competitors);
            if let Some(work) = self.work.get_mut(&ticket) {
                let before: PriceCeiling =
                    std::mem::replace(&mut work.price_ceiling, price_ceiling);
                self.capacity.has_slack |= price_ceiling.ceiling > before.ceiling;
            }
        }
    }

    /// Records the classes whose own department has work waiting without a promise.
    pub(super) fn mark_owner_demand(&mut self) {
        if !self.capacity.class_index.has_departments {
            return;
        }
        let waiting = self.work.values().filter(|it| it.state == State::Queued);
        let demands: BTreeSet<_> = waiting
            .filter_map(|it| Some((self.capacity.access_of(&it.request)?.department?, it.scope)))
            .collect();
        let capacity = &self.capacity;
        let owner_demand = demands.into_iter().flat_map(|(department, scope)| {
            let classes = capacity.scopes[scope].members.iter().map(|member| member.class);
            classes.filter(move |&class| capacity.offer_of(class).department == Some(department))
        });
        self.capacity.owner_demand = owner_demand.collect();
    }

    /// When a limit or a price next changes.
    pub(super) fn next_terms(&self, time: Instant) -> Instant {
        let limits = self.capacity.access.values().map(|access| access.limits.next_change(time));
        limits.fold(self.capacity.next_price(time), Instant::min)
    }
}
