//! Which of a class's vacant hosts a request gets when it starts.

use gleaner_units::Percent;

use crate::{
    HostId,
    board::Board,
    placement::SLIGHT,
    pool::{Share, Shares, total},
    risk::Gauge,
    timeline::Booking,
    work::Work,
};

impl Board {
    /// Vacant hosts for these shares, and first those that `is_preferred`.
    /// Those of one place are in the order of the offers, whatever their classes.
    pub fn name(
        &self,
        work: &Work,
        shares: &[Share],
        is_preferred: impl Fn(HostId) -> bool,
    ) -> Vec<HostId> {
        let mut hosts = Vec::new();
        for neighbours in shares.chunk_by(|a, b| self.pool[a.0].path == self.pool[b.0].path) {
            let first = hosts.len();
            for &(class, count) in neighbours {
                let vacant = |preferred: bool| {
                    let all: Box<dyn Iterator<Item = HostId>> = if self.heeds(work) {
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

    /// Hosts in place of the `usual` ones for a booking that is out of the timeline, of which more are preferred.
    pub fn name_preferred(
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
            .filter(|shares| self.looseness(shares) <= self.looseness(&booking.shares));
        let elsewhere = elsewhere.as_ref().filter(|shares| cost(shares) <= cost(&booking.shares));

        let risk = |hosts: &[HostId]| Gauge::new(self, &work.request, self.now()).of_hosts(hosts);
        let slightly_more = Percent::from_fraction(risk(usual).as_fraction() + SLIGHT);
        let most = slightly_more.min(self.binding(work, work.tolerance.limit)).max(risk(usual));
        (elsewhere.into_iter().chain([&booking.shares]))
            .map(|shares| self.name(work, shares, |host| preferred.contains(host)))
            .find(|hosts| !self.heeds(work) || risk(hosts) <= most)
    }

    /// How many domains of each level the shares span, from the widest, and whether their speeds are unlike.
    pub fn looseness(&self, shares: &[Share]) -> (Vec<usize>, bool) {
        let classes = || shares.iter().map(|share| &self.pool[share.0]);
        let depths = classes().map(|class| class.path.len()).max().unwrap_or(0);
        let spanned = |depth| {
            shares
                .chunk_by(|a, b| self.pool[a.0].path.get(depth) == self.pool[b.0].path.get(depth))
                .count()
        };
        let speeds =
            classes().map(|class| class.speed).max().zip(classes().map(|class| class.speed).min());
        (
            (0..depths).map(spanned).collect(),
            speeds.is_some_and(|(most, least)| !most.is_like(least)),
        )
    }
}
