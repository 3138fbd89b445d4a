//! Searches for the earliest time at which one group of a scope has enough free hosts.
//!
//! The number of hosts that a class has free throughout a span can grow only when the span's start moves past the moment
//! at which the fewest are free. So the search keeps an upper bound for each class, and visits those times in order.
//! It checks a group only when the group's bounds add up to enough hosts.

use std::{cmp::Reverse, collections::BinaryHeap, ops::RangeInclusive};

use gleaner_units::{Instant, Span};

use crate::supply::{Capacity, Cursor, Scope, ScopeId, Shape, Shares, Timeline, signed};

/// A start time at which enough hosts are free.
pub(crate) struct FeasibleStart {
    pub start: Instant,
    /// The free hosts of all the groups that have enough.
    pub usable: Shares,
}

/// Whether the timeline has enough hosts free for `shape` from now on.
pub(crate) fn has_gap_now(capacity: &Capacity, scope: ScopeId, shape: Shape) -> bool {
    Openings::new(capacity, scope, shape).earliest(capacity.now()..=capacity.now()).is_ok()
}

/// The openings of one shape, in order of time.
pub(crate) struct Openings<'a> {
    timeline: &'a Timeline,
    scope: &'a Scope,
    shape: Shape,
    start: Instant,
    /// By member. Empty until the first start is tried.
    bounds: Vec<Bound>,
    /// The bounds of each group, added up.
    sums: Vec<usize>,
    /// When each member's bound may next rise.
    rises: BinaryHeap<Reverse<(Instant, usize)>>,
    /// Groups whose sum has reached the number of hosts needed.
    candidates: Vec<usize>,
}

/// An upper bound on a member's free hosts.
#[derive(Clone, Copy)]
struct Bound {
    free: usize,
    exact_at: Instant,
    cursor: Cursor,
}

impl<'a> Openings<'a> {
    pub fn new(capacity: &'a Capacity, scope: ScopeId, shape: Shape) -> Self {
        Self {
            timeline: &capacity.timeline,
            scope: &capacity.scopes[scope],
            shape,
            start: capacity.now(),
            bounds: Vec::new(),
            sums: Vec::new(),
            rises: BinaryHeap::new(),
            candidates: Vec::new(),
        }
    }

    /// Returns the first opening in `starts`, which must come after any opening that was already returned. The error is a time
    /// before which there is no opening.
    pub fn earliest(&mut self, starts: RangeInclusive<Instant>) -> Result<FeasibleStart, Instant> {
        let (mut start, latest) = starts.into_inner();
        while start <= latest && start < Instant::NEVER {
            self.move_to(start);
            if let Some(usable) = self.check() {
                return Ok(FeasibleStart { start, usable });
            }
            start = self.rises.peek().map_or(Instant::NEVER, |rise| rise.0.0);
        }
        Err(start)
    }

    fn move_to(&mut self, start: Instant) {
        self.start = start;
        let mut rises = std::mem::take(&mut self.rises);
        if self.bounds.is_empty() {
            let scope = self.scope;
            let hosts = self.shape.hosts;
            let unknown = Bound { free: 0, exact_at: start, cursor: Cursor::default() };
            self.bounds = vec![unknown; scope.members.len()];
            self.sums = vec![0; scope.groups.len()];
            let groups = scope.groups.iter().filter(|group| group.size >= hosts);
            let members = groups.flat_map(|group| group.members.clone());
            rises = members.map(|member| Reverse((self.probe(member), member))).collect();
        }
        while let Some(mut rise) = rises.peek_mut().filter(|rise| rise.0.0 <= start) {
            rise.0.0 = self.probe(rise.0.1);
        }
        self.rises = rises;
    }

    /// Makes a member's bound exact, and returns when the bound may next rise.
    fn probe(&mut self, index: usize) -> Instant {
        let member = &self.scope.members[index];
        let Shape { hosts, duration, .. } = self.shape;
        let need = signed(hosts.saturating_sub(member.others).max(1));
        let span = Span { from: self.start, until: self.start + duration };
        let bound = &mut self.bounds[index];
        let probe = self.timeline.profile(member.class).probe(span, need, &mut bound.cursor);

        let before = std::mem::replace(&mut bound.free, probe.free);
        bound.exact_at = self.start;
        let sum = &mut self.sums[member.group];
        let was_short = *sum < hosts;
        *sum = *sum + probe.free - before;
        if was_short && *sum >= hosts {
            self.candidates.push(member.group);
        }
        probe.rises
    }

    fn check(&mut self) -> Option<Shares> {
        self.candidates.sort_unstable();
        self.candidates.dedup();
        let mut usable = Shares::new();
        for position in 0..self.candidates.len() {
            let group = self.candidates[position];
            let members = self.scope.groups[group].members.clone();
            let has_enough = members.clone().all(|member| {
                let Bound { free, exact_at, .. } = self.bounds[member];
                if free > 0 && exact_at < self.start {
                    self.probe(member);
                }
                self.sums[group] >= self.shape.hosts
            });
            if has_enough {
                let shares = members
                    .map(|member| (self.scope.members[member].class, self.bounds[member].free));
                usable.extend(shares.filter(|&(_, free)| free > 0));
            }
        }
        self.candidates.retain(|&group| self.sums[group] >= self.shape.hosts);
        (!usable.is_empty()).then_some(usable)
    }
}
