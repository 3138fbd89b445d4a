//! The one search: the earliest time at which one group of a scope has enough hosts.
//!
//! What a class has for a span can grow only when the span's start passes its
//! scarcest step. So the search keeps an upper bound for each class, visits
//! those times in order, and checks a group only when its bounds add up to enough.

use std::{cmp::Reverse, collections::BinaryHeap, ops::RangeInclusive};

use gleaner_units::{Instant, Span};

use crate::{frontier::Shape, lane::signed, pool::Shares, scope::Scope, timeline::Timeline};

pub(crate) struct Opening {
    pub start: Instant,
    /// All that the groups with enough hosts have then.
    pub usable: Shares,
}

/// With no opening among `starts`, gives a time before which there is none.
pub(crate) fn earliest(
    timeline: &Timeline,
    scope: &Scope,
    shape: Shape,
    starts: RangeInclusive<Instant>,
) -> Result<Opening, Instant> {
    let (start, latest) = starts.into_inner();
    if start > latest || start == Instant::NEVER {
        return Err(start);
    }
    let (bounds, sums) = (vec![(0, start); scope.members.len()], vec![0; scope.groups.len()]);
    let mut sweep = Sweep { timeline, scope, shape, start, bounds, sums, ripe: Vec::new() };
    let groups = scope.groups.iter().filter(|group| group.size >= shape.hosts);
    let members = groups.flat_map(|group| group.members.clone());
    let mut rises: BinaryHeap<_> =
        members.map(|member| Reverse((sweep.probe(member), member))).collect();
    loop {
        if let Some(usable) = sweep.check() {
            return Ok(Opening { start: sweep.start, usable });
        }
        sweep.start = rises.peek().map_or(Instant::NEVER, |rise| rise.0.0);
        if sweep.start > latest || sweep.start == Instant::NEVER {
            return Err(sweep.start);
        }
        while let Some(mut rise) = rises.peek_mut().filter(|rise| rise.0.0 == sweep.start) {
            rise.0.0 = sweep.probe(rise.0.1);
        }
    }
}

struct Sweep<'a> {
    timeline: &'a Timeline,
    scope: &'a Scope,
    shape: Shape,
    start: Instant,
    /// For each member, the most that it can have, and the start at which that was exact.
    bounds: Vec<(usize, Instant)>,
    /// The bounds of each group, added up.
    sums: Vec<usize>,
    /// Groups whose sum has come to be enough.
    ripe: Vec<usize>,
}

impl Sweep<'_> {
    /// Makes a member's bound exact, and says when it may next rise.
    fn probe(&mut self, index: usize) -> Instant {
        let (member, Shape { hosts, duration, .. }) = (&self.scope.members[index], self.shape);
        let need = signed(hosts.saturating_sub(member.others).max(1));
        let span = Span { from: self.start, until: self.start + duration };
        let probe = self.timeline.lane(member.class).probe(span, need);

        let (before, _) = std::mem::replace(&mut self.bounds[index], (probe.free, self.start));
        let sum = &mut self.sums[member.group];
        let was_short = *sum < hosts;
        *sum = *sum + probe.free - before;
        if was_short && *sum >= hosts {
            self.ripe.push(member.group);
        }
        probe.rises
    }

    fn check(&mut self) -> Option<Shares> {
        self.ripe.sort_unstable();
        self.ripe.dedup();
        let mut usable = Shares::new();
        for position in 0..self.ripe.len() {
            let group = self.ripe[position];
            let members = self.scope.groups[group].members.clone();
            let has_enough = members.clone().all(|member| {
                let (free, exact_at) = self.bounds[member];
                if free > 0 && exact_at < self.start {
                    self.probe(member);
                }
                self.sums[group] >= self.shape.hosts
            });
            if has_enough {
                let shares =
                    members.map(|member| (self.scope.members[member].class, self.bounds[member].0));
                usable.extend(shares.filter(|&(_, free)| free > 0));
            }
        }
        self.ripe.clear();
        (!usable.is_empty()).then_some(usable)
    }
}
