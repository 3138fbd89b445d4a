//! Chooses which of a class's vacant hosts a request gets when it starts.

use gleaner_units::Percent;

use super::{
    constraints::Constraints,
    placement::{NEGLIGIBLE_RISK, Spread, place},
    work::PlanEntry,
};
use crate::{
    model::{HostId, HostSet},
    supply::{Booking, Capacity, Share, Shares, total},
};

/// A booking that starts now, with its specific hosts.
pub(crate) struct Assignment {
    pub booking: Booking,
    pub hosts: Vec<HostId>,
}

impl Assignment {
    /// Names the hosts of a booking, which must be out of the timeline. The request's preferred hosts win if they are as good.
    pub fn new(capacity: &Capacity, work: &PlanEntry, booking: Booking) -> Self {
        let hosts = pick_hosts(capacity, work, &booking.shares, None);
        let usual = Self { booking, hosts };
        usual.on_preferred_hosts(capacity, work).unwrap_or(usual)
    }

    fn on_preferred_hosts(&self, capacity: &Capacity, work: &PlanEntry) -> Option<Self> {
        let request = &work.request;
        let preferred = request.preferred.as_ref()?;
        if self.hosts.iter().all(|&host| preferred.contains(host)) {
            return None;
        }
        let Booking { span, ref shares } = self.booking;
        let constraints = Constraints::new(capacity, work).with_max_risk(work.tolerance.limit);
        let narrowed = |(class, free): Share| {
            let count =
                capacity.hosts.vacant(class).iter().filter(|&&it| preferred.contains(it)).count();
            let is_allowed = constraints.check_class(class, span.from).is_ok();
            (count > 0 && is_allowed).then_some((class, count.min(free)))
        };
        let usable: Shares =
            capacity.free(work.scope, span).into_iter().filter_map(narrowed).collect();
        let no_dearer =
            Constraints { max_cost: constraints.pricing.cost(&self.booking), ..constraints };
        let elsewhere =
            place(capacity, work, &usable, total(shares)..=total(shares)).filter(|other| {
                Spread::of(&capacity.classes, other) <= Spread::of(&capacity.classes, shares)
                    && no_dearer.check_together(other, span).is_ok()
            });

        let meter = constraints.risk_from(span.from);
        let usual = meter.of_hosts(self.hosts.iter().copied());
        let slightly_more = Percent::from_fraction(usual.as_fraction() + NEGLIGIBLE_RISK);

        let most = slightly_more.min(constraints.max_risk).max(usual);
        elsewhere.into_iter().chain([shares.clone()]).find_map(|shares| {
            let hosts = pick_hosts(capacity, work, &shares, Some(preferred));
            let is_safe =
                !capacity.hazards.affect(request) || meter.of_hosts(hosts.iter().copied()) <= most;
            is_safe.then_some(Self { booking: Booking { span, shares }, hosts })
        })
    }
}

/// Picks vacant hosts for `shares`, the `preferred` ones first. Hosts in the same place are returned in the order of the offers,
/// whatever their classes.
pub(crate) fn pick_hosts(
    capacity: &Capacity,
    work: &PlanEntry,
    shares: &[Share],
    preferred: Option<&HostSet>,
) -> Vec<HostId> {
    let by_risk = capacity.hazards.affect(&work.request);
    let path = |share: &Share| &capacity.classes[share.0].path;
    let mut hosts = Vec::with_capacity(total(shares));
    for neighbours in shares.chunk_by(|a, b| path(a) == path(b)) {
        let first = hosts.len();
        for &(class, count) in neighbours {
            let vacant = |is_preferred: bool| {
                let all: Box<dyn Iterator<Item = HostId>> = if by_risk {
                    Box::new(capacity.safest(class))
                } else {
                    Box::new(capacity.hosts.vacant(class).iter().copied())
                };
                all.filter(move |&it| preferred.is_none_or(|set| set.contains(it)) == is_preferred)
            };
            let others = preferred.into_iter().flat_map(|_| vacant(false));
            hosts.extend(vacant(true).chain(others).take(count));
        }
        hosts[first..].sort_unstable();
    }
    hosts
}
