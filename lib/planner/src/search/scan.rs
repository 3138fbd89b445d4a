//! Visits a request's possible starts in order of time, and selects hosts for each.
//!
//! When a constraint rules out a start, the scan skips to the next breakpoint. A breakpoint is a start at which either end of the
//! span meets a change of hosts, limits or prices. Between two breakpoints the same hosts are free, and each host's cost is
//! linear. So the lowest cost is at a breakpoint too.

use std::{cmp::Reverse, ops::RangeInclusive};

use gleaner_units::{Credits, Duration, Hazard, Instant, Percent};

use super::{
    constraints::{Constraint, Constraints},
    openings::{FeasibleStart, Openings},
    selection::{CostRank, HostChooser},
    tolerance::Tolerance,
};
use crate::{
    model::HORIZON,
    supply::{Booking, total},
};

/// After this many breakpoints, the scan steps over changes of hosts by at least an hour, or by their distance from now divided
/// by `RESOLUTION_DIVISOR` if that is more.
const EXACT_BREAKPOINTS: usize = 48;
const RESOLUTION_DIVISOR: u64 = 8;
const HOUR: Duration = Duration::from_hours(1);
pub(super) const DAY: Duration = Duration::from_hours(24);
/// A later start must cost less than this fraction of an earlier one.
const WORTH_WAITING: f64 = 0.99;

pub(crate) struct Scan<'a> {
    selector: HostChooser<'a>,
    /// The highest risk of a start now. The selector has the limit for later starts.
    limit_now: Percent,
    openings: Openings<'a>,
    /// The next start to try, and the last.
    from: Instant,
    last: Instant,
    /// Starts at which even the cheapest hosts cost more than this are skipped.
    max_useful_cost: Credits,
    breakpoints_seen: usize,
    /// The last start that was ruled out, and why.
    pub(super) rejected: Option<(Instant, Constraint)>,
    /// No request of this shape can start before this time, whatever its namespace and its funds.
    pub(super) bound: Instant,
    /// Whether every start so far was ruled out only by the timeline's counts or by the risk, so that `bound` still advances.
    is_bound_cacheable: bool,
}

impl<'a> Scan<'a> {
    pub fn new(
        selector: HostChooser<'a>,
        tolerance: Tolerance,
        starts: RangeInclusive<Instant>,
    ) -> Self {
        let Constraints { capacity, work, .. } = selector.constraints;
        let (from, last) = starts.into_inner();
        Self {
            selector: selector.with_max_risk(tolerance.target),
            limit_now: tolerance.limit,
            openings: Openings::new(capacity, work.scope, work.shape(Percent::ALL)),
            from,
            last,
            max_useful_cost: Credits::MAX,
            breakpoints_seen: 0,
            rejected: None,
            bound: from,
            is_bound_cacheable: true,
        }
    }

    /// Returns the earliest option.
    pub fn earliest(&mut self) -> Option<Booking> {
        let mut booking = self.next_option()?;
        // While prices fall, the first affordable start may lie between two breakpoints.
        if let Some((mut too_early, Constraint::Funds)) = self.rejected {
            while too_early < booking.span.from.previous() {
                let half = booking.span.from.since(too_early).as_secs() / 2;
                let middle = too_early + Duration::from_secs(half);
                let span = self.selector.constraints.request.starting(middle);
                match self.selector.select(span) {
                    Some(sooner) => booking = sooner,
                    None => too_early = middle,
                }
            }
        }
        Some(booking)
    }

    /// Returns options from the earliest to the cheapest. Each has more hosts than the one before, or as many hosts at a lower
    /// cost.
    pub fn improving_options(mut self) -> Vec<Booking> {
        let Constraints { request, pricing, .. } = self.selector.constraints;
        if pricing.applies() {
            self.selector.cost_rank = CostRank::First;
        }
        self.last = self.last.min(self.from + HORIZON);
        self.is_bound_cacheable = false;
        let mut found = Vec::new();
        let mut best = (0, Reverse(Credits::ZERO));
        while let Some(booking) = self.next_option() {
            let hosts = total(&booking.shares);
            let cost = pricing.cost(&booking);
            self.skip_to_breakpoint(booking.span.from);
            if (hosts, Reverse(cost)) >= best {
                let lower = cost.scaled(WORTH_WAITING).saturating_sub(Credits::from_thousandths(1));
                best = (hosts, Reverse(lower));
                found.push(booking);
                if hosts == request.max_hosts() && cost == Credits::ZERO {
                    break;
                } else if hosts == request.max_hosts() {
                    self.max_useful_cost = lower;
                }
            }
        }
        found
    }

