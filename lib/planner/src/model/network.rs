//! How a host is attached to the network, and what a request demands of the network.

use std::sync::Arc;

use gleaner_units::{Bandwidth, Link};

/// A level of the topology. Level 0 is the widest, such as a site.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Level(pub usize);

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct NetworkAttachment {
    pub port: Grade,
    /// Whether the host's port is much worse than its neighbours' ports. Avoiding such a host is worth a looser fit.
    pub is_slow: bool,
    /// The uplink of the host's domain at each level, where one separates the domain from other hosts. All hosts of a domain must
    /// report the same uplink.
    pub uplinks: Arc<[Option<Link>]>,
}

/// How good a link is, in steps coarse enough for similar links to share a grade. Bandwidth is compared before latency.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Grade(u32, u32);

impl Grade {
    /// Bandwidth has a step for each doubling, and latency one for each quadrupling past 1 ms.
    pub fn of(link: Link) -> Self {
        let megabits = link.bandwidth.map_or(0, |it| it.as_bits() / 1_000_000);
        let millis = link.latency.map_or(0, |it| it.as_micros() / 1000);
        let steps = |number: u64, base| number.checked_ilog(base).map_or(0, |log| log + 1);
        match steps(megabits, 2) {
            0 if link.bandwidth.is_none() => Self::default(),
            width => Self(width, u32::MAX - steps(millis, 4)),
        }
    }
}

/// The topology constraints of a request. They divide the pool into groups, and all of the request's hosts come from one group.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Bounds {
    pub within: Option<Level>,
    /// No uplink between two of the hosts may be worse than this.
    pub link: Link,
}

/// Returns the bandwidth at which each of `hosts` hosts must be able to send simultaneously, for a bisection of `whole`.
pub fn share_of_bisection(whole: Bandwidth, hosts: usize) -> Bandwidth {
    Bandwidth::from_bits(whole.as_bits().checked_div(hosts as u64 / 2).unwrap_or(0))
}
