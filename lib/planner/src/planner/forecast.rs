//! Applies changes of the forecast to the plan.

use gleaner_units::{Duration, Hazard, Instant, Percent};

use super::{Planner, State};
use crate::{Cause, HostId, Ticket, risk::RiskMeter, timeline::Booking, work::Work};

/// How long a request's risk tolerance stays valid before it is worked out again.
const ASSESSMENT_LIFETIME: Duration = Duration::from_hours(12);

impl Planner {
    /// Sets the hazard of some hosts, each with its own multiplier. Hosts with the same place and `habit` must get the same
    /// hazard.
    pub fn set_hazard(&mut self, hazard: &Hazard, scales: impl IntoIterator<Item = (HostId, f64)>) {
        self.capacity.set_hazard(hazard, scales.into_iter());
    }

    /// An untrusted forecast still affects which hosts are chosen, but delays no work.
    pub fn trust_forecast(&mut self, is_trusted: bool) {
        self.capacity.hazards.are_trusted = is_trusted;
    }

    /// Sets when all hosts go away, as a standing cluster's do. No work waits for a safer start that would run past that time.
    pub fn set_end(&mut self, end: Instant) {
        self.capacity.end = end;
    }

    /// Returns the chance of interruption on a request's granted hosts for a start now, if there is a trusted forecast.
    pub fn risk(&self, ticket: Ticket) -> Option<Percent> {
        let Work { request, state: State::Granted(grant), .. } = self.work.get(&ticket)? else {
            return None;
        };
        self.capacity.hazards.are_usable().then(|| {
            RiskMeter::new(&self.capacity, request, self.capacity.now()).of_hosts(&grant.hosts)
        })
    }

    /// Moves the promises whose risk has risen sharply, and makes the others look for an earlier start. It runs once per step of
    /// the forecast, and returns whether it ran.
    pub(super) fn check_risks(&mut self) -> bool {
        let now = self.capacity.now();
        if now < self.next_risk_check || !self.capacity.hazards.are_known {
            return false;
        }
        (self.next_risk_check, self.capacity.has_slack) = (now.next(Hazard::STEP), true);
        let is_too_risky = |work: &Work, Booking { span, shares }: &Booking| {
            self.capacity.forecast_can_delay(work)
                && !work.request.is_reservation()
                && RiskMeter::new(&self.capacity, &work.request, span.from).of_shares(shares)
                    > work.tolerance.promise_limit
        };
        let risky = self
            .bookings
            .iter()
            .filter(|(ticket, booking)| is_too_risky(&self.work[ticket], booking));
        for ticket in risky.map(|(&ticket, _)| ticket).collect::<Vec<_>>() {
            let Some(booking @ Booking { span, .. }) = self.unbook(ticket) else { continue };
            // The promise keeps its start if other hosts are safe at that time, or if no other time is safe any more.
            self.assess(ticket);
            let work = &self.work[&ticket];
            let usable = self.capacity.usable(work.scope, span);
            match self.capacity.select_hosts(
                work,
                &usable,
                span,
                self.capacity.requirements(work, work.tolerance.promise_limit),
            ) {
                Some(shares) => self.book(ticket, Booking { shares, ..booking }),
                None => self.relocate(ticket, span.from, Cause::Risk),
            }
        }
        true
    }

    /// Works out what risk a request without a booking must tolerate, and returns its earliest option.
    pub(super) fn assess(&mut self, ticket: Ticket) -> Option<Booking> {
        let work = self.work.get_mut(&ticket)?;
        work.assessed = self.capacity.forecast_can_delay(work).then(|| self.capacity.now());
        let (booking, tolerance) = self.capacity.best_option(work, ticket.arrived)?;
        work.tolerance = tolerance;
        Some(booking)
    }

    /// Assesses a request that waits for backfill, unless its last assessment is still valid.
    pub(super) fn reassess(&mut self, ticket: Ticket) {
        let (work, now) = (&self.work[&ticket], self.capacity.now());
        if self.capacity.forecast_can_delay(work)
            && work.assessed.is_none_or(|time| time + ASSESSMENT_LIFETIME <= now)
        {
            self.assess(ticket);
        }
    }
}
