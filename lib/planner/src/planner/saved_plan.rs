//! Carries bookings over to new classes, after a restart, a change of the pool, or a new selector.

use std::collections::{BTreeMap, BTreeSet};

use gleaner_units::{Percent, Span};

use super::{Planner, State, Work};
use crate::{
    Cause, HostId, Ticket,
    classes::{ClassId, Shares},
    timeline::Booking,
    tolerance::Tolerance,
};

/// The bookings, in a form that another planner can resume.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Plan {
    /// The hosts of each class that a booking uses.
    pub classes: Vec<Vec<HostId>>,
    pub bookings: Vec<Booked>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Booked {
    pub ticket: Ticket,
    pub span: Span,
    /// Pairs of an index into [`Plan::classes`] and a number of hosts.
    pub shares: Vec<(usize, usize)>,
    /// The risk that the booking accepts, if that had to exceed the request's `max_risk`.
    pub excess_risk: Option<Percent>,
}

impl Planner {
    pub fn save(&self) -> Plan {
        let (mut plan, mut indices) = (Plan::default(), BTreeMap::new());
        for (&ticket, Booking { span, shares }) in &self.bookings {
            let share = |&(class, count): &(ClassId, usize)| {
                let index = indices.entry(class).or_insert_with(|| {
                    plan.classes.push(self.capacity.class_index[class].hosts.clone());
                    plan.classes.len() - 1
                });
                (*index, count)
            };
            let shares = shares.iter().map(share).collect();
            let Work { request, tolerance, .. } = &self.work[&ticket];
            let excess_risk = Some(tolerance.limit).filter(|&limit| limit > request.max_risk);
            plan.bookings.push(Booked { ticket, span: *span, shares, excess_risk });
        }
        plan
    }

    /// Hands a new planner the bookings of an earlier one. Only bookings whose requests are submitted before the first pass are
    /// kept.
    pub fn resume(&mut self, previous: Plan) {
        self.previous = Some(previous);
    }

    /// Rebuilds the classes, and books the previous plan on them in the order of the starts. Bookings only count hosts, and in
    /// that order they can always be assigned hosts. So if classes were only split, every booking is kept.
    pub(super) fn carry_over(&mut self) {
        let Some(Plan { classes, bookings: mut earlier }) = self.previous.take() else { return };
        self.bookings.clear();
        self.capacity.classify();
        self.count_grants();
        (self.capacity.has_slack, self.needs_funds_check) =
            (self.capacity.has_slack || !self.aside.is_empty(), true);
        // When a class is split, its bookings take the parts that the fewest scopes include.
        let class_index = &self.capacity.class_index;
        let successors = |hosts: &Vec<HostId>| {
            let classes = hosts.iter().map(|&host| class_index.class_of(host));
            classes.map(|class| (class_index[class].wanted_by, class)).collect()
        };
        let successors: Vec<BTreeSet<_>> = classes.iter().map(successors).collect();

        let is_waiting =
            |work: &Work| matches!(work.state, State::Queued | State::Booked | State::Applied);
        earlier.retain(|booked| self.work.get(&booked.ticket).is_some_and(is_waiting));
        earlier.sort_by_key(|booked| (booked.span.from, booked.ticket));
        earlier.retain(|booked| {
            if let Some((risk, work)) = booked.excess_risk.zip(self.work.get_mut(&booked.ticket)) {
                work.tolerance = Tolerance::excess(risk);
            }
            let booking = self.inherit(booked, &successors);
            booking.map(|booking| self.book(booked.ticket, booking)).is_none()
        });
        earlier.sort_by_key(|booked| self.precedence(booked.ticket));
        for Booked { ticket, span, .. } in earlier {
            self.relocate(ticket, span.from, Cause::PoolChanged);
        }
    }

    /// Maps a saved booking onto the classes that succeed its old ones. Returns `None` if it no longer fits.
    fn inherit(
        &self,
        booked: &Booked,
        successors: &[BTreeSet<(usize, ClassId)>],
    ) -> Option<Booking> {
        let Work { request, scope, .. } = &self.work[&booked.ticket];
        let (scope, span) = (&self.capacity.scopes[*scope], booked.span);
        let (mut taken, mut group) = (BTreeMap::new(), None);
        for &(old_class, mut count) in &booked.shares {
            for member in
                successors.get(old_class)?.iter().filter_map(|&(_, class)| scope.member(class))
            {
                let already = taken.entry(member.class).or_insert(0);
                let more = count.min(self.capacity.timeline.free(member.class, span) - *already);
                if more > 0 && *group.get_or_insert(member.group) == member.group {
                    (*already, count) = (*already + more, count - more);
                }
            }
            if count > 0 {
                return None;
            }
        }
        let shares: Shares = taken.into_iter().filter(|&(_, count)| count > 0).collect();
        let has_valid_duration = request.is_reservation()
            || request.is_elastic()
            || request.durations().contains(&span.until.since(span.from));
        let is_outside_department =
            shares.iter().any(|share| self.capacity.is_outside_department(request, share.0));
        let is_permitted = !is_outside_department || request.is_reservation();
        Some(Booking { span, shares }).filter(|it| {
            has_valid_duration && is_permitted && self.capacity.can_put_back(request, it)
        })
    }
}