    fn next_option(&mut self) -> Option<Booking> {
        let constraints @ Constraints { capacity, request, .. } = self.selector.constraints;
        loop {
            let opening = self.openings.earliest(self.from..=self.last);
            if self.is_bound_cacheable {
                let (Ok(FeasibleStart { start: bound, .. }) | Err(bound)) = opening;
                self.bound = bound;
            }
            let FeasibleStart { start, usable } = opening.ok()?;
            if self.is_too_expensive_until_prices_change(start) {
                self.rejected = Some((start, Constraint::Funds));
                self.skip(start, constraints.next_price_change(start));
                continue;
            }
            let mut selector = self.selector;
            if start == capacity.now() {
                selector = selector.with_max_risk(self.limit_now);
            } else if self.is_bound_cacheable && !selector.minimizes_cost() {
                // Comparing prices is slow, and a promise's hosts are chosen again when it starts. So the common case skips it.
                selector.cost_rank = CostRank::Ignored;
            }
            let usable = capacity.usable_from(start, usable);
            match selector.select_from(usable, request.starting(start)) {
                Ok(booking) => return Some(booking),
                Err(constraint) => self.reject(start, constraint),
            }
        }
    }

    /// Moves to the next start that `constraint` may allow.
    fn reject(&mut self, start: Instant, constraint: Constraint) {
        let constraints = self.selector.constraints;
        let now = constraints.capacity.now();
        let is_new = self.rejected.replace((start, constraint)).is_none_or(|it| it.1 != constraint);
        self.is_bound_cacheable &= constraint == Constraint::Risk && start > now;
        match constraint {
            _ if is_new && constraints.is_permanent(constraint) => self.from = Instant::NEVER,
            // The forecast is hourly, and a start that is days away will be planned again, so coarse steps are enough.
            Constraint::Risk if self.is_bound_cacheable => {
                self.from = start.next(if start < now + DAY { Hazard::STEP } else { HOUR });
            }
            Constraint::Limits => self.skip(start, constraints.next_limit_change(start)),
            Constraint::Funds => {
                self.max_useful_cost = self.max_useful_cost.min(constraints.max_cost);
                self.skip_to_breakpoint(start);
            }
            _ => self.skip_to_breakpoint(start),
        }
    }

    fn skip_to_breakpoint(&mut self, start: Instant) {
        let constraints = self.selector.constraints;
        let now = constraints.capacity.now();
        // Only a start now needs hosts that are already vacant, so the next moment is a breakpoint.
        if start == now {
            return self.skip(start, now + Instant::TICK);
        }
        let mut next = constraints.next_supply_change(start);
        self.breakpoints_seen += 1;
        if self.breakpoints_seen > EXACT_BREAKPOINTS {
            let step = Duration::from_secs(start.since(now).as_secs() / RESOLUTION_DIVISOR);
            next = next.max(start + step.max(HOUR));
        }
        let policy = constraints.next_limit_change(start).min(constraints.next_price_change(start));
        self.skip(start, next.min(policy));
    }

    /// Moves on from `start` to `next`. The last start is always tried, since a deadline may make it the cheapest.
    fn skip(&mut self, start: Instant, next: Instant) {
        self.from = if start < self.last { next.min(self.last) } else { Instant::NEVER };
    }

    /// Whether even the cheapest hosts, free or not, cost too much at each start from `start` until a price next changes.
    fn is_too_expensive_until_prices_change(&self, start: Instant) -> bool {
        let Constraints { capacity, work, request, pricing, .. } = self.selector.constraints;
        let members = &capacity.scopes[work.scope].members;
        let price = |class| capacity.classes[class].price;
        let least_cost = |start| {
            // Neighbours mostly cost the same.
            let alike = members.chunk_by(|a, b| price(a.class) == price(b.class));
            let prices = alike.map(|alike| pricing.price(alike[0].class, request.starting(start)));
            prices.min().unwrap_or_default().times(request.min_hosts())
        };
        let is_over = |start| start == Instant::NEVER || least_cost(start) > self.max_useful_cost;
        let change = || self.selector.constraints.next_price_change(start).min(self.last);
        self.max_useful_cost < Credits::MAX && is_over(start) && is_over(change())
    }
}
