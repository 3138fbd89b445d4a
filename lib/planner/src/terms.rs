//! Applies a request's terms: its namespace's limits, departments' first call, prices and funds, and uplink bandwidth.

use gleaner_units::{Credits, Instant, Quantity, Span, Tariff};

use crate::{
    Access, Kind, Offer, Request,
    capacity::Capacity,
    classes::{ClassId, Share, total},
    scope::Group,
    timeline::{Booking, Claims},
    work::Work,
};

impl Capacity {
    /// Whether anything other than free hosts and risk restricts the request's options.
    pub fn has_terms(&self, request: &Request) -> bool {
        self.is_priced()
            || self.class_index.has_departments
            || self.access_of(request).is_some()
            || request.bisection.is_some()
    }

    pub fn is_priced(&self) -> bool {
        !self.tariffs.is_empty()
    }

    pub fn access_of(&self, request: &Request) -> Option<&Access> {
        self.access.get(&request.namespace)
    }

    /// Whether the terms allow a booking that is out of the timeline.
    pub fn permits(&self, work: &Work, booking: &Booking) -> bool {
        let Booking { span, shares } = booking;
        self.is_within_limits(&work.request, booking)
            && shares.iter().all(|share| self.is_open_to(work, share.0, span.from))
            && self
                .spendable(&work.request)
                .is_none_or(|spendable| self.cost(&work.request, booking) <= spendable)
    }

    /// Whether an earlier booking may be put back. A confirmed reservation always may, whatever has changed.
    pub fn can_put_back(&self, request: &Request, booking: &Booking) -> bool {
        request.is_reservation() || self.is_within_limits(request, booking)
    }

    fn is_within_limits(&self, request: &Request, booking: &Booking) -> bool {
        total(&booking.shares) <= self.allowed(request, booking.span)
            && self.carries(request, booking)
    }

    /// Returns the most hosts that the request may have throughout `span`, given what its namespace already holds.
    pub fn allowed(&self, request: &Request, span: Span) -> usize {
        self.allowed_alone(request, span).min(self.headroom(request, span))
    }

    /// Returns the most hosts that the request may have throughout `span` if its namespace holds no others.
    pub fn allowed_alone(&self, request: &Request, span: Span) -> usize {
        let limits = self.access_of(request).into_iter().flat_map(|it| it.limits.over(span));
        limits.map(|(_, limits)| limits.hosts_for(request.walltime)).min().unwrap_or(usize::MAX)
    }

    /// Returns how many more hosts the request's namespace may have throughout `span`.
    pub fn headroom(&self, request: &Request, span: Span) -> usize {
        let limits = self.access_of(request).into_iter().flat_map(|it| it.limits.over(span));
        let left = limits.filter_map(|(part, limits)| {
            Some(limits.hosts_at_once?.saturating_sub(self.timeline.held(request.namespace, part)))
        });
        left.min().unwrap_or(usize::MAX)
    }

    /// Whether the request may use a class from `start`. The price must be within the request's ceiling. Another department's
    /// hosts are never promised: they can only be taken now, and only while that department has no work waiting for them.
    pub fn is_open_to(&self, work: &Work, class: ClassId, start: Instant) -> bool {
        (!self.is_outside_department(&work.request, class)
            || (start == self.now() && !self.owner_demand.contains(&class)))
            && work
                .price_ceiling
                .ceiling
                .is_none_or(|most| self.rate(&work.request, class, start) <= most)
    }

    /// Whether some group has enough hosts for the request without using another department's.
    pub fn can_be_promised(&self, Work { request, scope, .. }: &Work) -> bool {
        let scope = &self.scopes[*scope];
        let own = |group: &Group| {
            let classes = scope.members[group.members.clone()].iter().map(|member| member.class);
            let classes = classes.filter(|&class| !self.is_outside_department(request, class));
            classes.map(|class| self.class_index[class].hosts.len()).sum::<usize>()
        };
        !self.class_index.has_departments
            || scope.groups.iter().any(|it| own(it) >= request.fewest())
    }

    pub fn is_outside_department(&self, request: &Request, class: ClassId) -> bool {
        let own = || self.access_of(request)?.department;
        self.offer_of(class).department.is_some_and(|department| Some(department) != own())
    }

