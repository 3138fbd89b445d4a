//! What the planner is told, and what it answers.

use std::collections::BTreeMap;

use fixedbitset::FixedBitSet;
use gleaner_units::{Duration, Instant, Resources, Span};

use crate::{Refusal, Speed};

/// A host, as the index of its offer in [`Situation::offers`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HostId(pub usize);

/// A set of hosts, as its index in [`Situation::selections`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SelectionId(pub usize);

/// A level of the topology. Level 0 is the widest, such as a site.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Level(pub usize);

/// The hosts that a selector admits.
#[derive(Clone, Debug, Default)]
pub struct HostSet(FixedBitSet);

impl HostSet {
    pub fn contains(&self, host: HostId) -> bool {
        self.0.contains(host.0)
    }
}

impl FromIterator<HostId> for HostSet {
    fn from_iter<I: IntoIterator<Item = HostId>>(hosts: I) -> Self {
        Self(hosts.into_iter().map(|host| host.0).collect())
    }
}

/// A time in which a host may be used, and how much of it. Work must fit
/// inside one window.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Window {
    pub span: Span,
    pub capacity: Resources,
}

impl Window {
    pub(crate) fn has(&self, resources: &Resources) -> bool {
        resources.iter().all(|(name, &asked)| asked <= self.amount_of(name))
    }

    pub(crate) fn amount_of(&self, resource: &str) -> gleaner_units::Quantity {
        self.capacity.get(resource).copied().unwrap_or_default()
    }
}

/// What one host lends.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Offer {
    /// The host's domain at each level, widest first, where it is known.
    pub place: Vec<Option<String>>,
    /// No request gets hosts of two architectures.
    pub architecture: String,
    pub speed: Speed,
    /// Windows that do not overlap.
    pub windows: Vec<Window>,
}

/// A host that work already holds.
#[derive(Clone, Copy, Debug)]
pub struct Holding {
    pub host: HostId,
    /// When the work is expected to leave.
    pub until: Instant,
}

/// A wish for hosts, each to itself and all at once.
#[derive(Clone, Debug)]
pub struct Request {
    pub hosts: usize,
    /// What each host must have.
    pub resources: Resources,
    pub duration: Duration,
    /// The hosts that may be used.
    pub selection: SelectionId,
    /// The level of which one domain must hold all the hosts.
    pub within: Option<Level>,
}

/// All that a plan depends on.
#[derive(Clone, Debug)]
pub struct Situation {
    pub now: Instant,
    pub offers: Vec<Offer>,
    pub selections: Vec<HostSet>,
    pub holdings: Vec<Holding>,
    pub requests: Vec<Request>,
}

impl Situation {
    /// Each held host once. Work that has overstayed is still there, so its
    /// host is not free before the next second.
    pub(crate) fn held_hosts(&self) -> BTreeMap<HostId, Instant> {
        let mut held = BTreeMap::new();
        for holding in &self.holdings {
            let until = held.entry(holding.host).or_insert(self.now + Duration::from_secs(1));
            *until = holding.until.max(*until);
        }
        held
    }
}

/// What becomes of one request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Decision {
    /// It starts now on these hosts, of which neighbours stand together.
    Grant { hosts: Vec<HostId>, until: Instant },
    /// It is booked for a later start.
    Wait { start: Instant },
    /// It would not fit even if no other work existed.
    Refuse(Refusal),
}
