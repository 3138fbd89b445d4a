//! Following limits, funds and prices as they change, and keeping count of what each namespace holds.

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
    /// A namespace of which nothing is said has no limits, and a weight of one.
    pub fn set_access(&mut self, namespace: Namespace, access: Access) {
        let before = self.capacity.access.get(&namespace).cloned().unwrap_or_default();
        if (&before.limits, before.department) != (&access.limits, access.department) {
            self.replan();
        }
        let [old, new] = [before.funds, access.funds].map(|funds| funds.unwrap_or(Credits::MAX));
        self.capacity.has_slack |= new > old;
        self.has_money_news |= new < old || before.funds.is_some() != access.funds.is_some();
        self.queue.set_share(namespace, access.weight, access.used);
        self.capacity.access.insert(namespace, access);
    }

    /// The hosts of any other lender are free.
    pub fn set_tariffs(&mut self, tariffs: &BTreeMap<Lender, Tariff>) {
        if self.capacity.tariffs != *tariffs {
            self.capacity.tariffs.clone_from(tariffs);
            (self.capacity.has_slack, self.has_money_news) = (true, true);
        }
    }

    /// What is left of it, for a request that has one.
    pub fn set_budget(&mut self, ticket: Ticket, left: Credits) {
        if let Some(budget) = self.work.get_mut(&ticket).and_then(|it| it.request.budget.as_mut()) {
            self.capacity.has_slack |= left > *budget;
            self.has_money_news |= left < *budget;
            *budget = left;
        }
    }

    pub fn rate(&self, ticket: Ticket, host: HostId) -> Option<Rate> {
        let (request, offer) = (&self.work.get(&ticket)?.request, &self.capacity.offers[host.0]);
        let tariff = self.capacity.tariff(offer).cloned().unwrap_or_default();
        Some(Rate { cpus: self.capacity.cpus(request, offer), tariff })
    }

    /// The time whose cost a grant that begins now must hold. An elastic request pays for so long at a time.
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

    /// What the promises of its namespace may cost, if that has funds.
    pub fn earmarked(&self, ticket: Ticket) -> Option<Credits> {
        Some(self.capacity.timeline.earmarked(self.work.get(&ticket)?.request.namespace))
    }

    /// Whether an elastic request would not take this host at its present price.
    pub fn is_too_expensive(&self, ticket: Ticket, host: HostId) -> bool {
        self.work.get(&ticket).is_some_and(|Work { request, pace, .. }| {
            let rate =
                self.capacity.rate(request, self.capacity.pool.class_of(host), self.capacity.now());
            pace.ceiling.is_some_and(|ceiling| rate > ceiling)
        })
    }

    /// Brings what a namespace and the uplinks are counted to hold in line with one request's state.
    pub(super) fn recount(&mut self, ticket: Ticket) {
        let Some(work) = self.work.get_mut(&ticket) else { return };
        let namespace = work.request.namespace;
        let firm = if work.request.is_elastic() { 1 } else { usize::MAX };
        let holds = match &work.state {
            State::Granted(grant) => Some(Held {
                until: grant.until,
                hosts: grant.hosts.len().min(firm),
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

    /// For a timeline that is new.
    pub(super) fn count_grants(&mut self) {
        for Work { request, counted, .. } in self.work.values() {
            if let Some(held) = counted {
                self.capacity.timeline.hold(request.namespace, held, 1);
            }
        }
    }

    /// Takes the cost of hosts that it has just got from its budget and its namespace's funds.
    pub(super) fn spend(&mut self, ticket: Ticket, hosts: &[HostId], span: Span) {
        let Some(Work { request, .. }) =
            self.work.get_mut(&ticket).filter(|_| self.capacity.is_priced())
        else {
            return;
        };
        let price = |&host| {
            self.capacity.price(request, self.capacity.pool.class_of(host), request.paid_for(span))
        };
        let cost = hosts.iter().map(price).sum();
        self.capacity.spend(request, cost);
    }

    /// Where money has become short, the oldest promises keep theirs.
    pub(super) fn check_money(&mut self) {
        if !std::mem::take(&mut self.has_money_news) {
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

    /// Settles how dear a host each elastic request with a deadline or a budget takes.
    pub(super) fn set_paces(&mut self) {
        for &ticket in self.thrifty.iter().filter(|ticket| self.elastic.contains_key(ticket)) {
            let others = self.elastic.keys().filter(|&&other| other != ticket);
            let rivals: Vec<_> = others
                .filter_map(|it| Competitor::of(&self.work[it], self.capacity.now()))
                .collect();
            let pace = self.capacity.pace(&self.work[&ticket], &rivals);
            if let Some(work) = self.work.get_mut(&ticket) {
                let before: PriceCeiling = std::mem::replace(&mut work.pace, pace);
                self.capacity.has_slack |= pace.ceiling > before.ceiling;
            }
        }
    }

    /// Notes the hosts for which their own department has work waiting with no promise.
    pub(super) fn mark_owner_demand(&mut self) {
        if !self.capacity.pool.has_departments {
            return;
        }
        let waiting = self.work.values().filter(|it| it.state == State::Queued);
        let hosts_to_wake: BTreeSet<_> = waiting
            .filter_map(|it| Some((self.capacity.access_of(&it.request)?.department?, it.scope)))
            .collect();
        let capacity = &self.capacity;
        let called = hosts_to_wake.into_iter().flat_map(|(department, scope)| {
            let classes = capacity.scopes[scope].members.iter().map(|member| member.class);
            classes.filter(move |&class| capacity.offer_of(class).department == Some(department))
        });
        self.capacity.called = called.collect();
    }

    /// When a limit or a price next changes.
    pub(super) fn next_terms(&self, time: Instant) -> Instant {
        let limits = self.capacity.access.values().map(|access| access.limits.next_change(time));
        limits.fold(self.capacity.next_price(time), Instant::min)
    }
}
