//! Chooses specific hosts for the bookings that are due, and grants them.

use gleaner_units::{Percent, Span};

use super::{Planner, Work};
use crate::{
    Cause, Grant, PATIENCE, Ticket,
    classes::{Share, total},
    timeline::Booking,
};

impl Planner {
    pub(super) fn start(&mut self, ticket: Ticket, booking: &Booking) {
        let work = &self.work[&ticket];
        let mut hosts = self.capacity.pick_hosts(work, &booking.shares, |_| true);
        if let Some(preferred) = self.capacity.pick_preferred_hosts(work, booking, &hosts) {
            self.capacity.timeline.invalidate_from(booking.span.from);
            hosts = preferred;
        }
        self.grant(ticket, Grant { hosts, until: booking.span.until });
    }

    pub(super) fn start_due(&mut self) {
        let now = self.capacity.now();
        let due = self.bookings.iter().filter(|(_, booking)| booking.span.from <= now);
        let sharers = self.shared.iter().filter(|ticket| self.bookings.contains_key(ticket));
        let mut tickets: Vec<_> = due.map(|(ticket, _)| ticket).chain(sharers).copied().collect();
        tickets.sort_unstable();
        tickets.dedup();
        for ticket in tickets {
            // Moving another booking may already have started this request.
            let Some(booked) = self.bookings.remove(&ticket) else { continue };
            self.capacity.lift(&self.work[&ticket].request, &booked);
            if self.join_shared(ticket) {
                self.capacity.timeline.invalidate_from(now);
                self.capacity.has_slack = true;
            } else if let Some(actual) =
                self.assign_hosts(ticket, &booked, self.work[&ticket].tolerance.promise_limit)
            {
                if actual.shares != booked.shares {
                    self.capacity.timeline.invalidate_from(now);
                }
                self.start(ticket, &actual);
            } else if let Some(cause) = self.blocker(ticket, &booked) {
                self.capacity.timeline.invalidate_from(now);
                self.relocate(ticket, booked.span.from, cause);
            } else {
                self.book(ticket, booked);
            }
        }
    }

    /// Returns why a booking that cannot start now must move, or `None` if it may keep its slot.
    fn blocker(&self, ticket: Ticket, booked: &Booking) -> Option<Cause> {
        let is_late = |&(class, count): &Share| self.capacity.vacant(class).len() < count;
        let is_risky = self.assign_hosts(ticket, booked, Percent::ALL).is_some();
        let is_in_grace_period =
            self.capacity.now() < (booked.span.from + PATIENCE).min(booked.span.until);
        if self.work[&ticket].request.is_reservation()
            || (is_in_grace_period && (!is_risky || booked.shares.iter().any(is_late)))
        {
            return None;
        }
        Some(if is_risky { Cause::Risk } else { Cause::Overdue })
    }

    /// Returns the best vacant hosts for a due booking, which must be out of the timeline. A slightly late booking keeps its
    /// original end if necessary, so that it delays no other booking.
    fn assign_hosts(&self, ticket: Ticket, booked: &Booking, limit: Percent) -> Option<Booking> {
        let (work @ Work { request, scope, .. }, now) = (&self.work[&ticket], self.capacity.now());
        if booked.span.from > now {
            return None;
        }
        let is_overdue = now >= booked.span.from + PATIENCE;
        let (whole, rest) = (request.starting(now), Span { from: now, ..booked.span });
        let (fewest, spans) = match (request.is_reservation(), is_overdue) {
            (false, false) => (request.fewest(), [Some(whole), Some(rest)]),
            (false, true) => (request.fewest(), [Some(whole), None]),
            (true, false) => (total(&booked.shares).max(1), [Some(rest), None]),
            (true, true) => (1, [Some(rest), None]),
        };
        spans.into_iter().flatten().filter(|span| span.from < span.until).find_map(|span| {
            let available_now = self.capacity.available_now(self.capacity.usable(*scope, span));
            if !request.is_reservation() {
                let shares = self.capacity.select_hosts(
                    work,
                    &available_now,
                    span,
                    self.capacity.requirements(work, limit),
                )?;
                return Some(self.capacity.stretch(work, Booking { span, shares }, limit));
            }
            // Under limits or prices, a reservation gets only what was confirmed.
            let has_terms = self.capacity.has_terms(request);
            let is_available = |&(class, count): &Share| {
                available_now.iter().any(|it| it.0 == class && it.1 >= count)
            };
            if has_terms && !booked.shares.is_empty() && booked.shares.iter().all(is_available) {
                return Some(Booking { span, ..booked.clone() });
            }
            let most = if has_terms {
                total(&booked.shares).max(request.fewest())
            } else {
                request.most()
            };
            let shares = (self.capacity.choose_among(
                work,
                &available_now,
                &(request.fewest()..=most),
                (now, Percent::ALL),
            ))
            .or_else(|| self.capacity.place(*scope, &available_now, &(fewest..=most)))?;
            // A sweep may still be leaving the reservation's own hosts. Wait for them before taking more expensive ones.
            let cost = |shares| self.capacity.cost_of(request, shares, span);
            let costs_more = !booked.shares.is_empty() && cost(&shares) > cost(&booked.shares);
            (is_overdue || !costs_more).then_some(Booking { span, shares })
        })
    }
}
