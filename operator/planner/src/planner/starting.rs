//! Naming hosts: for the bookings whose time has come, and for requests that fit a gap.

use std::{cmp::Reverse, collections::BinaryHeap};

use gleaner_units::Span;

use super::{Planner, State, Work};
use crate::{Cause, Grant, PATIENCE, Ticket, frontier::Shape, pool::total, timeline::Booking};

impl Planner {
    pub(super) fn start(&mut self, ticket: Ticket, Booking { span, shares }: &Booking) {
        self.grant(ticket, Grant { hosts: self.board.name(shares), until: span.until });
    }

    pub(super) fn start_due(&mut self) {
        let now = self.board.now();
        let due = self.bookings.iter().filter(|(_, booking)| booking.span.from <= now);
        let sharers = self.shared.iter().filter(|ticket| self.bookings.contains_key(ticket));
        let mut tickets: Vec<_> = due.map(|(ticket, _)| ticket).chain(sharers).copied().collect();
        tickets.sort_unstable();
        tickets.dedup();
        for ticket in tickets {
            // Another's move may have started it.
            let Some(booked) = self.bookings.remove(&ticket) else { continue };
            self.board.timeline.lift(booked.span, &booked.shares);
            if self.join_shared(ticket) {
                self.board.timeline.loosen(now);
                self.board.has_slack = true;
            } else if let Some(actual) = self.realise(ticket, &booked) {
                if actual.shares != booked.shares {
                    self.board.timeline.loosen(now);
                }
                self.start(ticket, &actual);
            } else if now < (booked.span.from + PATIENCE).min(booked.span.until)
                || self.work[&ticket].request.is_reservation()
            {
                self.book(ticket, booked);
            } else {
                self.board.timeline.loosen(now);
                self.relocate(ticket, booked.span.from, Cause::Overdue);
            }
        }
    }

    /// The best hosts at hand for a booking that is due, and out of the timeline. One
    /// that is a little late keeps its end if it must, and so delays no other.
    fn realise(&self, ticket: Ticket, booked: &Booking) -> Option<Booking> {
        let (Work { request, scope, .. }, now) = (&self.work[&ticket], self.board.now());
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
            let at_hand = self.board.at_hand(self.board.usable(*scope, span));
            Some(Booking {
                span,
                shares: self.board.place(*scope, &at_hand, &(fewest..=request.most()))?,
            })
        })
    }

    /// Starts the requests with no promise that fit now, oldest first.
    pub(super) fn backfill(&mut self) {
        if !self.rules.backfills {
            return;
        }
        let mut candidates: BinaryHeap<_> = self.candidates().into_iter().map(Reverse).collect();
        while let Some(Reverse(ticket)) = candidates.pop() {
            if self.state(ticket) != Some(&State::Queued) {
                continue;
            }
            if !self.join_shared(ticket) {
                let Work { request, scope, .. } = &self.work[&ticket];
                let fits = request.fewest() <= self.board.vacancies;
                let option =
                    fits.then(|| self.board.option(*scope, request, self.board.now(), None));
                let Some(booking) = option.flatten() else { continue };
                self.start(ticket, &booking);
            }
            let Work { request, scope, .. } = &self.work[&ticket];
            candidates.extend(self.queue.first_like(request, *scope).map(Reverse));
        }
    }

    /// The oldest of each size and duration for which there is a gap, and the shared jobs, which may need none.
    fn candidates(&self) -> Vec<Ticket> {
        let mut candidates: Vec<_> = self.shared.iter().copied().collect();
        for ((hosts, scope), durations) in self.queue.unpromised(self.board.vacancies) {
            let has_gap = |duration| self.board.has_gap_now(scope, Shape { hosts, duration });
            if durations.first_key_value().is_some_and(|(&shortest, _)| has_gap(shortest)) {
                let durations: Vec<_> = durations.iter().collect();
                let fitting =
                    &durations[..durations.partition_point(|&(&duration, _)| has_gap(duration))];
                candidates.extend(fitting.iter().filter_map(|(_, alike)| alike.first()));
            }
        }
        candidates
    }
}
