//! Tracks over time the free hosts of each class, the hosts that each namespace holds, and each uplink's spare bandwidth.

use std::collections::BTreeMap;

use gleaner_units::{Credits, Instant, Span};

use super::{
    classes::{ClassId, Classes, Share, Shares, UplinkId},
    profile::{Profile, signed},
    scope::ScopeId,
    search_bounds::{SearchBounds, Shape},
};
use crate::model::{Namespace, Offer};

/// A number of hosts per class, for a span of time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Booking {
    pub span: Span,
    pub shares: Shares,
}

impl Booking {
    pub fn overlaps(&self, span: Span) -> bool {
        self.span.from < span.until && span.from < self.span.until
    }

    pub fn hosts_in(&self, class: ClassId) -> usize {
        self.shares.iter().find(|share| share.0 == class).map_or(0, |share| share.1)
    }
}

/// Everything that one request takes from the timeline.
#[derive(Clone)]
pub(crate) struct Claim {
    /// A grant's claim has no shares, because the timeline counts its hosts as occupied.
    pub booking: Booking,
    pub namespace: Namespace,
    /// The number of hosts that count against the namespace's limit.
    pub hosts: usize,
    /// The namespace's funds that are set aside.
    pub earmark: Credits,
    pub loads: Loads,
}

/// The load on each uplink, in kilobits per second.
pub(crate) type Loads = Vec<(UplinkId, i32)>;

/// Each method that frees hosts also lowers the cached search bounds, so callers never have to.
#[derive(Clone)]
pub(crate) struct Timeline {
    pub now: Instant,
    /// By class, the number of free hosts.
    profiles: Vec<Profile>,
    /// By uplink, the kilobits per second that no request has reserved for its bisection.
    uplinks: Vec<Profile>,
    /// The hosts that each namespace holds, as a negative count. Only namespaces with a `hosts_at_once` limit are tracked.
    holdings: BTreeMap<Namespace, Profile>,
    /// The most that each namespace's promises may cost.
    earmarks: BTreeMap<Namespace, Credits>,
    /// By scope.
    bounds: Vec<SearchBounds>,
    /// The start of the booking that is lifted, if there is one.
    lifted: Option<Instant>,
}

impl Timeline {
    pub fn new(now: Instant, classes: &Classes, offers: &[Offer], limited: &[Namespace]) -> Self {
        let profiles = (classes.iter())
            .map(|(_, class)| Profile::new(class.hosts.len(), &offers[class.hosts[0].0].windows));
        let uplinks = (0..classes.uplinks.len()).map(|it| classes.capacity(UplinkId(it)));
        Self {
            now,
            profiles: profiles.collect(),
            uplinks: uplinks.map(Profile::constant).collect(),
            holdings: limited.iter().map(|&it| (it, Profile::constant(0))).collect(),
            earmarks: BTreeMap::new(),
            bounds: Vec::new(),
            lifted: None,
        }
    }

    pub fn profile(&self, class: ClassId) -> &Profile {
        &self.profiles[class.0]
    }

    /// Returns the minimum number of free hosts of a class in the rest of `span`. A negative number means overbooking.
    pub fn least(&self, class: ClassId, span: Span) -> i32 {
        self.profile(class).least(self.rest_of(span))
    }

    pub fn free(&self, class: ClassId, span: Span) -> usize {
        self.least(class, span).try_into().unwrap_or(0)
    }

    pub fn free_at(&self, class: ClassId, time: Instant) -> usize {
        self.profile(class).at(time).try_into().unwrap_or(0)
    }

    pub fn has_room(&self, Booking { span, shares }: &Booking) -> bool {
        shares.iter().all(|&(class, count)| count <= self.free(class, *span))
    }

    /// The most hosts that a namespace has at any moment of a span.
    pub fn held(&self, owner: Namespace, span: Span) -> usize {
        let least =
            self.holdings.get(&owner).map_or(0, |profile| profile.least(self.rest_of(span)));
        (-least).try_into().unwrap_or(0)
    }

    /// Returns when the number of hosts that a namespace holds next changes.
    pub fn next_held(&self, owner: Namespace, time: Instant) -> Instant {
        self.holdings.get(&owner).map_or(Instant::NEVER, |profile| profile.next_change(time))
    }

