//! Backfill: starts the requests without a promise that fit into a gap.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, BinaryHeap},
    ops::RangeInclusive,
};

use gleaner_units::Duration;

use super::{Planner, State, Work};
use crate::{
    Backfill, Ticket,
    frontier::Shape,
    queue::{Load, Term},
    scope::ScopeId,
};

/// A candidate's priority in the heap: the lowest load first, then the smallest size, then the oldest ticket.
type Rank = Reverse<(Load, (usize, Duration), Ticket)>;

impl Planner {
    /// `is_ahead` is set for the pass that runs before promises move earlier. That pass serves only the namespace with the lowest
    /// load.
    pub(super) fn backfill(&mut self, is_ahead: bool) {
        let mut fewest = 0;
        match self.capacity.rules.backfill {
            Backfill::Never => return,
            Backfill::OldestFirst => {}
            Backfill::SmallestFirst if self.capacity.rules.is_fair => {}
            // Take one size at a time, since the hosts are usually gone before the larger requests are reached.
            Backfill::SmallestFirst => {
                while let Some(hosts) = self.next_size(fewest) {
                    self.fill_gaps(fewest..=hosts, is_ahead);
                    fewest = hosts + 1;
                }
            }
        }
        self.fill_gaps(fewest..=usize::MAX, is_ahead);
    }

    fn next_size(&self, fewest: usize) -> Option<usize> {
        self.queue.unpromised(fewest..=self.capacity.vacancies).next().map(|(size, _)| size.0)
    }

    fn fill_gaps(&mut self, sizes: RangeInclusive<usize>, is_ahead: bool) {
        let (mut candidates, mut unfit) = (self.candidates(sizes), Vec::new());
        while let Some(Reverse((load, size, ticket))) = candidates.pop() {
            if self.state(ticket) != Some(&State::Queued) || self.arrivals.contains(&ticket) {
                continue;
            }
            let present = self.load(ticket);
            if present > load {
                candidates.push(Reverse((present, size, ticket)));
            } else if is_ahead && load > self.queue.least_load() {
                return;
            } else if self.join_shared(ticket) || self.start_in_gap(ticket, &mut unfit) {
                let Work { request, scope, .. } = &self.work[&ticket];
                let next = self.queue.first_like(ticket, request, *scope);
                candidates
                    .extend(next.map(|next| self.rank(next, request.fewest(), request.duration)));
            }
        }
    }

    fn load(&self, ticket: Ticket) -> Load {
        if self.capacity.rules.is_fair {
            self.queue.load(self.work[&ticket].request.namespace)
        } else {
            0
        }
    }

    /// Starts a request now if it fits, and returns whether it did. `unfit` collects the shapes that found no gap, or no safe
    /// gap.
    fn start_in_gap(&mut self, ticket: Ticket, unfit: &mut Vec<(ScopeId, Shape)>) -> bool {
        if self.work[&ticket].request.fewest() > self.capacity.vacancies {
            return false;
        }
        self.reassess(ticket);
        let work = &self.work[&ticket];
        let shape = work.shape(self.capacity.effective_limit(work, work.tolerance.limit));
        if unfit.iter().any(|(scope, known)| *scope == work.scope && known.fits_in(&shape)) {
            return false;
        }
        let option = self.capacity.option(work, work.tolerance, self.capacity.now(), None);
        match &option {
            Some(booking) => self.start(ticket, booking),
            // Another request of the same shape may have terms that allow this gap.
            None if self.capacity.has_terms(&work.request)
                && self.capacity.has_gap_now(work.scope, shape) => {}
            None => unfit.push((work.scope, shape)),
        }
        option.is_some()
    }

    fn rank(&self, ticket: Ticket, hosts: usize, duration: Duration) -> Rank {
        let size =
            (self.capacity.rules.backfill == Backfill::SmallestFirst).then_some((hosts, duration));
        Reverse((self.load(ticket), size.unwrap_or_default(), ticket))
    }

    /// Returns the oldest request of each size and term that has a gap. Also returns the shared jobs, which may not need a gap.
    fn candidates(&self, sizes: RangeInclusive<usize>) -> BinaryHeap<Rank> {
        let shared = self.shared.iter().map(|ticket| (ticket, &self.work[ticket].request));
        let mut candidates: Vec<_> = shared
            .filter(|(_, request)| sizes.contains(&request.fewest()))
            .map(|(&ticket, request)| self.rank(ticket, request.fewest(), request.duration))
            .collect();
        let (fewest, most) = sizes.into_inner();
        for ((hosts, scope), terms) in
            self.queue.unpromised(fewest..=most.min(self.capacity.vacancies))
        {
            let has_gap = |duration| self.capacity.has_gap_now(scope, Shape::new(hosts, duration));
            if terms.first_key_value().is_some_and(|(shortest, _)| has_gap(shortest.0)) {
                let terms: Vec<_> = terms.iter().collect();
                let fitting = &terms[..terms.partition_point(|(term, _)| has_gap(term.0))];
                let first = |(term, alike): &(&Term, &BTreeSet<_>)| {
                    Some(self.rank(*alike.first()?, hosts, term.0))
                };
                candidates.extend(fitting.iter().filter_map(first));
            }
        }
        candidates.into()
    }
}
