//! What hosts cost one request, and what the request can spend.

use gleaner_units::{Credits, Instant, Quantity, Span, Tariff};

use crate::{
    model::{Kind, Offer, Request},
    supply::{Booking, Capacity, ClassId, Share},
};

/// What one host costs one request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rate {
    pub cpus: Quantity,
    pub tariff: Tariff,
}

#[derive(Clone, Copy)]
pub(crate) struct Pricing<'a> {
    capacity: &'a Capacity,
    request: &'a Request,
}

impl<'a> Pricing<'a> {
    pub fn new(capacity: &'a Capacity, request: &'a Request) -> Self {
        Self { capacity, request }
    }

    /// Whether any host has a price.
    pub fn applies(self) -> bool {
        !self.capacity.tariffs.is_empty()
    }

    pub fn rate(self, offer: &Offer) -> Rate {
        Rate { cpus: self.cpus(offer), tariff: self.tariff(offer).cloned().unwrap_or_default() }
    }

    /// Returns the hourly price of one host at `time`.
    pub fn hourly(self, class: ClassId, time: Instant) -> Credits {
        let offer = self.capacity.offer_of(class);
        self.tariff(offer).map_or(Credits::ZERO, |tariff| tariff.hourly(self.cpus(offer), time))
    }

    /// Returns the most that one host can cost if it is booked for `span`.
    pub fn price(self, class: ClassId, span: Span) -> Credits {
        let Some((lender, all)) = self.capacity.classes[class].price else { return Credits::ZERO };
        let cpus = self.shared_cpus(self.capacity.offer_of(class)).unwrap_or(all);
        let tariff = self.capacity.tariffs.get(&lender);
        tariff.map_or(Credits::ZERO, |tariff| tariff.cost(cpus, self.request.paid_for(span)))
    }

    pub fn cost_of(self, shares: &[Share], span: Span) -> Credits {
        shares.iter().map(|&(class, count)| self.price(class, span).times(count)).sum()
    }

    pub fn cost(self, booking: &Booking) -> Credits {
        self.cost_of(&booking.shares, booking.span)
    }

    /// Returns the namespace's funds, if they are limited.
    pub fn funds(self) -> Option<Credits> {
        self.capacity.access.get(&self.request.namespace)?.funds
    }

    /// Returns the most that the request may spend on its next start, or [`Credits::MAX`]. The costs of promises are set aside,
    /// so later work cannot spend them.
    pub fn spendable(self) -> Credits {
        let earmarked = || self.capacity.timeline.earmarked(self.request.namespace);
        let free = self.funds().map(|funds| funds.saturating_sub(earmarked()));
        free.into_iter().chain(self.request.budget).min().unwrap_or(Credits::MAX)
    }

    /// Returns the funds to set aside for a booking.
    pub fn earmark(self, booking: &Booking) -> Credits {
        let is_needed = self.funds().is_some() && !self.request.is_prepaid();
        if is_needed { self.cost(booking) } else { Credits::ZERO }
    }

    fn tariff(self, offer: &Offer) -> Option<&'a Tariff> {
        self.capacity.tariffs.get(&offer.lender?)
    }

    /// Returns the CPUs that the request pays for on a host: all the CPUs that it keeps from other work.
    fn cpus(self, offer: &Offer) -> Quantity {
        self.shared_cpus(offer).unwrap_or_else(|| offer.amount_of("cpu"))
    }

    fn shared_cpus(self, offer: &Offer) -> Option<Quantity> {
        (self.request.kind == Kind::Shared).then(|| {
            let mut share = self.capacity.rules.share(&self.request.resources, &offer.capacity);
            share.remove("cpu").unwrap_or_default()
        })
    }
}
