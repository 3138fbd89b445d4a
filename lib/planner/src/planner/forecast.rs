//! Following the forecast as it changes.

use gleaner_units::{Duration, Hazard, Instant, Percent};

use super::{Planner, State};
use crate::{Cause, HostId, Ticket, risk::RiskMeter, timeline::Booking, work::Work};

/// How long it holds that a request can, or cannot, ever be as safe as it wants.
const SETTLED: Duration = Duration::from_hours(12);

impl Planner {
    /// For all the hosts of one place and habit, or of several, each with its own multiple of it.
    pub fn set_hazard(&mut self, hazard: &Hazard, scales: impl IntoIterator<Item = (HostId, f64)>) {
        self.capacity.set_hazard(hazard, scales.into_iter());
    }

    /// A forecast that is not trusted chooses among hosts, but holds nothing back.
    pub fn trust_forecast(&mut self, is_trusted: bool) {
        self.capacity.exposures.are_trusted = is_trusted;
    }

    /// When all the hosts go, as a standing cluster's do. No work waits for a safer time past that.
    pub fn set_end(&mut self, end: Instant) {
        self.capacity.end = end;
    }

    /// The chance that a request is interrupted on the hosts that it holds, if it starts now and there is a forecast to trust.
    pub fn risk(&self, ticket: Ticket) -> Option<Percent> {
        let Work { request, state: State::Granted(grant), .. } = self.work.get(&ticket)? else {
            return None;
        };
        self.capacity.exposures.are_sound().then(|| {
            RiskMeter::new(&self.capacity, request, self.capacity.now()).of_hosts(&grant.hosts)
        })
    }

    /// Once in each step of the forecast, moves the promises whose risk has
    /// risen sharply, and has the others look for a sooner time. Says whether it did.
    pub(super) fn check_risks(&mut self) -> bool {
        let now = self.capacity.now();
        if now < self.next_check || !self.capacity.exposures.are_known {
            return false;
        }
        (self.next_check, self.capacity.has_slack) = (now.next(Hazard::STEP), true);
        let is_too_risky = |work: &Work, Booking { span, shares }: &Booking| {
            self.capacity.forecast_can_delay(work)
                && !work.request.is_reservation()
                && RiskMeter::new(&self.capacity, &work.request, span.from).of_shares(shares)
                    > work.tolerance.utmost
        };
        let risky = self
            .bookings
            .iter()
            .filter(|(ticket, booking)| is_too_risky(&self.work[ticket], booking));
        for ticket in risky.map(|(&ticket, _)| ticket).collect::<Vec<_>>() {
            let Some(booking @ Booking { span, .. }) = self.unbook(ticket) else { continue };
            // It stays if other hosts are safe then, or if no other time is any more.
            self.assess(ticket);
            let work = &self.work[&ticket];
            let usable = self.capacity.usable(work.scope, span);
            match self.capacity.select_hosts(
                work,
                &usable,
                span,
                self.capacity.wants(work, work.tolerance.utmost),
            ) {
                Some(shares) => self.book(ticket, Booking { shares, ..booking }),
                None => self.relocate(ticket, span.from, Cause::Risk),
            }
        }
        true
    }

    /// Settles what risk a request with no booking must tolerate, and gives its earliest option.
    pub(super) fn assess(&mut self, ticket: Ticket) -> Option<Booking> {
        let work = self.work.get_mut(&ticket)?;
        work.assessed = self.capacity.forecast_can_delay(work).then(|| self.capacity.now());
        let (booking, tolerance) = self.capacity.best_option(work, ticket.arrived)?;
        work.tolerance = tolerance;
        Some(booking)
    }

    /// The same for one that waits for a gap, unless it is settled.
    pub(super) fn reassess(&mut self, ticket: Ticket) {
        let (work, now) = (&self.work[&ticket], self.capacity.now());
        if self.capacity.forecast_can_delay(work)
            && work.assessed.is_none_or(|time| time + SETTLED <= now)
        {
            self.assess(ticket);
        }
    }
}
