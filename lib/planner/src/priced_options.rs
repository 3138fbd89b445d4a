//! Finds a request's options under limits and prices: the earliest that it can afford, and the cheapest that meets its deadline.
//!
//! A breakpoint is a start time at which either end of the span meets a change of hosts, limits or prices. Between two
//! breakpoints the same hosts are free, and each host's cost is linear. So the lowest cost is at a breakpoint, and only
//! breakpoints are tried.

use std::ops::RangeInclusive;

use gleaner_units::{Credits, Duration, Hazard, Instant, Percent, Span};

use crate::{
    HORIZON,
    capacity::Capacity,
    classes::total,
    search::{self, Opening},
    selection::Requirements,
    timeline::Booking,
    tolerance::Tolerance,
    work::Work,
};

/// After this many breakpoints, the scan steps over changes of hosts by at least an hour, or by their distance from now divided
/// by `RESOLUTION_DIVISOR` if that is more.
const EXACT_BREAKPOINTS: usize = 48;
const RESOLUTION_DIVISOR: u64 = 8;
const HOUR: Duration = Duration::from_hours(1);
/// The most breaks that an estimate of the finish simulates. Any remaining work is assumed to run without a break.
const MOST_BREAKS: usize = 64;
/// A later start must cost less than this fraction of an earlier one.
const WORTH_WAITING: f64 = 0.99;

/// A scan of one request's possible starts, in order of time.
struct StartScan<'a> {
    capacity: &'a Capacity,
    work: &'a Work,
    tolerance: Tolerance,
    requirements: Requirements,
    /// The next start to look at, and the last.
    starts: (Instant, Instant),
    /// The last start that has been ruled out.
    passed: Instant,
    breakpoints_seen: usize,
}

impl Capacity {
    /// Returns the best option in `starts`. The range must begin at the first start for which enough hosts are free.
    pub fn best_priced_option(
        &self,
        work: &Work,
        tolerance: Tolerance,
        starts: RangeInclusive<Instant>,
    ) -> Option<Booking> {
        let (requirements, (first, latest)) =
            (self.requirements(work, Percent::ALL), starts.into_inner());
        let in_time = first..=work.request.last_start();
        let timely = requirements.prefers_cheap.then(|| {
            let improving_options =
                self.improving_options(work, tolerance, in_time, requirements.cost);
            improving_options.into_iter().rfind(|booking| self.is_in_time(work, booking))
        });
        let booking = match timely.flatten() {
            Some(booking) => Some(booking).filter(|booking| booking.span.from <= latest),
            None => StartScan::new(self, work, tolerance, first..=latest, requirements).soonest(),
        }?;
        let limit = self.risk_at(work, tolerance, booking.span.from);
        Some(self.stretch(work, booking, limit))
    }

    /// Returns options from the earliest to the cheapest. Each has more hosts than the one before, or as many hosts at a lower
    /// cost.
    pub fn improving_options(
        &self,
        work: &Work,
        tolerance: Tolerance,
        starts: RangeInclusive<Instant>,
        most: Credits,
    ) -> Vec<Booking> {
        let (request, (first, last)) = (&work.request, starts.into_inner());
        let requirements = Requirements { risk: Percent::ALL, cost: most, prefers_cheap: true };
        let mut start_scan =
            StartScan::new(self, work, tolerance, first..=last.min(first + HORIZON), requirements);
        let (mut found, mut best) = (Vec::new(), (0, Credits::ZERO));
        while let Some(booking) =
            start_scan.next(if best.0 == request.most() { best.1 } else { most })
        {
            let (hosts, cost) = (total(&booking.shares), self.cost(request, &booking));
            if hosts > best.0 || (hosts == best.0 && cost <= best.1) {
                best = (
                    hosts,
                    cost.scaled(WORTH_WAITING).saturating_sub(Credits::from_thousandths(1)),
                );
                found.push(booking);
                if cost == Credits::ZERO && hosts == request.most() {
                    break;
                }
            }
        }
        found
    }

    /// Returns when all the work finishes if it begins with `span`. Work that can stop resumes at each next opportunity.
    pub fn finish(&self, work: &Work, mut span: Span) -> Instant {
        let (request, requirements) = (
            &work.request,
            Requirements { cost: Credits::MAX, ..self.requirements(work, Percent::ALL) },
        );
        // A break costs a restart, and the work since the last checkpoint.
        let (mut left, loss) =
            (request.whole(), Duration::from_secs(request.duration.as_secs() / 2));
        for _ in 0..MOST_BREAKS {
            let length = span.until.since(span.from);
            if length >= left {
                break;
            }
            let mut start_scan = StartScan::new(
                self,
                work,
                Tolerance::ANY,
                span.until..=Instant::NEVER,
                requirements,
            );
            let Some(next) = start_scan.next(Credits::MAX) else { break };
            left = left.saturating_sub(length.saturating_sub(loss));
            span = self.stretch(work, next, Percent::ALL).span;
        }
        span.from + left
    }

    pub fn is_in_time(&self, work: &Work, booking: &Booking) -> bool {
        let span = || self.stretch(work, booking.clone(), Percent::ALL).span;
        work.request.due().is_none_or(|deadline| self.finish(work, span()) <= deadline)
    }

    fn risk_at(&self, work: &Work, tolerance: Tolerance, start: Instant) -> Percent {
        if start == self.now() {
            tolerance.limit
        } else {
            self.effective_limit(work, tolerance.target)
        }
    }
}

