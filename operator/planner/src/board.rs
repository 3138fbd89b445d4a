//! The hosts and their time, kept in step: who sits where, and what is free when.

#[cfg(test)]
mod tests;

use std::{collections::BTreeSet, ops::RangeInclusive};

use gleaner_units::{Instant, Span};

use crate::{
    Absence, Cause, Grant, HostId, Offer, PATIENCE, Request, Ticket,
    frontier::Shape,
    placement::place,
    pool::{ClassId, Pool, Share, Shares},
    scope::{ScopeId, Scopes},
    search::{self, Opening},
    seat::Seat,
    timeline::{Booking, Timeline},
};

pub(crate) struct Board {
    pub offers: Vec<Offer>,
    pub seats: Vec<Seat>,
    pub scopes: Scopes,
    pub pool: Pool,
    pub timeline: Timeline,
    /// By class, the hosts that could be named this moment if they are open.
    vacant: Vec<BTreeSet<HostId>>,
    pub vacancies: usize,
    reviews: BTreeSet<(Instant, HostId)>,
    /// Room that was taken from outside, and that promises may have counted on.
    pub squeezes: Vec<(ClassId, Span, Cause)>,
    /// Whether room has come back, so that promises might move earlier.
    pub has_slack: bool,
}

impl Board {
    pub fn new(offers: Vec<Offer>, now: Instant) -> Self {
        let (pool, seats) = (Pool::new(&[], &[]), offers.iter().map(|_| Seat::new(now)).collect());
        let (scopes, vacant, vacancies, reviews, squeezes, has_slack) = Default::default();
        let timeline = Timeline::new(now, &pool, &offers);
        let mut board = Self {
            offers,
            seats,
            scopes,
            pool,
            timeline,
            vacant,
            vacancies,
            reviews,
            squeezes,
            has_slack,
        };
        board.classify();
        board
    }

    pub fn now(&self) -> Instant {
        self.timeline.now
    }

    /// Makes the classes and the timeline anew, with no booking in it.
    pub fn classify(&mut self) {
        let now = self.now();
        self.pool = self.scopes.classify(&self.offers);
        self.timeline = Timeline::new(now, &self.pool, &self.offers);
        (self.vacant, self.vacancies) = (vec![BTreeSet::new(); self.pool.classes.len()], 0);
        for seat in &mut self.seats {
            seat.taken_until = now;
        }
        self.settle(&(0..self.seats.len()).map(HostId).collect::<Vec<_>>(), None);
        self.squeezes.clear();
    }

    pub fn advance(&mut self, now: Instant) {
        self.timeline.now = now.max(self.now());
        while let Some(&(_, host)) = self.reviews.first().filter(|(time, _)| *time <= now) {
            self.set_absence(host, self.seats[host.0].absence);
        }
    }

    pub fn next_review(&self) -> Option<Instant> {
        self.reviews.first().map(|&(time, _)| time)
    }

    pub fn set_absence(&mut self, host: HostId, absence: Option<Absence>) {
        self.seats[host.0].absence = absence;
        self.settle(&[host], Some(self.seats[host.0].cause(host)));
    }

    /// Seats a grant, or gives it a new end. `cause` is for one that the timeline may have no room for.
    pub fn seat(&mut self, ticket: Ticket, grant: &Grant, cause: Option<Cause>) {
        for host in &grant.hosts {
            let tenants = &mut self.seats[host.0].tenants;
            tenants.retain(|&(tenant, _)| tenant != ticket);
            tenants.push((ticket, grant.until));
        }
        self.settle(&grant.hosts, cause);
    }

    pub fn unseat(&mut self, ticket: Ticket, hosts: &[HostId]) {
        for host in hosts {
            self.seats[host.0].tenants.retain(|&(tenant, _)| tenant != ticket);
        }
        self.settle(hosts, None);
    }

    /// Brings the timeline and the vacancies in line with these hosts' seats.
    fn settle(&mut self, hosts: &[HostId], cause: Option<Cause>) {
        let (now, mut changes) = (self.now(), Vec::with_capacity(hosts.len()));
        for &host in hosts {
            let (seat, class) = (&mut self.seats[host.0], self.pool.class_of(host));
            let before = seat.taken_until.max(now);
            if let Some(review) = seat.review {
                self.reviews.remove(&(review, host));
            }
            seat.reckon(now);
            self.reviews.extend(seat.review.map(|review| (review, host)));
            if seat.is_vacant() {
                self.vacancies += usize::from(self.vacant[class.0].insert(host));
            } else {
                self.vacancies -= usize::from(self.vacant[class.0].remove(&host));
            }
            changes.push((class, before, seat.taken_until));
        }
        for alike in changes.chunk_by(|a, b| a == b) {
            let (class, before, after) = alike[0];
            let span = Span { from: before.min(after), until: before.max(after) };
            if after > before {
                self.timeline.book(span, &[(class, alike.len())]);
                self.squeezes.extend(cause.map(|cause| (class, span, cause)));
            } else if after < before {
                self.timeline.release(span, &[(class, alike.len())]);
                self.has_slack = true;
            }
        }
    }

