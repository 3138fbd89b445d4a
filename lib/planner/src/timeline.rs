//! Tracks over time the free hosts of each class, the hosts that each namespace holds, and each uplink's spare bandwidth.

use std::collections::BTreeMap;

use gleaner_units::{Bandwidth, Credits, Instant, Span};

use crate::{
    Namespace, Offer,
    classes::{ClassId, ClassIndex, Share, Shares, UplinkId, total},
    free_hosts::{FreeHosts, signed},
    frontier::Frontier,
    scope::ScopeId,
    work::Held,
};

/// A number of hosts per class, reserved for a span of time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Booking {
    pub span: Span,
    pub shares: Shares,
}

/// The credits and the uplink bandwidth that a booking reserves.
pub(crate) struct Claims {
    pub cost: Credits,
    pub loads: Loads,
}

/// The load on each uplink, in kilobits per second.
pub(crate) type Loads = Vec<(UplinkId, i32)>;

pub(crate) fn kilobits(bandwidth: Bandwidth) -> i32 {
    // Far enough below `i32::MAX` that an overbooked profile does not overflow.
    const MOST: i32 = 400_000_000;
    (bandwidth.as_bits() / 1000).try_into().map_or(MOST, |it| MOST.min(it))
}

#[derive(Clone)]
pub(crate) struct Timeline {
    pub now: Instant,
    /// By class, the number of free hosts over time.
    profiles: Vec<FreeHosts>,
    /// By uplink, the kilobits per second that no request has reserved for its bisection.
    uplinks: Vec<FreeHosts>,
    frontiers: Vec<Frontier>,
    /// The hosts that each namespace holds, as a negative count. Only namespaces with a `hosts_at_once` limit are tracked.
    holdings: BTreeMap<Namespace, FreeHosts>,
    /// The most that each namespace's bookings may cost.
    earmarks: BTreeMap<Namespace, Credits>,
}

impl Timeline {
    pub fn new(
        now: Instant,
        class_index: &ClassIndex,
        offers: &[Offer],
        limited: impl Iterator<Item = Namespace>,
    ) -> Self {
        let profiles = class_index
            .classes
            .iter()
            .map(|class| FreeHosts::new(class.hosts.len(), &offers[class.hosts[0].0].windows));
        let holdings = limited.map(|namespace| (namespace, FreeHosts::new(0, &[]))).collect();
        Self {
            now,
            profiles: profiles.collect(),
            uplinks: (0..class_index.uplinks.len())
                .map(|it| FreeHosts::constant(class_index.capacity(UplinkId(it))))
                .collect(),
            frontiers: Vec::new(),
            holdings,
            earmarks: BTreeMap::new(),
        }
    }

    pub fn profile(&self, class: ClassId) -> &FreeHosts {
        &self.profiles[class.0]
    }

    pub fn frontier(&mut self, scope: ScopeId) -> &mut Frontier {
        if self.frontiers.len() <= scope.0 {
            self.frontiers.resize_with(scope.0 + 1, Frontier::default);
        }
        &mut self.frontiers[scope.0]
    }

    /// Returns the minimum number of free hosts of a class in the rest of `span`. A negative number means overbooking.
    pub fn least(&self, class: ClassId, span: Span) -> i32 {
        self.profile(class).least(self.rest_of(span))
    }

    pub fn free(&self, class: ClassId, span: Span) -> usize {
        self.least(class, span).try_into().unwrap_or(0)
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

    pub fn can_carry(&self, span: Span, loads: &Loads) -> bool {
        loads.iter().all(|&(uplink, load)| load <= self.spare(uplink, span))
    }

    /// Returns when the spare bandwidth of any uplink next changes.
    pub fn next_load(&self, time: Instant) -> Instant {
        self.uplinks.iter().map(|profile| profile.next_change(time)).min().unwrap_or(Instant::NEVER)
    }

    fn load(&mut self, span: Span, loads: &Loads, sign: i32) {
        let span = self.rest_of(span);
        for &(uplink, load) in loads {
            self.uplinks[uplink.0].forget_before(self.now);
            self.uplinks[uplink.0].add(span, -sign * load);
        }
    }

    pub fn earmarked(&self, owner: Namespace) -> Credits {
        self.earmarks.get(&owner).copied().unwrap_or_default()
    }

    pub fn book(
        &mut self,
        owner: Namespace,
        Booking { span, shares }: &Booking,
        Claims { cost, loads }: Claims,
    ) {
        self.load(*span, &loads, 1);
        self.change(*span, shares, -1);
        self.count(owner, *span, signed(total(shares)));
        self.earmark(owner, cost);
    }

    /// Undoes [`Self::book`].
    pub fn lift(
        &mut self,
        owner: Namespace,
        Booking { span, shares }: &Booking,
        Claims { cost, loads }: Claims,
    ) {
        self.load(*span, &loads, -1);
        self.change(*span, shares, 1);
        self.count(owner, *span, -signed(total(shares)));
        if let Some(earmark) = self.earmarks.get_mut(&owner) {
            *earmark = earmark.saturating_sub(cost);
        }
    }

    /// Marks hosts as taken without a booking, as for granted or absent hosts.
    pub fn occupy(&mut self, span: Span, share: Share) {
        self.change(span, &[share], -1);
    }

    pub fn vacate(&mut self, span: Span, share: Share) {
        self.change(span, &[share], 1);
        self.invalidate_from(span.from);
    }

    /// Counts a grant against its namespace's limit and the uplinks from now on. A `sign` of -1 undoes this.
    pub fn hold(&mut self, owner: Namespace, Held { until, hosts, loads }: &Held, sign: i32) {
        let span = Span { from: self.now, until: *until };
        self.count(owner, span, sign * signed(*hosts));
        self.load(span, loads, sign);
    }

    fn count(&mut self, owner: Namespace, span: Span, hosts: i32) {
        let span = self.rest_of(span);
        if let Some(profile) = self.holdings.get_mut(&owner) {
            profile.forget_before(self.now);
            profile.add(span, -hosts);
        }
    }

    pub fn earmark(&mut self, owner: Namespace, cost: Credits) {
        if cost > Credits::ZERO {
            *self.earmarks.entry(owner).or_default() += cost;
        }
    }

    pub fn forget_earmarks(&mut self) {
        self.earmarks.clear();
    }

    /// Lowers the cached search bounds, because hosts were freed from the time `from` on.
    pub fn invalidate_from(&mut self, from: Instant) {
        for frontier in &mut self.frontiers {
            frontier.invalidate_from(from, self.now);
        }
    }

    pub fn forget_risks(&mut self) {
        self.frontiers.iter_mut().for_each(Frontier::forget_risks);
    }

    fn change(&mut self, span: Span, shares: &[Share], sign: i32) {
        let span = self.rest_of(span);
        for &(class, count) in shares {
            self.profiles[class.0].forget_before(self.now);
            self.profiles[class.0].add(span, sign * signed(count));
        }
    }

    fn rest_of(&self, span: Span) -> Span {
        Span { from: span.from.max(self.now), ..span }
    }
}