    pub fn spare(&self, uplink: UplinkId, span: Span) -> i32 {
        self.uplinks[uplink.0].least(self.rest_of(span))
    }

    /// Returns when the spare bandwidth of any uplink next changes.
    pub fn next_load(&self, time: Instant) -> Instant {
        self.uplinks.iter().map(|profile| profile.next_change(time)).min().unwrap_or(Instant::NEVER)
    }

    pub fn earmarked(&self, owner: Namespace) -> Credits {
        self.earmarks.get(&owner).copied().unwrap_or_default()
    }

    pub fn book(&mut self, claim: &Claim) {
        self.apply(claim, -1);
        if claim.earmark > Credits::ZERO {
            *self.earmarks.entry(claim.namespace).or_default() += claim.earmark;
        }
    }

    pub fn release(&mut self, claim: &Claim) {
        self.lift(claim);
        self.settle(None, !claim.booking.shares.is_empty());
    }

    /// Takes a claim out, so that its request can look for something better. Call [`Self::settle`] next.
    pub fn lift(&mut self, claim: &Claim) {
        self.apply(claim, 1);
        self.lifted = Some(claim.booking.span.from);
        if let Some(earmark) = self.earmarks.get_mut(&claim.namespace) {
            *earmark = earmark.saturating_sub(claim.earmark);
        }
    }

    /// Ends a lift, and books `claim` in place of the lifted claim. `has_moved` says whether the old hosts are left free.
    pub fn settle(&mut self, claim: Option<&Claim>, has_moved: bool) {
        if let Some(start) = self.lifted.take().filter(|_| has_moved) {
            self.invalidate_from(start);
        }
        if let Some(claim) = claim {
            self.book(claim);
        }
    }

    /// Replaces the funds that a booked claim sets aside.
    pub fn set_earmark(&mut self, claim: &mut Claim, earmark: Credits) {
        let all = self.earmarks.entry(claim.namespace).or_default();
        *all = all.saturating_sub(std::mem::replace(&mut claim.earmark, earmark)) + earmark;
    }

    /// Marks hosts as taken without a booking, as for granted or absent hosts.
    pub(super) fn occupy(&mut self, span: Span, (class, count): Share) {
        self.profiles[class.0].add_from(self.now, span, -signed(count));
    }

    pub(super) fn vacate(&mut self, span: Span, (class, count): Share) {
        self.profiles[class.0].add_from(self.now, span, signed(count));
        self.invalidate_from(span.from);
    }

    /// Returns a time before which earlier searches found no start for `shape`, and the time from which to search now. The second
    /// is earlier if a lifted booking may have opened a gap.
    pub fn search_bound(&self, scope: ScopeId, shape: Shape) -> Option<(Instant, Instant)> {
        let bound = self.bounds.get(scope.0)?.bound(shape)?;
        Some((bound, self.lifted.map_or(bound, |start| shape.reaching(start).min(bound))))
    }

    pub fn record_bound(&mut self, scope: ScopeId, shape: Shape, bound: Instant) {
        if self.bounds.len() <= scope.0 {
            self.bounds.resize_with(scope.0 + 1, SearchBounds::default);
        }
        self.bounds[scope.0].record(shape, bound);
    }

    pub(super) fn forget_risks(&mut self) {
        self.bounds.iter_mut().for_each(SearchBounds::forget_risks);
    }

    fn invalidate_from(&mut self, from: Instant) {
        for bounds in &mut self.bounds {
            bounds.invalidate_from(from, self.now);
        }
    }

    /// Adds a claim's hosts and bandwidth to what is free, times `sign`.
    fn apply(&mut self, claim: &Claim, sign: i32) {
        let span = claim.booking.span;
        for &(class, count) in &claim.booking.shares {
            self.profiles[class.0].add_from(self.now, span, sign * signed(count));
        }
        for &(uplink, load) in &claim.loads {
            self.uplinks[uplink.0].add_from(self.now, span, sign * load);
        }
        if let Some(holdings) = self.holdings.get_mut(&claim.namespace) {
            holdings.add_from(self.now, span, sign * signed(claim.hosts));
        }
    }

    fn rest_of(&self, span: Span) -> Span {
        Span { from: span.from.max(self.now), ..span }
    }
}
