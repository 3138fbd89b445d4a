//! How many hosts of each class are free, at every time from now on.

use gleaner_units::{Instant, Span};

use crate::{
    Offer,
    frontier::Frontier,
    lane::{Lane, signed},
    pool::{ClassId, Pool, Share, Shares},
    scope::ScopeId,
};

/// Hosts by class, set apart for a time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Booking {
    pub span: Span,
    pub shares: Shares,
}

#[derive(Clone)]
pub(crate) struct Timeline {
    pub now: Instant,
    lanes: Vec<Lane>,
    frontiers: Vec<Frontier>,
}

impl Timeline {
    pub fn new(now: Instant, pool: &Pool, offers: &[Offer]) -> Self {
        let lanes = pool
            .classes
            .iter()
            .map(|class| Lane::new(class.hosts.len(), &offers[class.hosts[0].0].windows));
        Self { now, lanes: lanes.collect(), frontiers: Vec::new() }
    }

    pub fn lane(&self, class: ClassId) -> &Lane {
        &self.lanes[class.0]
    }

    pub fn frontier(&mut self, scope: ScopeId) -> &mut Frontier {
        if self.frontiers.len() <= scope.0 {
            self.frontiers.resize_with(scope.0 + 1, Frontier::default);
        }
        &mut self.frontiers[scope.0]
    }

    /// The fewest hosts of a class that are free in what is left of `span`. Below zero, it is overbooked.
    pub fn least(&self, class: ClassId, span: Span) -> i32 {
        self.lane(class).least(self.rest_of(span))
    }

    pub fn free(&self, class: ClassId, span: Span) -> usize {
        self.least(class, span).try_into().unwrap_or(0)
    }

    pub fn has_room(&self, Booking { span, shares }: &Booking) -> bool {
        shares.iter().all(|&(class, count)| count <= self.free(class, *span))
    }

    pub fn book(&mut self, span: Span, shares: &[Share]) {
        self.change(span, shares, -1);
    }

    pub fn release(&mut self, span: Span, shares: &[Share]) {
        self.lift(span, shares);
        self.loosen(span.from);
    }

    /// Takes a booking out for a moment. Unless it goes back as it was, [`Self::loosen`] must follow.
    pub fn lift(&mut self, span: Span, shares: &[Share]) {
        self.change(span, shares, 1);
    }

    pub fn loosen(&mut self, from: Instant) {
        for frontier in &mut self.frontiers {
            frontier.loosen(from, self.now);
        }
    }

    pub fn forget_risks(&mut self) {
        self.frontiers.iter_mut().for_each(Frontier::forget_risks);
    }

    fn change(&mut self, span: Span, shares: &[Share], sign: i32) {
        let span = self.rest_of(span);
        for &(class, count) in shares {
            self.lanes[class.0].forget_before(self.now);
            self.lanes[class.0].add(span, sign * signed(count));
        }
    }

    fn rest_of(&self, span: Span) -> Span {
        Span { from: span.from.max(self.now), ..span }
    }
}
