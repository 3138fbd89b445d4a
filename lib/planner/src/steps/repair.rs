//! Finds the bookings that can no longer be kept, because of lost hosts, a lack of funds or a rise in risk, and rebooks them.

use gleaner_units::Credits;

use super::{
    promises::{self, Displaced},
    reservations,
};
use crate::{
    model::Cause,
    schedule::Schedule,
    search::{HostChooser, Pricing, RiskMeter},
    supply::Booking,
};

/// Resolves overbooking in each class. The youngest promises are moved first, and reservations last.
pub(crate) fn overbooking(schedule: &mut Schedule) {
    let mut lifted = Vec::new();
    let mut lifted_reservations = Vec::new();
    for (class, span, cause) in std::mem::take(&mut schedule.capacity.losses) {
        if schedule.capacity.timeline.least(class, span) >= 0 {
            continue;
        }
        let there =
            schedule.bookings().filter(|(_, it)| it.overlaps(span) && it.hosts_in(class) > 0);
        let there: Vec<_> = there.map(|(ticket, booking)| (ticket, booking.span)).collect();
        for (ticket, span) in there.into_iter().rev() {
            if schedule.capacity.timeline.least(class, span) < 0 {
                let is_promise = schedule.promises.contains_key(&ticket);
                let list = if is_promise { &mut lifted } else { &mut lifted_reservations };
                list.extend(schedule.unbook(ticket).map(|booking| (ticket, booking, cause)));
            }
        }
    }
    lifted_reservations.sort_by_key(|&(ticket, ..)| ticket);
    let mut short = Vec::new();
    for (ticket, booking, cause) in lifted_reservations {
        if schedule.capacity.timeline.has_room(&booking) {
            schedule.book(ticket, booking);
        } else {
            short.push((ticket, booking.span.from, cause));
        }
    }
    let mut displaced = Displaced::new();
    promises::restore(schedule, lifted, &mut displaced);
    for (ticket, start, cause) in short {
        reservations::relocate(schedule, ticket, start, cause);
    }
    promises::put_back(schedule, Vec::new(), displaced);
}

/// Rebooks the promises that are no longer affordable. The oldest promises are funded first.
pub(crate) fn funds(schedule: &mut Schedule) {
    let Schedule { capacity, work, .. } = schedule;
    for claim in schedule.promises.values_mut() {
        capacity.timeline.set_earmark(claim, Credits::ZERO);
    }
    let mut unfunded = Vec::new();
    for (&ticket, claim) in &mut schedule.promises {
        let pricing = Pricing::new(capacity, &work[&ticket].request);
        if pricing.cost(&claim.booking) <= pricing.spendable() {
            let earmark = pricing.earmark(&claim.booking);
            capacity.timeline.set_earmark(claim, earmark);
        } else {
            unfunded.push((ticket, claim.booking.span.from));
        }
    }
    for &(ticket, _) in &unfunded {
        schedule.unbook(ticket);
    }
    for (ticket, start) in unfunded {
        promises::relocate(schedule, ticket, start, Cause::Money);
    }
}

/// Moves the promises whose risk has risen sharply.
pub(crate) fn risks(schedule: &mut Schedule) {
    let risky = schedule.promises.iter().filter(|(ticket, claim)| {
        let work = &schedule.work[ticket];
        let meter = RiskMeter::new(&schedule.capacity, &work.request, claim.booking.span.from);
        schedule.capacity.hazards.can_delay(&work.request)
            && meter.of_shares(&claim.booking.shares) > work.tolerance.promise_limit
    });
    for ticket in risky.map(|(&ticket, _)| ticket).collect::<Vec<_>>() {
        let Some(Booking { span, .. }) = schedule.unbook(ticket) else { continue };
        // The promise keeps its start if other hosts are safe at that time, or if no other time is safe any more.
        promises::assess(schedule, ticket);
        let work = &schedule.work[&ticket];
        let free = schedule.capacity.free(work.scope, span);
        let selector = HostChooser::new(&schedule.capacity, work);
        match selector.with_max_risk(work.tolerance.promise_limit).select_from(free, span) {
            Ok(booking) => schedule.book(ticket, booking),
            Err(_) => promises::relocate(schedule, ticket, span.from, Cause::Risk),
        }
    }
}
