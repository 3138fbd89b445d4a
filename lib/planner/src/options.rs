//! Finds a request's options: the start times at which enough hosts are free, and the risk on those hosts is acceptable.

#[cfg(test)]
mod tests;

use std::ops::RangeInclusive;

use gleaner_units::{Duration, Hazard, Instant, Percent, Span};

use crate::{
    capacity::Capacity,
    classes::{Share, Shares, total},
    frontier::Shape,
    placement::place_safely,
    risk::RiskMeter,
    scope::{Group, ScopeId},
    search::{self, Opening, Search},
    timeline::Booking,
    tolerance::Tolerance,
    work::Work,
};

const HOUR: Duration = Duration::from_hours(1);
const DAY: Duration = Duration::from_hours(24);
pub(crate) const WEEK: Duration = Duration::from_hours(7 * 24);

impl Capacity {
    /// Returns the earliest option, and the risk tolerance that it needs.
    ///
    /// The request keeps its own tolerance if that can be met within a week of its arrival, or within a day of its first option
    /// at any risk. Otherwise the tolerance is relaxed to about the lowest risk in that period.
    pub fn best_option(&mut self, work: &Work, arrived: Instant) -> Option<(Booking, Tolerance)> {
        let wanted = Tolerance::of(work.request.max_risk);
        if !self.forecast_can_delay(work) {
            return Some((self.option(work, wanted, Instant::NEVER, None)?, wanted));
        }
        let last = work.shape(Percent::ALL).reaching(self.end).previous();
        if let Some(booking) = self.option(work, wanted, last.min(arrived + WEEK), None) {
            return Some((booking, wanted));
        }
        let first = self.option(work, Tolerance::ANY, Instant::NEVER, None)?.span.from;
        let latest = (arrived + WEEK).max(first + DAY).min(last).max(first);
        if let Some(booking) = self.option(work, wanted, latest, None) {
            return Some((booking, wanted));
        }
        let fallback_risks = wanted.fallback_risks();
        let index = fallback_risks.partition_point(|&risk| {
            self.option(work, Tolerance::exactly(risk), latest, None).is_none()
        });
        let tolerance = wanted.relaxed(*fallback_risks.get(index)?);
        Some((self.option(work, tolerance, latest, None)?, tolerance))
    }

    /// Estimates the option of a request without a promise, behind other work that lasts until `busy_until`.
    pub fn estimate(
        &mut self,
        work: &Work,
        arrived: Instant,
        busy_until: Instant,
    ) -> Option<Booking> {
        // The forecast repeats weekly, so if no start in that week is safe, no later start is.
        let latest = if self.forecast_can_delay(work) { busy_until + WEEK } else { Instant::NEVER };
        self.option(work, work.tolerance, latest, None)
            .or_else(|| Some(self.best_option(work, arrived)?.0))
    }

    /// Returns the best option that starts by `latest`. An option that starts now uses only vacant hosts. `lifted` is the start
    /// of a booking that was removed from the timeline for this search.
    pub fn option(
        &mut self,
        work: &Work,
        tolerance: Tolerance,
        latest: Instant,
        lifted: Option<Instant>,
    ) -> Option<Booking> {
        let first = self.earliest(work, tolerance, latest, lifted)?;
        // Look for cheaper hosts that fit equally well only when the request is about to start.
        let looks_at_prices = self.requirements(work, Percent::ALL).prefers_cheap
            || (self.is_priced() && first.span.from == self.now());
        if !self.has_terms(&work.request) || (!looks_at_prices && self.permits(work, &first)) {
            return Some(first);
        }
        self.is_ever_carried(work)
            .then(|| self.best_priced_option(work, tolerance, first.span.from..=latest))?
    }

