//! Picks the option that a request prefers: the earliest, or the cheapest that meets its deadline.

#[cfg(test)]
mod tests;

use std::ops::RangeInclusive;

use gleaner_units::{Credits, Duration, Hazard, Instant, Percent, Span};

use super::{
    constraints::Constraint,
    scan::{DAY, Scan},
    selection::HostChooser,
    tolerance::Tolerance,
    work::PlanEntry,
};
use crate::supply::{Booking, Capacity, Shape};

pub(crate) const WEEK: Duration = Duration::from_hours(7 * 24);
/// How long a request's risk tolerance stays valid before it is worked out again.
const ASSESSMENT_LIFETIME: Duration = Duration::from_hours(12);
/// The most breaks that an estimate of the finish simulates. Any remaining work is assumed to run without a break.
const MOST_BREAKS: usize = 64;

/// A search for one request's options. It changes nothing but the timeline's cached search bounds.
pub(crate) struct Search<'a> {
    capacity: &'a mut Capacity,
    work: &'a PlanEntry,
    ignores_funds: bool,
    /// What ruled out the last start at which enough hosts were free.
    pub obstacle: Option<Constraint>,
}

impl<'a> Search<'a> {
    pub fn new(capacity: &'a mut Capacity, work: &'a PlanEntry) -> Self {
        Self { capacity, work, ignores_funds: false, obstacle: None }
    }

    /// Returns the best option at the request's own tolerance, if that option starts by `latest`.
    pub fn option(&mut self, latest: Instant) -> Option<Booking> {
        self.option_at(self.work.tolerance, latest)
    }

    /// Whether the request could start by `latest` if it had the funds. The request's booking may be in the timeline.
    pub fn has_gap(mut self, latest: Instant) -> bool {
        self.ignores_funds = true;
        self.earliest(self.work.tolerance, latest).is_some()
    }

    /// Returns the best option, and the risk tolerance that it needs.
    ///
    /// The request keeps its own tolerance if that can be met within a week of its arrival, or within a day of its first option
    /// at any risk. Otherwise the tolerance is relaxed to about the lowest risk in that period.
    pub fn best_option(&mut self, arrived: Instant) -> Option<(Booking, Tolerance)> {
        let wanted = Tolerance::of(self.work.request.max_risk);
        if !self.capacity.hazards.can_delay(&self.work.request) {
            return Some((self.option_at(wanted, Instant::NEVER)?, wanted));
        }
        let last = self.work.shape(Percent::ALL).reaching(self.capacity.end).previous();
        if let Some(booking) = self.option_at(wanted, last.min(arrived + WEEK)) {
            return Some((booking, wanted));
        }
        let first = self.option_at(Tolerance::ANY, Instant::NEVER)?.span.from;
        let latest = (arrived + WEEK).max(first + DAY).min(last).max(first);
        if let Some(booking) = self.option_at(wanted, latest) {
            return Some((booking, wanted));
        }
        let risks = wanted.fallback_risks();
        let index =
            risks.partition_point(|&it| self.option_at(Tolerance::exactly(it), latest).is_none());
        let tolerance = wanted.relaxed(*risks.get(index)?);
        Some((self.option_at(tolerance, latest)?, tolerance))
    }

    /// Estimates the option of a request without a promise, behind other work that lasts until `busy_until`.
    pub fn estimate(mut self, arrived: Instant, busy_until: Instant) -> Option<Booking> {
        // The forecast repeats weekly, so if no start in that week is safe, no later start is.
        let is_risk_limited = self.capacity.hazards.can_delay(&self.work.request);
        let latest = if is_risk_limited { busy_until + WEEK } else { Instant::NEVER };
        self.option(latest).or_else(|| Some(self.best_option(arrived)?.0))
    }

    fn option_at(&mut self, tolerance: Tolerance, latest: Instant) -> Option<Booking> {
        let mut booking = self.earliest(tolerance, latest)?;
        let selector = HostChooser::new(self.capacity, self.work);
        if selector.minimizes_cost() {
            let starts = booking.span.from..=self.work.request.last_start();
            let options = Scan::new(selector, tolerance, starts).improving_options();
            let is_timely = |option: &Booking| is_in_time(self.capacity, self.work, option);
            booking = options.into_iter().rfind(is_timely).unwrap_or(booking);
            self.obstacle = Some(Constraint::Funds);
        }
        let is_now = booking.span.from == self.capacity.now();
        let limit = if is_now { tolerance.limit } else { tolerance.target };
        (booking.span.from <= latest).then(|| selector.with_max_risk(limit).stretch(booking))
    }

