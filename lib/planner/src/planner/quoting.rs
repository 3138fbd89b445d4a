//! Quotes a request's options and their costs, and works out by how much it would miss its deadline or its budget.

use gleaner_units::{Credits, Instant, Percent, Span};

use super::{Planner, State, Work};
use crate::{
    Refusal, Request, Ticket, capacity::Capacity, classes::total, risk::RiskMeter,
    timeline::Booking, tolerance::Tolerance,
};

/// One way to run a request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Choice {
    pub span: Span,
    pub hosts: usize,
    /// The chance of interruption, if there is a trusted forecast.
    pub risk: Option<Percent>,
    pub cost: Credits,
}

/// How a request misses its deadline or its budget. The default value means that it misses neither.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Shortfall {
    /// When the work can finish, if that is after the deadline.
    pub finish: Option<Instant>,
    /// What the remaining work would cost, if that is more than the request can spend.
    pub cost: Option<Credits>,
}

impl Planner {
    /// Returns the choices from the earliest to the cheapest, ignoring the deadline, the budget and the funds. It books nothing.
    pub fn quote(&mut self, request: Request) -> Result<Vec<Choice>, Refusal> {
        let scope = self.scope_for(&request);
        self.carry_over();
        let work =
            Work::new(Request { deadline: None, budget: None, ..request }, scope, State::Queued);
        let (capacity, request) = (&mut self.capacity, &work.request);
        let funds =
            capacity.access.get_mut(&request.namespace).and_then(|access| access.funds.take());
        let option = capacity.best_option(&work, capacity.now());
        capacity.access.entry(request.namespace).and_modify(|access| access.funds = funds);
        let Some((first, tolerance)) = option else {
            return Err(capacity
                .refusal_by_terms(&work)
                .unwrap_or(Refusal::explain(capacity, request)));
        };
        let choice = |booking: Booking| Choice {
            hosts: total(&booking.shares),
            risk: capacity.hazards.are_usable().then(|| {
                RiskMeter::new(capacity, request, booking.span.from).of_shares(&booking.shares)
            }),
            cost: capacity.cost(request, &booking),
            span: booking.span,
        };
        let starts = first.span.from..=Instant::NEVER;
        Ok(capacity
            .improving_options(&work, tolerance, starts, Credits::MAX)
            .into_iter()
            .map(choice)
            .collect())
    }

    /// Returns when all the work of a request will finish, given that its grant began at `from`.
    pub fn finish(&self, ticket: Ticket, from: Instant) -> Option<Instant> {
        let until = self.grant_of(ticket)?.until;
        Some(self.capacity.finish(&self.work[&ticket], Span { from, until }).max(until))
    }

    /// Returns the shortfall of an elastic request, whether or not the request has hosts.
    pub fn shortfall(&self, ticket: Ticket) -> Shortfall {
        self.work.get(&ticket).map(|work| work.price_ceiling.shortfall).unwrap_or_default()
    }
}

impl Capacity {
    /// Returns the shortfall of a request that is planned for `span`, if it would miss its deadline. Its booking must be out of
    /// the timeline.
    pub(super) fn shortfall(&self, work: &Work, span: Span) -> Option<Shortfall> {
        let deadline = work.request.due()?;
        let finish = Some(self.finish(work, span)).filter(|&finish| finish > deadline)?;
        let timely = self.cheapest_by(work, work.request.last_start());
        let timely = timely.filter(|booking| self.is_in_time(work, booking));
        Some(Shortfall { finish: Some(finish), cost: self.excess(work, timely.as_ref()) })
    }

    /// Returns why a request has no option, if the reason is not a lack of hosts.
    pub(super) fn refusal_by_terms(&self, work: &Work) -> Option<Refusal> {
        let (request, future) = (&work.request, Span { from: self.now(), until: Instant::NEVER });
        let mut limits = self.access_of(request).map(|access| access.limits.over(future));
        let fits = |(_, limits): (Span, crate::Limits)| {
            limits.hosts_for(request.walltime) >= request.fewest()
        };
        if limits.as_mut().is_some_and(|limits| !limits.any(fits)) {
            return Some(Refusal::OverLimit);
        }
        if !self.can_be_promised(work) && Refusal::explain(self, request) == Refusal::NoWindow {
            return Some(Refusal::FirstCall);
        }
        if !self.is_ever_carried(work) && Refusal::explain(self, request) == Refusal::NoWindow {
            return Some(Refusal::NoBisection);
        }
        self.spendable(request).filter(|_| self.is_priced())?;
        let cheapest = match work.state {
            State::Declined { .. } => {
                let start = request.reserved_start()?.max(self.now());
                self.cheapest_of(work, start..=start)
            }
            _ => (self.cheapest_by(work, request.last_start()))
                .or_else(|| self.cheapest_by(work, Instant::NEVER)),
        }?;
        let finish = Some(cheapest.span.from + request.whole())
            .filter(|_| cheapest.span.from > request.last_start());
        self.excess(work, Some(&cheapest)).map(|cost| Refusal::TooExpensive { cost, finish })
    }

    fn cheapest_by(&self, work: &Work, last: Instant) -> Option<Booking> {
        self.cheapest_of(work, self.now()..=last)
    }

    /// Returns the cheapest option in `starts`, on the request's minimum number of hosts.
    fn cheapest_of(
        &self,
        work: &Work,
        starts: std::ops::RangeInclusive<Instant>,
    ) -> Option<Booking> {
        let fewest = work.request.fewest();
        let request = Request { hosts: fewest..=fewest, ..work.request.clone() };
        let least = Work::new(request, work.scope, State::Queued);
        (self.improving_options(&least, work.tolerance, starts.clone(), Credits::MAX).pop())
            .or_else(|| self.improving_options(&least, Tolerance::ANY, starts, Credits::MAX).pop())
    }

    /// Returns the booking's cost, if the request cannot pay it.
    fn excess(&self, Work { request, .. }: &Work, booking: Option<&Booking>) -> Option<Credits> {
        let (cost, spendable) = (self.cost(request, booking?), self.spendable(request)?);
        (cost > spendable).then_some(cost)
    }
}
