//! Chooses which of a class's vacant hosts a request gets when it starts.

use std::cmp::Reverse;

use gleaner_units::Percent;

use crate::{
    Grade, HostId,
    capacity::Capacity,
    classes::{Share, Shares, total},
    placement::{NEGLIGIBLE_RISK, grade},
    risk::RiskMeter,
    timeline::Booking,
    work::Work,
};

/// How scattered a set of hosts is. Less is better, and the fields are compared in order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Spread {
    has_slow_port: bool,
    /// How many domains the hosts span at each level, from the widest.
    spanned: Vec<usize>,
    network: Reverse<Grade>,
    has_unlike_speeds: bool,
}

impl Spread {
    pub fn at_any_speed(self) -> Self {
        Self { has_unlike_speeds: false, ..self }
    }
}

impl Capacity {
    /// Picks vacant hosts for `shares`, starting with those that `is_preferred` accepts. Hosts in the same place are returned in
    /// the order of the offers, whatever their classes.
    pub fn pick_hosts(
        &self,
        work: &Work,
        shares: &[Share],
        is_preferred: impl Fn(HostId) -> bool,
    ) -> Vec<HostId> {
        let mut hosts = Vec::new();
        for neighbours in
            shares.chunk_by(|a, b| self.class_index[a.0].path == self.class_index[b.0].path)
        {
            let first = hosts.len();
            for &(class, count) in neighbours {
                let vacant = |preferred: bool| {
                    let all: Box<dyn Iterator<Item = HostId>> = if self.uses_forecast(work) {
                        Box::new(self.safest(class))
                    } else {
                        Box::new(self.vacant(class).iter().copied())
                    };
                    let is_preferred = &is_preferred;
                    all.filter(move |&host| is_preferred(host) == preferred)
                };
                hosts.extend(vacant(true).chain(vacant(false)).take(count));
            }
            hosts[first..].sort_unstable();
        }
        hosts
    }

    /// Returns an alternative to the `usual` hosts that favours the request's preferred hosts. The booking must be out of the
    /// timeline.
    pub fn pick_preferred_hosts(
        &self,
        work: &Work,
        booking: &Booking,
        usual: &[HostId],
    ) -> Option<Vec<HostId>> {
        let preferred = work.request.preferred.as_ref()?;
        let is_preferred = |&host: &HostId| preferred.contains(host);
        if usual.iter().all(is_preferred) {
            return None;
        }
        let narrowed = |(class, free): Share| {
            let count = self.vacant(class).iter().filter(|host| is_preferred(host)).count();
            (count > 0 && self.is_open_to(work, class, self.now()))
                .then_some((class, count.min(free)))
        };
        let usable: Shares =
            self.usable(work.scope, booking.span).into_iter().filter_map(narrowed).collect();
        let count = total(&booking.shares);
        let cost =
            |shares| self.cost_of(&work.request, shares, work.request.paid_for(booking.span));
        let elsewhere = self
            .place(work.scope, &usable, &(count..=count))
            .filter(|shares| self.spread(shares) <= self.spread(&booking.shares));
        // A request with a bisection stays in its classes, because the uplinks were checked only for those.
        let elsewhere = elsewhere.as_ref().filter(|shares| {
            work.request.bisection.is_none() && cost(shares) <= cost(&booking.shares)
        });

        let risk =
            |hosts: &[HostId]| RiskMeter::new(self, &work.request, self.now()).of_hosts(hosts);
        let slightly_more = Percent::from_fraction(risk(usual).as_fraction() + NEGLIGIBLE_RISK);
        let most =
            slightly_more.min(self.effective_limit(work, work.tolerance.limit)).max(risk(usual));
        (elsewhere.into_iter().chain([&booking.shares]))
            .map(|shares| self.pick_hosts(work, shares, |host| preferred.contains(host)))
            .find(|hosts| !self.uses_forecast(work) || risk(hosts) <= most)
    }

    pub fn spread(&self, shares: &[Share]) -> Spread {
        let classes = || shares.iter().map(|share| &self.class_index[share.0]);
        let depths = classes().map(|class| class.path.len()).max().unwrap_or(0);
        let spanned = |depth| {
            shares
                .chunk_by(|a, b| {
                    self.class_index[a.0].path.get(depth) == self.class_index[b.0].path.get(depth)
                })
                .count()
        };
        let speeds =
            classes().map(|class| class.speed).max().zip(classes().map(|class| class.speed).min());
        Spread {
            has_slow_port: total(shares) > 1 && classes().any(|class| class.wiring.is_slow),
            spanned: (0..depths).map(spanned).collect(),
            network: Reverse(grade(&self.class_index, shares)),
            has_unlike_speeds: speeds.is_some_and(|(most, least)| !most.is_like(least)),
        }
    }
}
