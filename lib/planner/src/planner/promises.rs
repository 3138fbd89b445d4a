//! Makes promises, moves them earlier when capacity is freed, and moves as few as possible later when it is lost.

use std::{collections::BTreeMap, mem};

use gleaner_units::{Instant, Span};

use super::{Planner, State, Work};
use crate::{Cause, HostId, Ticket, queue::Turn, timeline::Booking};

/// A booking that was temporarily removed from the timeline, with the cause to report if it cannot be put back.
pub(super) type Lifted = (Ticket, Booking, Cause);

pub(super) fn overlap(a: Span, b: Span) -> bool {
    a.from < b.until && b.from < a.until
}

impl Planner {
    /// Books each request that is owed a promise at its earliest option.
    pub(super) fn promise(&mut self) {
        while let Some((ticket, turn)) = self.queue.next_turn() {
            match turn {
                Turn::Promise => self.book_earliest(ticket),
                Turn::Vetting => match self.assess(ticket) {
                    Some(_) => {
                        self.queue.mark_promisable(ticket, self.work[&ticket].request.namespace);
                    }
                    None => self.set_state(ticket, State::Unschedulable),
                },
            }
        }
    }

    /// Books interrupted jobs again. They keep their original place in the queue.
    pub(super) fn readmit(&mut self) {
        for (ticket, lost) in mem::take(&mut self.resubmitted) {
            if self.state(ticket) == Some(&State::Queued) {
                let lifted = self.book_first(ticket, &lost);
                self.put_back(lifted);
            }
        }
    }

    /// Books a request ahead of the younger promises that use the classes of the `lost` hosts. Removes those promises from the
    /// timeline and returns them, for the caller to put back.
    fn book_first(&mut self, ticket: Ticket, lost: &[HostId]) -> Vec<Lifted> {
        let cause = |booking: &Booking| {
            let has = |&&host: &&HostId| {
                booking
                    .shares
                    .iter()
                    .any(|share| share.0 == self.capacity.class_index.class_of(host))
            };
            lost.iter().find(has).map(|&host| self.capacity.occupancies[host.0].cause(host))
        };
        let younger = self
            .bookings
            .range(ticket..)
            .filter(|(other, _)| !self.work[other].request.is_reservation());
        let behind: Vec<_> =
            younger.filter_map(|(&other, booking)| Some((other, cause(booking)?))).collect();
        let lift = |(other, cause)| Some((other, self.unbook(other)?, cause));
        let lifted = behind.into_iter().filter_map(lift).collect();
        self.book_earliest(ticket);
        lifted
    }

    fn book_earliest(&mut self, ticket: Ticket) {
        if self.join_shared(ticket) {
            return;
        }
        match self.assess(ticket) {
            None => self.set_state(ticket, State::Unschedulable),
            Some(booking) if booking.span.from == self.capacity.now() => {
                self.start(ticket, &booking);
            }
            Some(booking) => self.book(ticket, booking),
        }
    }

    /// Moves promises earlier by rebooking them one at a time, oldest first. Each can return to its old slot, so none moves
    /// later.
    ///
    /// A promise that the forecast can delay is tried only for an immediate start, unless `is_thorough` is set.
    pub(super) fn compress(&mut self, is_thorough: bool) {
        let now = self.capacity.now();
        for (ticket, booking) in &mut self.bookings {
            let (work @ Work { request, scope, tolerance, .. }, start) =
                (&self.work[ticket], booking.span.from);
            if start <= now || request.is_reservation() {
                continue;
            }
            let is_only_for_now = !is_thorough && self.capacity.forecast_can_delay(work);
            let latest = if is_only_for_now { now } else { start.previous() };
            // With no room just before its start, the booking can only move into a gap that ends by that start.
            let may_slide = request.prefers_cheap()
                || self.capacity.has_room_before(*scope, request.fewest(), start);
            let last_gap_start =
                work.shape(tolerance.target).reaching(start).previous().min(latest);
            if !may_slide
                && (last_gap_start < now
                    || self.capacity.earliest(work, *tolerance, last_gap_start, None).is_none())
            {
                continue;
            }
            self.capacity.lift(request, booking);
            if let Some(sooner) = self.capacity.option(work, *tolerance, latest, Some(start)) {
                self.capacity.timeline.invalidate_from(start);
                *booking = sooner;
            }
            self.capacity.book(request, booking);
        }
    }

