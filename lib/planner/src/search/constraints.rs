//! The constraints on which hosts a request may have, and when. A placement constraint is added here.
//!
//! 1. Add a variant to [`Constraint`].
//! 2. Enforce it in the method for what it restricts:
//!    - how many hosts: [`Constraints::max_hosts`]
//!    - which classes: [`Constraints::check_class`]
//!    - which hosts together: [`Constraints::check_together`]
//!
//!    `check_together` only rejects a choice of hosts. To steer that choice, change `HostChooser::select_from` too.
//! 3. If it changes over time, report its changes in [`Constraints::next_supply_change`], so that the search tries those starts.
//! 4. Tell users about it in `queries/explain.rs` and `queries/refusal.rs`.
//!
//! A fixed property of a single host needs nothing here: the caller leaves such hosts out of [`Request::selection`].

use gleaner_units::{Credits, Hazard, Instant, Percent, Span};

use super::{bisection::Uplinks, pricing::Pricing, risk::RiskMeter, work::PlanEntry};
use crate::{
    model::{Access, Limits, Request},
    supply::{Booking, Capacity, ClassId, Share, Shares, total},
};

/// What rules out a start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Constraint {
    /// Too few hosts are vacant.
    FreeHosts,
    /// Even the safest hosts are too likely to be reclaimed. Placement enforces this, since it also prefers safer hosts.
    Risk,
    /// The namespace may not have so many hosts for so long.
    Limits,
    /// Another department has first call on the hosts.
    FirstCall,
    /// The hosts cost more per hour than an elastic request will pay.
    PriceCeiling,
    /// The hosts cost more than the request can spend.
    Funds,
    /// The uplinks between the hosts have too little spare bandwidth.
    Bisection,
}

/// The constraints on one request. The request's own booking must be out of the timeline.
#[derive(Clone, Copy)]
pub(crate) struct Constraints<'a> {
    pub capacity: &'a Capacity,
    pub work: &'a PlanEntry,
    pub request: &'a Request,
    pub pricing: Pricing<'a>,
    pub access: Option<&'a Access>,
    /// The most that the hosts may cost.
    pub max_cost: Credits,
    /// The highest chance of interruption that the hosts may have.
    pub max_risk: Percent,
}

impl<'a> Constraints<'a> {
    pub fn new(capacity: &'a Capacity, work: &'a PlanEntry) -> Self {
        let request = &work.request;
        let pricing = Pricing::new(capacity, request);
        let access = capacity.access.get(&request.namespace);
        let max_cost = pricing.spendable();
        Self { capacity, work, request, pricing, access, max_cost, max_risk: Percent::ALL }
    }

    /// Limits the risk, provided that the forecast can delay the request.
    pub fn with_max_risk(self, limit: Percent) -> Self {
        Self { max_risk: self.capacity.hazards.effective_limit(self.request, limit), ..self }
    }

