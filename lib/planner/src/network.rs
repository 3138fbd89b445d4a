//! How a host hangs on the network, and what a request asks of that.

use std::sync::Arc;

use gleaner_units::{Bandwidth, Link};

use crate::Level;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct NetworkAttachment {
    pub port: Grade,
    /// Whether its port is much worse than its neighbours'. A looser fit is then worth doing without it.
    pub is_slow: bool,
    /// That of its domain at each level, where one stands between it and other hosts. All hosts of a domain name the same.
    pub uplinks: Arc<[Option<Link>]>,
}

/// How good a link is, in steps coarse enough for like links to share one. Bandwidth counts first.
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

/// What keeps a request's hosts together. It cuts the pool into groups.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Bounds {
    pub within: Option<Level>,
    /// No uplink that is worse may lie between two of them.
    pub link: Link,
}

/// What each of so many hosts must be able to send to another at once, for a bisection of `whole`.
pub fn share_of_bisection(whole: Bandwidth, hosts: usize) -> Bandwidth {
    Bandwidth::from_bits(whole.as_bits().checked_div(hosts as u64 / 2).unwrap_or(0))
}
