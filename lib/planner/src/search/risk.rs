//! Computes a request's chance of interruption, for given hosts and a given start.

use std::cell::Cell;

use gleaner_units::{Hazard, Instant, Percent, Span};

use super::work::PlanEntry;
use crate::{
    model::{HostId, LENGTHS, Lengths, Request},
    supply::{Booking, Capacity, ClassId, Share, Shares, count_as_f64, total},
};

/// For each sample run time, how often a host is expected to be reclaimed by a login or a shutdown.
type Reclaims = [f64; LENGTHS];

/// Measures one request's risk for one start. For a start now it uses the specific hosts that would be chosen. For a later start
/// it uses the mean of each class.
pub(crate) struct RiskMeter<'a> {
    capacity: &'a Capacity,
    start: Instant,
    lengths: Lengths,
    /// Caches the last result. Neighbouring hosts share a hazard, and are queried one after another.
    last: Cell<Option<(&'a Hazard, Reclaims)>>,
}

impl<'a> RiskMeter<'a> {
    pub fn new(capacity: &'a Capacity, request: &Request, start: Instant) -> Self {
        Self { capacity, start, lengths: request.lengths(), last: Cell::default() }
    }

    pub fn of_hosts(&self, hosts: impl IntoIterator<Item = HostId>) -> Percent {
        chance(
            hosts.into_iter().map(|host| (self.reclaims(host), self.capacity.hazards.scale(host))),
        )
    }

    pub fn of_shares(&self, shares: &[Share]) -> Percent {
        let hazards = &self.capacity.hazards;
        chance(shares.iter().map(|&(class, count)| {
            let weight = if self.is_now() {
                self.capacity.safest(class).take(count).map(|host| hazards.scale(host)).sum()
            } else {
                count_as_f64(count) * hazards[class].mean_scale
            };
            (self.reclaims_in(class), weight)
        }))
    }

    /// Returns the safest `hosts` hosts of `usable`, keeping the order of the classes.
    pub fn safest(&self, usable: &[Share], hosts: usize) -> Shares {
        let hazards = &*self.capacity.hazards;
        let mut batches = Vec::with_capacity(usable.len());
        for (index, &(class, count)) in usable.iter().enumerate() {
            let each: f64 = self.reclaims_in(class).iter().sum();
            if self.is_now() {
                let named = self.capacity.safest(class).take(count.min(hosts));
                batches.extend(named.map(|host| (each * hazards.scale(host), index, 1)));
            } else if count > 0 {
                batches.push((each * hazards[class].mean_scale, index, count));
            }
        }
        let by_risk = |a: &(f64, usize, usize), b: &(f64, usize, usize)| {
            a.0.total_cmp(&b.0).then(a.1.cmp(&b.1))
        };
        // Each batch has at least one host, so at most `hosts` batches are needed.
        if batches.len() > hosts {
            batches.select_nth_unstable_by(hosts, by_risk);
            batches.truncate(hosts);
        }
        batches.sort_unstable_by(by_risk);
        let mut shares: Shares = usable.iter().map(|share| (share.0, 0)).collect();
        let mut wanted = hosts;
        for (_, index, count) in batches {
            shares[index].1 += count.min(wanted);
            wanted -= count.min(wanted);
        }
        shares.retain(|share| share.1 > 0);
        shares
    }

    /// Returns the lowest risk of any `hosts` hosts of `usable`.
    pub fn least(&self, usable: &[Share], hosts: usize) -> Percent {
        self.of_shares(&self.safest(usable, hosts))
    }

    /// Returns the risk to show to users, which exists only if there is a trusted forecast.
    pub fn reported(&self, shares: &[Share]) -> Option<Percent> {
        self.capacity.hazards.are_usable().then(|| self.of_shares(shares))
    }

    fn is_now(&self) -> bool {
        self.start <= self.capacity.now()
    }

    fn reclaims_in(&self, class: ClassId) -> Reclaims {
        self.reclaims(self.capacity.classes[class].hosts[0])
    }

    fn reclaims(&self, host: HostId) -> Reclaims {
        let hazard = self.capacity.hazards.hazard(host);
        if let Some((_, reclaims)) = self.last.get().filter(|last| last.0.is_copy_of(hazard)) {
            return reclaims;
        }
        let before = hazard.until(self.start);
        let reclaims = self.lengths.map(|length| hazard.until(self.start + length) - before);
        self.last.set(Some((hazard, reclaims)));
        reclaims
    }
}

/// Returns the lowest risk at which a request could start now, if enough hosts are idle and that risk delays the request. The
/// hosts of its `own` booking count as free.
pub(crate) fn excess_risk_now(
    capacity: &Capacity,
    work: &PlanEntry,
    own: Option<&Booking>,
) -> Option<Percent> {
    let request = Some(&work.request).filter(|request| capacity.hazards.can_delay(request))?;
    let span = request.starting(capacity.now());
    let free = |class| match own.filter(|own| own.span.from < span.until && own.hosts_in(class) > 0)
    {
        None => capacity.timeline.free(class, span),
        Some(own) => {
            let before = capacity.timeline.free(class, Span { until: own.span.from, ..span });
            let during = capacity.timeline.free(class, Span { from: own.span.from, ..span });
            before.min(during + own.hosts_in(class))
        }
    };
    let meter = RiskMeter::new(capacity, request, span.from);
    let scope = &capacity.scopes[work.scope];
    let risks = scope.groups.iter().filter_map(|group| {
        let idle = scope.classes_in(group).map(|it| (it, capacity.idle(it).min(free(it))));
        let idle: Shares = idle.collect();
        (total(&idle) >= request.min_hosts()).then(|| meter.least(&idle, request.min_hosts()))
    });
    risks.min().filter(|&risk| risk > request.max_risk)
}

fn chance(parts: impl Iterator<Item = (Reclaims, f64)>) -> Percent {
    let mut all = Reclaims::default();
    for (reclaims, weight) in parts {
        for (sum, part) in all.iter_mut().zip(reclaims) {
            *sum += weight * part;
        }
    }
    Percent::from_fraction(all.map(Hazard::chance).iter().sum::<f64>() / count_as_f64(LENGTHS))
}
