//! A request, with what the planner knows of it.

use gleaner_units::{Instant, Percent};

use crate::{
    Cause, Grant, Request, frontier::Shape, price_ceiling::PriceCeiling, scope::ScopeId,
    timeline::Loads, tolerance::Tolerance,
};

/// Where a request stands.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum State {
    /// It has no promise, and may start in any gap.
    Queued,
    /// It has no option at all, and so blocks nobody.
    Aside,
    /// It has a promise, or is a confirmed reservation.
    Booked,
    Granted(Grant),
    /// A reservation that has not been looked at yet.
    Applied,
    /// A reservation that cannot be had, with the first start from then on that could, or else the first of all.
    Declined {
        earliest: Option<Instant>,
    },
}

#[derive(Clone)]
pub(crate) struct Work {
    pub request: Request,
    pub scope: ScopeId,
    pub state: State,
    /// Why its promise last moved later.
    pub delay: Option<Cause>,
    pub tolerance: Tolerance,
    /// When it was last asked whether it can ever be as safe as it wants.
    pub assessed: Option<Instant>,
    pub pace: PriceCeiling,
    pub counted: Option<Held>,
}

/// What the timeline counts for a grant, beside its seats.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Held {
    pub until: Instant,
    /// Against its namespace's limit.
    pub hosts: usize,
    pub loads: Loads,
}

impl Work {
    pub fn new(request: Request, scope: ScopeId, state: State) -> Self {
        let tolerance = Tolerance::of(request.max_risk);
        let (delay, assessed, pace, counted) = Default::default();
        Self { request, scope, state, delay, tolerance, assessed, pace, counted }
    }

    pub fn shape(&self, limit: Percent) -> Shape {
        let Self { request, .. } = self;
        Shape::new(request.fewest(), request.duration).at_risk(limit, request.lengths())
    }
}
