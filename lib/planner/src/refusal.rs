//! Why a request has no option, as data that the caller turns into a message.

use std::collections::BTreeMap;

use gleaner_units::{Credits, Instant, Percent, Quantity};

use crate::{Absence, HostId, Level, Request, capacity::Capacity, network::Bounds};

/// The first of a request's demands that the pool cannot meet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// Fewer hosts are lent than the request needs.
    TooFewLent { lent: usize },
    /// Too few of the lent hosts match the request's selector.
    TooFewSelected { selected: usize },
    /// Too few of the selected hosts have enough of one resource.
    LacksResource { resource: String, asked: Quantity, having: usize, most: Quantity },
    /// Enough hosts have each single resource, but too few have all of them.
    LacksResources { having: usize },
    /// Enough hosts are suitable, but too few of them share an architecture.
    MixedArchitectures { largest: usize },
    /// No one domain of the level holds enough suitable hosts.
    NoDomain { level: Level, largest: usize },
    /// Too few suitable hosts are joined by uplinks that are known to be good enough.
    NoLinks { largest: usize },
    /// The uplinks between the suitable hosts cannot carry the bisection, even with no other work on them.
    NoBisection,
    /// There is no long enough period in which enough suitable hosts are both open and not promised to other work.
    NoWindow,
    /// The namespace's limits never allow that many hosts for that long.
    OverLimit,
    /// The request needs hosts on which another department has first call, so it can only be backfilled.
    FirstCall,
    /// The request cannot pay `cost`, the price of its cheapest option. `finish` is set if that option also misses the deadline.
    TooExpensive { cost: Credits, finish: Option<Instant> },
    /// Enough hosts are free for the reservation, but only at this excessive risk.
    TooRisky { risk: Percent },
}

impl Refusal {
    pub(crate) fn explain(capacity: &Capacity, request: &Request) -> Self {
        let (needs, offer) = (request.fewest(), |host: &HostId| &capacity.offers[host.0]);
        let mut hosts: Vec<_> =
            (0..capacity.offers.len()).map(HostId).filter(|&host| capacity.lends(host)).collect();
        if hosts.len() < needs {
            return Self::TooFewLent { lent: hosts.len() };
        }
        hosts.retain(|&host| request.selects(host));
        if hosts.len() < needs {
            return Self::TooFewSelected { selected: hosts.len() };
        }
        for (resource, &asked) in &request.resources {
            let amounts = hosts.iter().map(|host| offer(host).amount_of(resource));
            let having = amounts.clone().filter(|&amount| amount >= asked).count();
            if having < needs {
                let most = amounts.max().unwrap_or_default();
                return Self::LacksResource { resource: resource.clone(), asked, having, most };
            }
        }
        hosts.retain(|host| offer(host).lacks(&request.resources).is_none());
        let largest = |bounds| {
            let mut sizes = BTreeMap::new();
            for group in hosts.iter().filter_map(|&host| {
                capacity.class_index.group(capacity.class_index.class_of(host), bounds)
            }) {
                *sizes.entry(group).or_insert(0) += 1;
            }
            sizes.into_values().max().unwrap_or(0)
        };
        let (in_domain, linked) = (
            largest(Bounds { within: request.within, ..Bounds::default() }),
            largest(request.bounds()),
        );
        match (largest(Bounds::default()), request.within, in_domain) {
            _ if hosts.len() < needs => Self::LacksResources { having: hosts.len() },
            (largest, ..) if largest < needs => Self::MixedArchitectures { largest },
            (_, Some(level), largest) if largest < needs => Self::NoDomain { level, largest },
            _ if linked < needs => Self::NoLinks { largest: linked },
            _ => Self::NoWindow,
        }
    }
}

impl Capacity {
    /// Whether a host is expected to be available now or later.
    pub(crate) fn lends(&self, host: HostId) -> bool {
        self.occupancies[host.0].absence != Some(Absence::Gone)
            && self.offers[host.0].window_from(self.now()).is_some()
    }
}
