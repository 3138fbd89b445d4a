//! Quotes a request's options and their costs.

use gleaner_units::{Credits, Instant, Percent, Span};

use super::refusal::Refusal;
use crate::{
    model::{Request, State},
    search::{HostChooser, PlanEntry, RiskMeter, Scan, Search},
    supply::{Booking, Capacity, ScopeId, total},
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

/// Returns the choices from the earliest to the cheapest, ignoring the deadline, the budget and the funds.
pub(crate) fn quote(
    mut capacity: Capacity,
    request: Request,
    scope: ScopeId,
) -> Result<Vec<Choice>, Refusal> {
    let work =
        PlanEntry::new(Request { deadline: None, budget: None, ..request }, scope, State::Queued);
    let request = &work.request;
    capacity.access.entry(request.namespace).and_modify(|access| access.funds = None);
    let now = capacity.now();
    let Some((first, tolerance)) = Search::new(&mut capacity, &work).best_option(now) else {
        return Err(Refusal::of(&capacity, &work, Refusal::by_hosts(&capacity, request)));
    };
    let selector = HostChooser::new(&capacity, &work);
    let choice = |booking: Booking| Choice {
        hosts: total(&booking.shares),
        risk: RiskMeter::new(&capacity, request, booking.span.from).reported(&booking.shares),
        cost: selector.constraints.pricing.cost(&booking),
        span: booking.span,
    };
    let scan = Scan::new(selector, tolerance, first.span.from..=Instant::NEVER);
    Ok(scan.improving_options().into_iter().map(choice).collect())
}
