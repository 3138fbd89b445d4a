//! Confirms or declines reservations, and starts them. A reservation that has started is a standing cluster.

use gleaner_units::{Instant, Percent, Span};

use super::promises;
use crate::{
    model::{Cause, Kind, LATE_HOST_GRACE, Request, State, Ticket},
    schedule::Schedule,
    search::{
        Assignment, Constraints, HostChooser, Openings, PlanEntry, Pricing, Scan, Tolerance, WEEK,
        place,
    },
    supply::{Booking, Capacity, Share, total},
};

/// Confirms each new reservation that delays no promise, and declines the others.
pub(crate) fn answer(schedule: &mut Schedule) {
    let is_new = |ticket: &Ticket| schedule.work[ticket].state == State::Pending;
    for ticket in schedule.clusters.iter().copied().filter(is_new).collect::<Vec<_>>() {
        let work @ PlanEntry { request, .. } = &schedule.work[&ticket];
        if let Kind::Reservation { is_confirmed: true, .. } = request.kind {
            book_confirmed(schedule, ticket);
            continue;
        }
        let capacity = &schedule.capacity;
        let span = remaining_span(request, capacity.now());
        let free = capacity.free(work.scope, span);
        let selector = HostChooser::new(capacity, work).with_max_risk(request.max_risk);
        if let Ok(booking) = selector.select_from(free, span) {
            schedule.spend(ticket, selector.constraints.pricing.cost(&booking));
            schedule.book(ticket, booking);
        } else {
            let first_from = |from| first_start(capacity, work, from);
            let earliest = first_from(span.from).or_else(|| first_from(capacity.now()));
            schedule.set_state(ticket, State::Declined { earliest });
        }
    }
}

/// Books a confirmed reservation again, after it has lost the hosts that it had from `start`.
pub(super) fn relocate(schedule: &mut Schedule, ticket: Ticket, start: Instant, cause: Cause) {
    book_confirmed(schedule, ticket);
    promises::note_move(schedule, ticket, start, cause);
}

/// Books a confirmed reservation on as many hosts as it can get. The reservation must have no booking.
fn book_confirmed(schedule: &mut Schedule, ticket: Ticket) {
    let work @ PlanEntry { request, .. } = &schedule.work[&ticket];
    let span = remaining_span(request, schedule.now());
    let allowed = Constraints::new(&schedule.capacity, work).max_hosts(span);
    let most = allowed.clamp(request.min_hosts(), request.max_hosts());
    let find = |Schedule { capacity, work, .. }: &Schedule| {
        let free = Constraints::new(capacity, &work[&ticket]).free_in_department(span);
        place(capacity, &work[&ticket], &free, 1..=most).unwrap_or_default()
    };
    let book = |schedule: &mut Schedule, shares| schedule.book(ticket, Booking { span, shares });
    promises::preempt(schedule, span, request.min_hosts(), find, book);
}

/// Books a reservation again if it is short of hosts. Call it when capacity has been freed.
pub(crate) fn top_up(schedule: &mut Schedule) {
    for ticket in schedule.reservations.keys().copied().collect::<Vec<_>>() {
        if schedule.reservations[&ticket].hosts < schedule.work[&ticket].request.min_hosts() {
            schedule.unbook(ticket);
            book_confirmed(schedule, ticket);
        }
    }
}

pub(super) fn start_due(schedule: &mut Schedule) {
    let due = schedule.reservations.iter().filter(|it| it.1.booking.span.from <= schedule.now());
    for ticket in due.map(|(&ticket, _)| ticket).collect::<Vec<_>>() {
        schedule.try_start(ticket, |Schedule { capacity, .. }, work, booked| {
            best_now(capacity, work, booked).map(|it| Assignment::new(capacity, work, it)).ok_or(())
        });
    }
}

/// Returns the part of a reservation's time that has not yet passed.
pub(crate) fn remaining_span(request: &Request, now: Instant) -> Span {
    let start = if let Kind::Reservation { start, .. } = request.kind { start } else { now };
    Span { from: start.max(now), ..request.starting(start) }
}

/// Returns the first start from `from` on that could be confirmed. It looks one week past the first start with enough hosts.
fn first_start(capacity: &Capacity, work: &PlanEntry, from: Instant) -> Option<Instant> {
    let mut openings = Openings::new(capacity, work.scope, work.shape(Percent::ALL));
    let first = openings.earliest(from..=Instant::NEVER).ok()?.start;
    let tolerance = Tolerance::exactly(work.request.max_risk);
    let mut scan = Scan::new(HostChooser::new(capacity, work), tolerance, first..=first + WEEK);
    Some(scan.earliest()?.span.from)
}

/// Returns the hosts on which a due reservation starts, or `None` if it should wait for its own.
fn best_now(capacity: &Capacity, work: &PlanEntry, booked: &Booking) -> Option<Booking> {
    let span =
        Some(Span { from: capacity.now(), ..booked.span }).filter(|it| it.from < it.until)?;
    let pricing = Pricing::new(capacity, &work.request);
    let confirmed_cost = pricing.cost_of(&booked.shares, span);
    let confirmed_hosts = total(&booked.shares);

    // First choice: the best hosts that meet the constraints and cost no more than was confirmed.
    let selector = HostChooser::new(capacity, work).with_max_cost(confirmed_cost);
    let own = capacity.usable_from(span.from, selector.constraints.free_in_department(span));
    let best = selector.select_from(own, span).ok();
    if let Some(best) = best.filter(|best| total(&best.shares) >= confirmed_hosts) {
        return Some(best);
    }
    // Second choice: the confirmed hosts, whatever has changed since.
    let usable = capacity.usable(work.scope, span);
    let is_usable =
        |&(class, count): &Share| usable.iter().any(|it| it.0 == class && it.1 >= count);
    if confirmed_hosts > 0 && booked.shares.iter().all(is_usable) {
        return Some(Booking { span, shares: booked.shares.clone() });
    }
    // A sweep may still be leaving the confirmed hosts. Wait for a while before taking too few hosts, or dearer ones.
    let is_overdue = span.from >= booked.span.from + LATE_HOST_GRACE;
    let fewest = if is_overdue { 1 } else { confirmed_hosts.clamp(1, work.request.min_hosts()) };
    let shares =
        place(capacity, work, &usable, fewest..=confirmed_hosts.max(work.request.min_hosts()))?;
    let costs_more = confirmed_hosts > 0 && pricing.cost_of(&shares, span) > confirmed_cost;
    (is_overdue || !costs_more).then_some(Booking { span, shares })
}