    /// Returns the requests that had no option to the queue.
    pub(super) fn readmit_displaced(&mut self) {
        for ticket in mem::take(&mut self.aside) {
            self.set_state(ticket, State::Queued);
        }
    }

    /// Resolves overbooking in each class. The youngest promises are moved first, and reservations last.
    pub(super) fn repair(&mut self) {
        let mut lifted = Vec::new();
        for (class, span, cause) in mem::take(&mut self.capacity.losses) {
            if self.capacity.timeline.least(class, span) >= 0 {
                continue;
            }
            let is_there = |booking: &Booking| {
                overlap(booking.span, span) && booking.shares.iter().any(|share| share.0 == class)
            };
            let there = self.bookings.iter().rev().filter(|(_, booking)| is_there(booking));
            let mut there: Vec<_> =
                there.map(|(&ticket, booking)| (ticket, booking.span)).collect();
            there.sort_by_key(|(ticket, _)| self.work[ticket].request.is_reservation());
            for (ticket, span) in there {
                if self.capacity.timeline.least(class, span) < 0 {
                    lifted.extend(self.unbook(ticket).map(|booking| (ticket, booking, cause)));
                }
            }
        }
        self.put_back(lifted);
    }

    /// Returns each booking to its old slot if that is still free. Rebooks the others: reservations first, then the oldest.
    pub(super) fn put_back(&mut self, mut lifted: Vec<Lifted>) {
        let mut displaced = BTreeMap::new();
        loop {
            lifted.sort_by_key(|&(ticket, ..)| self.precedence(ticket));
            for (ticket, booking, cause) in lifted {
                let work = &self.work[&ticket];
                if self.capacity.timeline.has_room(&booking)
                    && self.capacity.can_put_back(&work.request, &booking)
                {
                    self.book(ticket, booking);
                } else {
                    displaced.insert(self.precedence(ticket), (booking.span.from, cause));
                }
            }
            let Some(((_, ticket), (start, cause))) = displaced.pop_first() else { return };
            // Book it ahead of younger promises. Otherwise a brief login would put it behind every younger job permanently.
            lifted = match cause {
                Cause::Taken(host) | Cause::Lost(host) | Cause::Late(host)
                    if !self.can_keep(ticket, start) =>
                {
                    let lifted = self.book_first(ticket, &[host]);
                    self.note_move(ticket, start, cause);
                    lifted
                }
                _ => {
                    self.relocate(ticket, start, cause);
                    Vec::new()
                }
            };
        }
    }

    pub(super) fn precedence(&self, ticket: Ticket) -> (bool, Ticket) {
        (!self.work[&ticket].request.is_reservation(), ticket)
    }

    /// Whether the request can keep its start time on other hosts. A reservation always keeps its start.
    fn can_keep(&mut self, ticket: Ticket, start: Instant) -> bool {
        let work = &self.work[&ticket];
        work.request.is_reservation()
            || self.capacity.option(work, work.tolerance, start, None).is_some()
    }

    /// Rebooks a request at its earliest option. The request was promised `start`, and must have no booking now.
    pub(super) fn relocate(&mut self, ticket: Ticket, start: Instant, cause: Cause) {
        if self.work[&ticket].request.is_reservation() {
            self.book_reservation(ticket);
        } else {
            self.book_earliest(ticket);
        }
        self.note_move(ticket, start, cause);
    }

    fn note_move(&mut self, ticket: Ticket, start: Instant, cause: Cause) {
        // The slot that the request has left may suit other requests.
        (self.capacity.has_slack, self.has_relocated) = (true, true);
        if self.promised_start(ticket).is_none_or(|new| new > start) {
            self.work.entry(ticket).and_modify(|work| work.delay = Some(cause));
        }
    }
}