impl<'a> StartScan<'a> {
    fn new(
        capacity: &'a Capacity,
        work: &'a Work,
        tolerance: Tolerance,
        starts: RangeInclusive<Instant>,
        requirements: Requirements,
    ) -> Self {
        let (first, last) = starts.into_inner();
        let last = if capacity.can_be_promised(work) { last } else { last.min(capacity.now()) };
        Self {
            capacity,
            work,
            tolerance,
            requirements,
            starts: (first, last),
            passed: first,
            breakpoints_seen: 0,
        }
    }

    /// Returns the earliest affordable option. When prices fall, that may lie before a breakpoint, so it is found by binary
    /// search.
    fn soonest(mut self) -> Option<Booking> {
        let mut booking = self.next(self.requirements.cost)?;
        while self.requirements.cost < Credits::MAX && self.passed < booking.span.from.previous() {
            let half = booking.span.from.since(self.passed).as_secs() / 2;
            let middle = self.passed + Duration::from_secs(half);
            match self.try_at(middle) {
                Some(sooner) => booking = sooner,
                None => self.passed = middle,
            }
        }
        Some(booking)
    }

    /// Returns the next option. It may skip starts at which every option costs more than `max_useful_cost`.
    fn next(&mut self, max_useful_cost: Credits) -> Option<Booking> {
        let (capacity, Work { request, scope, .. }) = (self.capacity, self.work);
        let shape = self.work.shape(Percent::ALL);
        loop {
            let (from, last) = self.starts;
            let Opening { start, .. } =
                search::earliest(&capacity.timeline, &capacity.scopes[*scope], shape, from..=last)
                    .ok()?;
            let (limits, prices) =
                (self.next_limit_breakpoint(start), self.next_price_breakpoint(start));
            let (found, breakpoint) =
                if capacity.allowed(request, request.starting(start)) < request.fewest() {
                    (None, limits)
                } else if self.least_cost(start).min(self.least_cost(prices.min(last)))
                    > max_useful_cost
                {
                    (None, prices)
                } else {
                    (self.try_at(start), self.next_host_breakpoint(start).min(limits).min(prices))
                };
            self.starts.0 = if start < last { breakpoint.min(last) } else { Instant::NEVER };
            if found.is_some() {
                return found;
            }
            self.passed = start;
        }
    }

    fn try_at(&self, start: Instant) -> Option<Booking> {
        let Self { capacity, work, .. } = *self;
        let span = work.request.starting(start);
        let usable = capacity.usable(work.scope, span);
        let usable = if start == capacity.now() { capacity.available_now(usable) } else { usable };
        let requirements = Requirements {
            risk: capacity.risk_at(work, self.tolerance, start),
            ..self.requirements
        };
        Some(Booking { span, shares: capacity.select_hosts(work, &usable, span, requirements)? })
    }

    /// Returns a lower bound on the cost at `start`, ignoring whether the hosts are free.
    fn least_cost(&self, start: Instant) -> Credits {
        let (capacity, Work { request, scope, .. }) = (self.capacity, self.work);
        if start == Instant::NEVER {
            return Credits::MAX;
        }
        let paid = request.paid_for(request.starting(start));
        // Neighbours mostly cost the same.
        let members = &capacity.scopes[*scope].members;
        let alike = members.chunk_by(|a, b| {
            capacity.class_index[a.class].price == capacity.class_index[b.class].price
        });
        let prices = alike.map(|alike| capacity.price(request, alike[0].class, paid));
        prices.min().unwrap_or_default().times(request.fewest())
    }

    fn next_limit_breakpoint(&self, start: Instant) -> Instant {
        let (capacity, request) = (self.capacity, &self.work.request);
        let Some(access) = capacity.access_of(request) else { return Instant::NEVER };
        breakpoint(request.starting(start), |time| {
            access
                .limits
                .next_change(time)
                .min(capacity.timeline.next_held(request.namespace, time))
        })
    }

    fn next_price_breakpoint(&self, start: Instant) -> Instant {
        let request = &self.work.request;
        breakpoint(request.paid_for(request.starting(start)), |time| self.capacity.next_price(time))
    }

    /// Returns the next breakpoint at which the usable hosts change. A change of risk counts too. So does the moment after now,
    /// because only a start now needs hosts that are already vacant.
    fn next_host_breakpoint(&mut self, start: Instant) -> Instant {
        let (capacity, work) = (self.capacity, self.work);
        if start == capacity.now() {
            return start + Instant::TICK;
        }
        let profiles = || {
            capacity.scopes[work.scope].members.iter().map(|it| capacity.timeline.profile(it.class))
        };
        let mut next = breakpoint(work.request.starting(start), |time| {
            let load = work
                .request
                .bisection
                .map_or(Instant::NEVER, |_| capacity.timeline.next_load(time));
            profiles().map(|profile| profile.next_change(time)).fold(load, Instant::min)
        });
        if capacity.effective_limit(work, self.tolerance.target) < Percent::ALL {
            next = next.min(start.next(Hazard::STEP));
        }
        self.breakpoints_seen += 1;
        let step = HOUR
            .max(Duration::from_secs(start.since(capacity.now()).as_secs() / RESOLUTION_DIVISOR));
        if self.breakpoints_seen > EXACT_BREAKPOINTS { next.max(start + step) } else { next }
    }
}

/// Returns the next start at which either end of `span` meets a change.
fn breakpoint(span: Span, next_change: impl Fn(Instant) -> Instant) -> Instant {
    next_change(span.from).min(next_change(span.until).earlier_by(span.until.since(span.from)))
}