    fn earliest(&mut self, tolerance: Tolerance, latest: Instant) -> Option<Booking> {
        let now = self.capacity.now();
        let target = self.capacity.hazards.effective_limit(&self.work.request, tolerance.target);
        if target == Percent::ALL {
            return self.scan(self.work.shape(target), tolerance, now..=latest);
        }
        // A start now may exceed the target risk, so the cached bounds for the target apply only to later starts.
        self.scan(self.work.shape(Percent::ALL), tolerance, now..=latest.min(now)).or_else(|| {
            let is_risky = self.obstacle == Some(Constraint::Risk);
            let next = now.next(if is_risky { Hazard::STEP } else { Instant::TICK });
            (next <= latest)
                .then(|| self.scan(self.work.shape(target), tolerance, next..=latest))?
        })
    }

    /// Scans the starts that earlier searches have not ruled out for `shape`, and caches how far it got.
    fn scan(
        &mut self,
        shape: Shape,
        tolerance: Tolerance,
        starts: RangeInclusive<Instant>,
    ) -> Option<Booking> {
        let (first, latest) = starts.into_inner();
        let cached = self.capacity.timeline.search_bound(self.work.scope, shape);
        let (known, from) = cached.unwrap_or((first, first));
        self.obstacle = None;
        if from > latest {
            return None;
        }
        let mut selector = HostChooser::new(self.capacity, self.work);
        if self.ignores_funds {
            selector = selector.with_max_cost(Credits::MAX);
        }
        let mut scan = Scan::new(selector, tolerance, from.max(first)..=latest);
        let booking = scan.earliest();
        self.obstacle = scan.rejected.map(|(_, constraint)| constraint);
        let bound = scan.bound;
        if bound > known.max(first) {
            self.capacity.timeline.record_bound(self.work.scope, shape, bound);
        }
        booking
    }
}

/// Works out what risk a request without a booking must tolerate, and returns its best option.
pub(crate) fn assess(
    capacity: &mut Capacity,
    work: &mut PlanEntry,
    arrived: Instant,
) -> Option<Booking> {
    work.assessed = capacity.hazards.can_delay(&work.request).then(|| capacity.now());
    let (booking, tolerance) = Search::new(capacity, work).best_option(arrived)?;
    work.tolerance = tolerance;
    Some(booking)
}

/// Whether the forecast can delay a request, and the request has no recent assessment.
pub(crate) fn needs_assessment(capacity: &Capacity, work: &PlanEntry) -> bool {
    capacity.hazards.can_delay(&work.request)
        && work.assessed.is_none_or(|time| time + ASSESSMENT_LIFETIME <= capacity.now())
}

/// Returns when all the work finishes if it begins with `span`. Work that can stop resumes at each next opportunity.
pub(crate) fn finish(capacity: &Capacity, work: &PlanEntry, mut span: Span) -> Instant {
    let selector = HostChooser::new(capacity, work);
    let mut left = work.request.total_duration();
    // A break costs a restart, and the work since the last checkpoint.
    let loss = Duration::from_secs(work.request.duration.as_secs() / 2);
    for _ in 0..MOST_BREAKS {
        let length = span.until.since(span.from);
        if length >= left {
            break;
        }
        let starts = span.until..=Instant::NEVER;
        let mut scan = Scan::new(selector.with_max_cost(Credits::MAX), Tolerance::ANY, starts);
        let Some(next) = scan.earliest() else { break };
        left = left.saturating_sub(length.saturating_sub(loss));
        span = selector.stretch(next).span;
    }
    span.from + left
}

pub(crate) fn is_in_time(capacity: &Capacity, work: &PlanEntry, booking: &Booking) -> bool {
    let span = || HostChooser::new(capacity, work).stretch(booking.clone()).span;
    work.request.booking_deadline().is_none_or(|it| finish(capacity, work, span()) <= it)
}