    pub fn risk_from(&self, start: Instant) -> RiskMeter<'a> {
        RiskMeter::new(self.capacity, self.request, start)
    }

    /// Returns the most hosts that the request may have throughout `span`.
    pub fn max_hosts(&self, span: Span) -> usize {
        self.max_hosts_alone(span).min(self.headroom(span))
    }

    /// Checks whether the request may use a class from `start`.
    pub fn check_class(&self, class: ClassId, start: Instant) -> Result<(), Constraint> {
        // Another department's hosts are never promised. They can be taken now, while that department has no work for them.
        if self.is_outside_department(class)
            && (start != self.capacity.now() || self.capacity.owner_demand.contains(&class))
        {
            return Err(Constraint::FirstCall);
        }
        if self.work.price_ceiling.is_some_and(|most| self.pricing.hourly(class, start) > most) {
            return Err(Constraint::PriceCeiling);
        }
        Ok(())
    }

    /// Checks whether the request may have these hosts together.
    pub fn check_together(&self, shares: &[Share], span: Span) -> Result<(), Constraint> {
        if self.max_cost < Credits::MAX && self.pricing.cost_of(shares, span) > self.max_cost {
            return Err(Constraint::Funds);
        }
        if !self.uplinks().can_carry(&self.uplinks().loads(shares), span) {
            return Err(Constraint::Bisection);
        }
        Ok(())
    }

    /// Whether a booking meets every constraint but the risk.
    pub fn allow(&self, Booking { span, shares }: &Booking) -> bool {
        total(shares) <= self.max_hosts(*span)
            && shares.iter().all(|share| self.check_class(share.0, span.from).is_ok())
            && self.check_together(shares, *span).is_ok()
    }

    /// Whether an earlier promise may be booked again. A separate step checks its cost.
    pub fn allow_again(&self, Booking { span, shares }: &Booking) -> bool {
        let at_any_cost = Self { max_cost: Credits::MAX, ..*self };
        total(shares) <= self.max_hosts(*span) && at_any_cost.check_together(shares, *span).is_ok()
    }

    /// Whether a constraint rules out every future start, however the timeline changes.
    pub fn is_permanent(&self, constraint: Constraint) -> bool {
        let Capacity { classes, scopes, .. } = self.capacity;

        let hosts = self.request.min_hosts();
        let own = |it| if self.is_outside_department(it) { 0 } else { classes[it].hosts.len() };
        let future = Span { from: self.capacity.now(), until: Instant::NEVER };
        let is_too_tight = |(_, it): (Span, Limits)| it.hosts_for(self.request.walltime) < hosts;
        match constraint {
            Constraint::Limits => self.access.is_some() && self.limits(future).all(is_too_tight),
            Constraint::FirstCall => {
                classes.has_departments && !scopes[self.work.scope].has_group_of(hosts, own)
            }
            Constraint::Bisection => !self.uplinks().can_ever_carry(),
            _ => false,
        }
    }

    /// Returns the next start at which the free hosts, the uplinks' bandwidth or the risk change. The risk counts only if it is
    /// limited.
    pub fn next_supply_change(&self, start: Instant) -> Instant {
        let Capacity { timeline, scopes, .. } = self.capacity;
        let next = breakpoint(self.request.starting(start), |time| {
            let load = self.request.bisection.map_or(Instant::NEVER, |_| timeline.next_load(time));
            let profiles = scopes[self.work.scope].classes().map(|class| timeline.profile(class));
            profiles.map(|profile| profile.next_change(time)).fold(load, Instant::min)
        });
        if self.max_risk < Percent::ALL { next.min(start.next(Hazard::STEP)) } else { next }
    }

    /// Returns the next start at which the namespace's limits, or the hosts that it holds, change.
    pub fn next_limit_change(&self, start: Instant) -> Instant {
        let Some(Access { limits, .. }) = self.access else { return Instant::NEVER };
        let held = |time| self.capacity.timeline.next_held(self.request.namespace, time);
        breakpoint(self.request.starting(start), |time| limits.next_change(time).min(held(time)))
    }

    /// Returns the next start at which a price changes.
    pub fn next_price_change(&self, start: Instant) -> Instant {
        let paid = self.request.paid_for(self.request.starting(start));
        breakpoint(paid, |time| self.capacity.next_price_change(time))
    }

    /// Returns the most hosts that the request may have throughout `span` if its namespace holds no others.
    pub fn max_hosts_alone(&self, span: Span) -> usize {
        let hosts = self.limits(span).map(|(_, limits)| limits.hosts_for(self.request.walltime));
        hosts.min().unwrap_or(usize::MAX)
    }

    /// Returns how many more hosts the request's namespace may have throughout `span`.
    pub fn headroom(&self, span: Span) -> usize {
        let held = |part| self.capacity.timeline.held(self.request.namespace, part);
        let left = |(part, it): (Span, Limits)| Some(it.hosts_at_once?.saturating_sub(held(part)));
        self.limits(span).filter_map(left).min().unwrap_or(usize::MAX)
    }

    pub fn is_outside_department(&self, class: ClassId) -> bool {
        let department = self.capacity.classes[class].department;
        department.is_some() && department != self.access.and_then(|access| access.department)
    }

    /// Returns the hosts that are free throughout `span`, apart from other departments' hosts.
    pub fn free_in_department(&self, span: Span) -> Shares {
        let mut free = self.capacity.free(self.work.scope, span);
        free.retain(|&(class, _)| !self.is_outside_department(class));
        free
    }

    pub fn uplinks(&self) -> Uplinks<'a> {
        Uplinks::new(self.capacity, self.work)
    }

    fn limits(&self, span: Span) -> impl Iterator<Item = (Span, Limits)> {
        self.access.into_iter().flat_map(move |access| access.limits.over(span))
    }
}

/// Returns the next start at which either end of `span` meets a change.
fn breakpoint(span: Span, next_change: impl Fn(Instant) -> Instant) -> Instant {
    next_change(span.from).min(next_change(span.until).earlier_by(span.until.since(span.from)))
}
