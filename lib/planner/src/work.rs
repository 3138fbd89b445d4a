//! A request, with what the planner knows of it.

use gleaner_units::{Instant, Percent};

use crate::{
    Cause, Grant, Request, frontier::Shape, price_ceiling::PriceCeiling, scope::ScopeId,
    timeline::Loads, tolerance::Tolerance,
};

/// A request's scheduling state.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum State {
    /// The request has no promise, and may be backfilled into any gap.
    Queued,
    /// The request has no option at all, so it blocks no other request.
    Unschedulable,
    /// The request has a promise, or is a confirmed reservation.
    Booked,
    Granted(Grant),
    /// A reservation that has not been considered yet.
    Applied,
    /// A reservation that cannot be met. `earliest` is the first feasible start after the requested one, or else the first from
    /// now on.
    Declined {
        earliest: Option<Instant>,
    },
}

#[derive(Clone)]
pub(crate) struct Work {
    pub request: Request,
    pub scope: ScopeId,
    pub state: State,
    /// Why the request's promise last moved later.
    pub delay: Option<Cause>,
    pub tolerance: Tolerance,
    /// When `tolerance` was last worked out from the forecast.
    pub assessed: Option<Instant>,
    pub price_ceiling: PriceCeiling,
    pub counted: Option<Held>,
}

/// What the timeline counts for a grant, apart from the occupancy of its hosts.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Held {
    pub until: Instant,
    /// The number of hosts that count against the namespace's limit.
    pub hosts: usize,
    pub loads: Loads,
}

impl Work {
    pub fn new(request: Request, scope: ScopeId, state: State) -> Self {
        let tolerance = Tolerance::of(request.max_risk);
        let (delay, assessed, price_ceiling, counted) = Default::default();
        Self { request, scope, state, delay, tolerance, assessed, price_ceiling, counted }
    }

    pub fn shape(&self, limit: Percent) -> Shape {
        let Self { request, .. } = self;
        Shape::new(request.fewest(), request.duration).at_risk(limit, request.lengths())
    }
}