    /// Whether work that holds the host cannot use it, for more than a moment.
    pub fn is_lost(&self, host: HostId) -> bool {
        match self.seats[host.0].absence {
            _ if !self.offers[host.0].is_open_at(self.now()) => true,
            None => false,
            Some(Absence::Due(time)) => time + PATIENCE <= self.now(),
            Some(Absence::InUse { .. } | Absence::Gone) => true,
        }
    }

    pub fn vacant(&self, class: ClassId) -> &BTreeSet<HostId> {
        &self.vacant[class.0]
    }

    /// Vacant hosts for these shares. Those of one place are in the order of the offers, whatever their classes.
    pub fn name(&self, shares: &[Share]) -> Vec<HostId> {
        let mut hosts = Vec::new();
        for neighbours in shares.chunk_by(|a, b| self.pool[a.0].path == self.pool[b.0].path) {
            let first = hosts.len();
            hosts.extend(
                neighbours.iter().flat_map(|&(class, count)| self.vacant(class).iter().take(count)),
            );
            hosts[first..].sort_unstable();
        }
        hosts
    }

    /// What the timeline has free in a scope throughout `span`.
    pub fn usable(&self, scope: ScopeId, span: Span) -> Shares {
        let classes = self.scopes[scope].members.iter().map(|member| member.class);
        classes
            .map(|class| (class, self.timeline.free(class, span)))
            .filter(|share| share.1 > 0)
            .collect()
    }

    /// Without the hosts that are counted on, but late.
    pub fn at_hand(&self, mut usable: Shares) -> Shares {
        usable.retain_mut(|(class, count)| {
            *count = self.vacant(*class).len().min(*count);
            *count > 0
        });
        usable
    }

    pub fn place(
        &self,
        scope: ScopeId,
        usable: &[Share],
        hosts: &RangeInclusive<usize>,
    ) -> Option<Shares> {
        place(&self.pool, usable, hosts, self.scopes[scope].within)
    }

    /// A request's earliest option that starts by `latest`. One that starts now has its hosts at hand.
    /// `lifted` is the start of a booking that is out of the timeline for this search.
    pub fn option(
        &mut self,
        scope: ScopeId,
        request: &Request,
        latest: Instant,
        lifted: Option<Instant>,
    ) -> Option<Booking> {
        let (now, shape) = (self.now(), request.shape());
        let bound = self.timeline.frontier(scope).bound(shape).unwrap_or(now);
        let from = lifted.map_or(bound, |start| shape.reaching(start).min(bound)).max(now);
        let found = search::earliest(&self.timeline, &self.scopes[scope], shape, from..=latest);
        let reached =
            found.as_ref().map_or_else(|&none_before| none_before, |opening| opening.start);
        if reached > bound.max(now) {
            self.timeline.frontier(scope).learn(shape, reached);
        }

        let Opening { start, usable } = found.ok()?;
        let usable = if start == now { self.at_hand(usable) } else { usable };
        match self.place(scope, &usable, &request.hosts) {
            Some(shares) => Some(Booking { span: request.starting(start), shares }),
            None => self.option_among(scope, request, now + Instant::TICK..=latest),
        }
    }

    pub fn has_gap_now(&self, scope: ScopeId, shape: Shape) -> bool {
        search::earliest(&self.timeline, &self.scopes[scope], shape, self.now()..=self.now())
            .is_ok()
    }

    /// Whether a booking that starts at `start` could begin a moment sooner, if it stayed as long.
    pub fn has_room_before(&self, scope: ScopeId, hosts: usize, start: Instant) -> bool {
        let (scope, moment) = (&self.scopes[scope], Span { from: start.previous(), until: start });
        scope.groups.iter().filter(|group| group.size >= hosts).any(|group| {
            let members = scope.members[group.members.clone()].iter();
            members.map(|member| self.timeline.free(member.class, moment)).sum::<usize>() >= hosts
        })
    }

    /// The same as [`Self::option`] among any starts, by the timeline's counts alone.
    pub fn option_among(
        &self,
        scope: ScopeId,
        request: &Request,
        starts: RangeInclusive<Instant>,
    ) -> Option<Booking> {
        let shape = request.shape();
        let Opening { start, usable } =
            search::earliest(&self.timeline, &self.scopes[scope], shape, starts).ok()?;
        Some(Booking {
            span: request.starting(start),
            shares: self.place(scope, &usable, &request.hosts)?,
        })
    }
}