    /// Returns the most that the request may spend on its next start. The costs of promises are set aside, so later work cannot
    /// spend them.
    pub fn spendable(&self, request: &Request) -> Option<Credits> {
        let funds = self.access_of(request).and_then(|access| access.funds);
        let free = funds.map(|it| it.saturating_sub(self.timeline.earmarked(request.namespace)));
        free.into_iter().chain(request.budget).min()
    }

    /// Returns the most that a booking can cost.
    pub fn cost(&self, request: &Request, Booking { span, shares }: &Booking) -> Credits {
        self.cost_of(request, shares, request.paid_for(*span))
    }

    pub fn cost_of(&self, request: &Request, shares: &[Share], paid: Span) -> Credits {
        shares.iter().map(|&(class, count)| self.price(request, class, paid).times(count)).sum()
    }

    /// Returns what one host of a class costs for the period `paid`.
    pub fn price(&self, request: &Request, class: ClassId, paid: Span) -> Credits {
        let Some((lender, cpus)) = self.class_index[class].price else { return Credits::ZERO };
        let cpus = if request.kind == Kind::Shared {
            self.cpus(request, self.offer_of(class))
        } else {
            cpus
        };
        self.tariffs.get(&lender).map_or(Credits::ZERO, |tariff| tariff.cost(cpus, paid))
    }

    /// Returns the hourly price of one host at `time`.
    pub fn rate(&self, request: &Request, class: ClassId, time: Instant) -> Credits {
        let offer = self.offer_of(class);
        self.tariff(offer).map_or(Credits::ZERO, |it| it.hourly(self.cpus(request, offer), time))
    }

    /// When any price next changes.
    pub fn next_price(&self, time: Instant) -> Instant {
        self.tariffs.values().map(|tariff| tariff.next_change(time)).min().unwrap_or(Instant::NEVER)
    }

    pub fn tariff(&self, offer: &Offer) -> Option<&Tariff> {
        self.tariffs.get(&offer.lender?)
    }

    /// Returns the CPUs that a request pays for on a host: all the CPUs that it keeps from other work.
    pub fn cpus(&self, request: &Request, offer: &Offer) -> Quantity {
        if request.kind == Kind::Shared {
            let mut share = self.rules.share(&request.resources, &offer.capacity);
            return share.remove("cpu").unwrap_or_default();
        }
        offer.amount_of("cpu")
    }

    pub fn offer_of(&self, class: ClassId) -> &Offer {
        &self.offers[self.class_index[class].hosts[0].0]
    }

    pub fn book(&mut self, request: &Request, booking: &Booking) {
        self.timeline.book(request.namespace, booking, self.claims(request, booking));
    }

    /// Removes a booking temporarily. Unless the booking is put back unchanged, the caller must call `Timeline::invalidate_from`.
    pub fn lift(&mut self, request: &Request, booking: &Booking) {
        self.timeline.lift(request.namespace, booking, self.claims(request, booking));
    }

    pub fn release(&mut self, request: &Request, booking: &Booking) {
        self.lift(request, booking);
        self.timeline.invalidate_from(booking.span.from);
    }

    /// Returns the credits and the uplink bandwidth that a booking reserves.
    pub fn claims(&self, request: &Request, booking: &Booking) -> Claims {
        Claims { cost: self.earmark(request, booking), loads: self.loads(request, &booking.shares) }
    }

    /// Returns the funds to set aside for a booking. A reservation needs none, because its hold is already deducted.
    pub fn earmark(&self, request: &Request, booking: &Booking) -> Credits {
        let has_funds = self.access_of(request).is_some_and(|access| access.funds.is_some());
        if has_funds && !request.is_reservation() {
            self.cost(request, booking)
        } else {
            Credits::ZERO
        }
    }

    pub fn spend(&mut self, request: &mut Request, cost: Credits) {
        let funds = self.access.get_mut(&request.namespace).and_then(|it| it.funds.as_mut());
        for left in funds.into_iter().chain(&mut request.budget) {
            *left = left.saturating_sub(cost);
        }
    }
}