    /// Returns the first option on hosts that are safe enough. It ignores limits and prices, so its search bounds are cached for
    /// all namespaces.
    pub fn earliest(
        &mut self,
        work: &Work,
        tolerance: Tolerance,
        latest: Instant,
        lifted: Option<Instant>,
    ) -> Option<Booking> {
        let (now, target) = (self.now(), self.effective_limit(work, tolerance.target));
        let accepts_any_risk = target == Percent::ALL;
        // A future opening is only useful here if the request accepts any risk.
        let last = if accepts_any_risk { latest } else { latest.min(now) };
        let mut next = now.next(Instant::TICK);
        if let Some(Opening { start, usable }) = self.opening(work, last, lifted) {
            let (usable, limit) = if start == now {
                (self.available_now(usable), tolerance.limit)
            } else {
                (usable, target)
            };
            if let Some(shares) = self.choose(work, &usable, start, limit) {
                return Some(self.stretch(
                    work,
                    Booking { span: work.request.starting(start), shares },
                    limit,
                ));
            }
            if accepts_any_risk {
                return self.option_among(work, target, start.next(Instant::TICK)..=latest).ok();
            }
            if self.place(work.scope, &usable, &work.request.hosts).is_some() {
                next = now.next(Hazard::STEP);
            }
        } else if accepts_any_risk {
            return None;
        }
        self.search_from_frontier(work.scope, work.shape(target), next, lifted, |capacity, from| {
            capacity
                .option_among(work, target, from..=latest)
                .map(|booking| (booking.span.from, booking))
        })
    }

    /// Returns the first time at which enough hosts are free, at any risk.
    fn opening(
        &mut self,
        work: &Work,
        latest: Instant,
        lifted: Option<Instant>,
    ) -> Option<Opening> {
        let shape = work.shape(Percent::ALL);
        self.search_from_frontier(work.scope, shape, self.now(), lifted, |capacity, from| {
            let opening = search::earliest(
                &capacity.timeline,
                &capacity.scopes[work.scope],
                shape,
                from..=latest,
            )?;
            Ok((opening.start, opening))
        })
    }

    /// Chooses hosts from `usable` for a start at `start`, within the risk `limit`.
    pub fn choose(
        &self,
        work: &Work,
        usable: &[Share],
        start: Instant,
        limit: Percent,
    ) -> Option<Shares> {
        self.choose_among(work, usable, &work.request.hosts, (start, limit))
    }

    pub fn choose_among(
        &self,
        work: &Work,
        usable: &[Share],
        hosts: &RangeInclusive<usize>,
        (start, limit): (Instant, Percent),
    ) -> Option<Shares> {
        let Work { request, scope, .. } = work;
        if hosts.is_empty() {
            return None;
        }
        if !self.uses_forecast(work) {
            return self.place(*scope, usable, hosts);
        }
        let risk_limit = (&RiskMeter::new(self, request, start), self.effective_limit(work, limit));
        place_safely(&self.class_index, usable, hosts, self.scopes[*scope].bounds, risk_limit)
    }

    /// Lengthens a booking as far as possible, up to the request's `longest`. The start stays, and the number of hosts does not
    /// fall.
    pub fn stretch(&self, work: &Work, mut booking: Booking, limit: Percent) -> Booking {
        let (from, hosts) = (booking.span.from, total(&booking.shares));
        let (mut most, mut requirements) =
            (work.request.longest.as_secs(), self.requirements(work, limit));
        if requirements.prefers_cheap {
            requirements.cost = self.cost(&work.request, &booking);
        }
        while let least = booking.span.until.since(from).as_secs()
            && least < most
        {
            let middle = least + (most - least).div_ceil(2);
            let span = Span { from, until: from + Duration::from_secs(middle) };
            let usable = self.usable(work.scope, span);
            let usable = if from == self.now() { self.available_now(usable) } else { usable };
            match self
                .select_hosts(work, &usable, span, requirements)
                .filter(|shares| total(shares) >= hosts)
            {
                Some(shares) => booking = Booking { span, shares },
                None => most = middle - 1,
            }
        }
        booking
    }

