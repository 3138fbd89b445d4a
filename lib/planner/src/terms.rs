//! What limits, owners, money and uplinks have to say of hosts at one time.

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
    /// Whether anything but free hosts and risk has a say in its options.
    pub fn has_terms(&self, request: &Request) -> bool {
        self.is_priced()
            || self.pool.has_departments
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

    /// Whether one that it has had may go back. A reservation that is confirmed stays, whatever has changed.
    pub fn keeps(&self, request: &Request, booking: &Booking) -> bool {
        request.is_reservation() || self.is_within_limits(request, booking)
    }

    fn is_within_limits(&self, request: &Request, booking: &Booking) -> bool {
        total(&booking.shares) <= self.allowed(request, booking.span)
            && self.carries(request, booking)
    }

    /// The most hosts that it may have throughout a span, beside its namespace's others.
    pub fn allowed(&self, request: &Request, span: Span) -> usize {
        self.allowed_alone(request, span).min(self.headroom(request, span))
    }

    pub fn allowed_alone(&self, request: &Request, span: Span) -> usize {
        let limits = self.access_of(request).into_iter().flat_map(|it| it.limits.over(span));
        limits.map(|(_, limits)| limits.hosts_for(request.walltime)).min().unwrap_or(usize::MAX)
    }

    /// How many more hosts its namespace may have throughout a span.
    pub fn headroom(&self, request: &Request, span: Span) -> usize {
        let limits = self.access_of(request).into_iter().flat_map(|it| it.limits.over(span));
        let left = limits.filter_map(|(part, limits)| {
            Some(limits.hosts_at_once?.saturating_sub(self.timeline.held(request.namespace, part)))
        });
        left.min().unwrap_or(usize::MAX)
    }

    /// Another department's hosts are promised to nobody else, and are to be had only while it has no work waiting for them.
    pub fn is_open_to(&self, work: &Work, class: ClassId, start: Instant) -> bool {
        (!self.is_outside_department(&work.request, class)
            || (start == self.now() && !self.called.contains(&class)))
            && work.pace.ceiling.is_none_or(|most| self.rate(&work.request, class, start) <= most)
    }

    /// Whether the hosts on which it is no guest are enough.
    pub fn can_be_promised(&self, Work { request, scope, .. }: &Work) -> bool {
        let scope = &self.scopes[*scope];
        let own = |group: &Group| {
            let classes = scope.members[group.members.clone()].iter().map(|member| member.class);
            let classes = classes.filter(|&class| !self.is_outside_department(request, class));
            classes.map(|class| self.pool[class].hosts.len()).sum::<usize>()
        };
        !self.pool.has_departments || scope.groups.iter().any(|it| own(it) >= request.fewest())
    }

    pub fn is_outside_department(&self, request: &Request, class: ClassId) -> bool {
        let own = || self.access_of(request)?.department;
        self.offer_of(class).department.is_some_and(|department| Some(department) != own())
    }

    /// The most that its next start may hold. Promises have their costs set apart, so that no later work can spend that.
    pub fn spendable(&self, request: &Request) -> Option<Credits> {
        let funds = self.access_of(request).and_then(|access| access.funds);
        let free = funds.map(|it| it.saturating_sub(self.timeline.earmarked(request.namespace)));
        free.into_iter().chain(request.budget).min()
    }

    /// The most that it can come to.
    pub fn cost(&self, request: &Request, Booking { span, shares }: &Booking) -> Credits {
        self.cost_of(request, shares, request.paid_for(*span))
    }

    pub fn cost_of(&self, request: &Request, shares: &[Share], paid: Span) -> Credits {
        shares.iter().map(|&(class, count)| self.price(request, class, paid).times(count)).sum()
    }

    /// Of one host.
    pub fn price(&self, request: &Request, class: ClassId, paid: Span) -> Credits {
        let Some((lender, cpus)) = self.pool[class].price else { return Credits::ZERO };
        let cpus = if request.kind == Kind::Shared {
            self.cpus(request, self.offer_of(class))
        } else {
            cpus
        };
        self.tariffs.get(&lender).map_or(Credits::ZERO, |tariff| tariff.cost(cpus, paid))
    }

    /// What one host costs an hour at one moment.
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

    /// It pays for all that it keeps from others.
    pub fn cpus(&self, request: &Request, offer: &Offer) -> Quantity {
        if request.kind == Kind::Shared {
            let mut share = self.rules.share(&request.resources, &offer.capacity);
            return share.remove("cpu").unwrap_or_default();
        }
        offer.amount_of("cpu")
    }

    pub fn offer_of(&self, class: ClassId) -> &Offer {
        &self.offers[self.pool[class].hosts[0].0]
    }

    pub fn book(&mut self, request: &Request, booking: &Booking) {
        self.timeline.book(request.namespace, booking, self.claims(request, booking));
    }

    /// Takes a booking out for a moment. Unless it goes back as it was, the timeline must be loosened.
    pub fn lift(&mut self, request: &Request, booking: &Booking) {
        self.timeline.lift(request.namespace, booking, self.claims(request, booking));
    }

    pub fn release(&mut self, request: &Request, booking: &Booking) {
        self.lift(request, booking);
        self.timeline.invalidate_from(booking.span.from);
    }

    /// What a booking takes beside its hosts.
    pub fn claims(&self, request: &Request, booking: &Booking) -> Claims {
        Claims { cost: self.earmark(request, booking), loads: self.loads(request, &booking.shares) }
    }

    /// A reservation has paid its hold already.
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