    /// Returns the lowest risk at which the request could start now, or `None` if too few hosts are idle. The hosts of its `own`
    /// booking count as free.
    pub fn risk_now(
        &self,
        Work { request, scope, .. }: &Work,
        own: Option<&Booking>,
    ) -> Option<Percent> {
        let (now, scope) = (self.now(), &self.scopes[*scope]);
        let span = request.starting(now);
        let free = |class| {
            let share = own.and_then(|own| {
                Some((own.span, own.shares.iter().find(|share| share.0 == class)?.1))
            });
            let Some((booked, count)) = share.filter(|(booked, _)| booked.from < span.until) else {
                return self.timeline.free(class, span);
            };
            let (before, during) =
                (Span { until: booked.from, ..span }, Span { from: booked.from, ..span });
            self.timeline.free(class, before).min(self.timeline.free(class, during) + count)
        };
        let meter = RiskMeter::new(self, request, now);
        let least = |group: &Group| {
            let classes = scope.members[group.members.clone()].iter().map(|member| member.class);
            let idle: Shares =
                classes.map(|class| (class, self.idle(class).min(free(class)))).collect();
            (total(&idle) >= request.fewest())
                .then(|| meter.of_shares(&meter.safest(&idle, request.fewest())))
        };
        scope.groups.iter().filter_map(least).min()
    }

    /// Whether the forecast affects which hosts the request gets.
    pub fn uses_forecast(&self, work: &Work) -> bool {
        self.hazards.are_known && work.request.max_risk < Percent::ALL
    }

    /// Whether the forecast also affects when the request starts.
    pub fn forecast_can_delay(&self, work: &Work) -> bool {
        self.uses_forecast(work) && self.hazards.are_trusted
    }

    /// Returns `limit` if the forecast can delay the request, and otherwise 100%.
    pub fn effective_limit(&self, work: &Work, limit: Percent) -> Percent {
        if self.forecast_can_delay(work) { limit } else { Percent::ALL }
    }

    pub fn has_gap_now(&self, scope: ScopeId, shape: Shape) -> bool {
        search::earliest(&self.timeline, &self.scopes[scope], shape, self.now()..=self.now())
            .is_ok()
    }

    /// Whether enough hosts are free just before `start`, so that a booking might begin a moment earlier.
    pub fn has_room_before(&self, scope: ScopeId, hosts: usize, start: Instant) -> bool {
        let (scope, moment) = (&self.scopes[scope], Span { from: start.previous(), until: start });
        scope.groups.iter().filter(|group| group.size >= hosts).any(|group| {
            let members = scope.members[group.members.clone()].iter();
            members.map(|member| self.timeline.free(member.class, moment)).sum::<usize>() >= hosts
        })
    }

    /// Returns the first option in `starts`, judged only by the timeline's counts. The error is a time before which there is
    /// none.
    pub fn option_among(
        &self,
        work: &Work,
        limit: Percent,
        starts: RangeInclusive<Instant>,
    ) -> Result<Booking, Instant> {
        let (scope, shape, (mut from, latest)) =
            (&self.scopes[work.scope], work.shape(limit), starts.into_inner());
        let mut search = Search::new(&self.timeline, scope, shape);
        loop {
            let Opening { start, usable } = search.earliest(from..=latest)?;
            if let Some(shares) = self.choose(work, &usable, start, limit) {
                return Ok(self.stretch(
                    work,
                    Booking { span: work.request.starting(start), shares },
                    limit,
                ));
            }
            // The forecast is hourly, and a start that is days away will be planned again, so coarse steps are enough.
            from = start.next(if start < self.now() + DAY { Hazard::STEP } else { HOUR });
        }
    }

    /// Runs `search` from the first start that earlier searches have not ruled out, and caches how far it got.
    fn search_from_frontier<T>(
        &mut self,
        scope: ScopeId,
        shape: Shape,
        first: Instant,
        lifted: Option<Instant>,
        search: impl FnOnce(&Self, Instant) -> Result<(Instant, T), Instant>,
    ) -> Option<T> {
        let bound = self.timeline.frontier(scope).bound(shape).unwrap_or(first);
        let from = lifted.map_or(bound, |start| shape.reaching(start).min(bound)).max(first);
        let found = search(self, from);
        let (Ok((reached, _)) | Err(reached)) = found;
        if reached > bound.max(first) {
            self.timeline.frontier(scope).learn(shape, reached);
        }
        found.ok().map(|(_, found)| found)
    }
}
