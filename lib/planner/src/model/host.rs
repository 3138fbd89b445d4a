//! What a host offers, and why it may be unavailable.

use std::sync::Arc;

use fixedbitset::FixedBitSet;
use gleaner_units::{Duration, Instant, Quantity, Resources, Span};

use super::{network::NetworkAttachment, speed::Speed};

/// How long a booking keeps its place while it waits for a host that is due, for example while a kubelet removes the last job's
/// pod. The startup allowance in a grant must cover this time.
pub const LATE_HOST_GRACE: Duration = Duration::from_mins(1);
/// How far ahead opening hours and prices are known.
pub const HORIZON: Duration = Duration::from_hours(28 * 24);

/// A host, as the index of its offer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HostId(pub usize);

/// Identifies the tariff that applies to a host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Lender(pub u64);

/// A group of namespaces that has first call, or priority, on some hosts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Department(pub u64);

/// The hosts that match a selector.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct HostSet(Arc<FixedBitSet>);

impl HostSet {
    pub fn contains(&self, host: HostId) -> bool {
        self.0.contains(host.0)
    }
}

impl FromIterator<HostId> for HostSet {
    fn from_iter<I: IntoIterator<Item = HostId>>(hosts: I) -> Self {
        Self(Arc::new(hosts.into_iter().map(|host| host.0).collect()))
    }
}

/// What one host lends.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Offer {
    /// The host's domain at each level, widest first, where it is known.
    pub place: Vec<Option<String>>,
    /// No request gets hosts of two architectures.
    pub architecture: String,
    pub speed: Speed,
    pub network: NetworkAttachment,
    /// Separates hosts that are in the same place but have different hazards.
    pub hazard_group: u8,
    pub capacity: Resources,
    /// The times when the host is open, sorted and disjoint. Work must fit inside one window.
    pub windows: Arc<[Span]>,
    pub lender: Option<Lender>,
    pub department: Option<Department>,
}

impl Offer {
    pub(crate) fn amount_of(&self, resource: &str) -> Quantity {
        self.capacity.get(resource).copied().unwrap_or_default()
    }

    /// Returns the first of `resources` of which the host has too little.
    pub(crate) fn lacks<'a>(&self, resources: &'a Resources) -> Option<&'a String> {
        resources.iter().find(|&(name, &asked)| asked > self.amount_of(name)).map(|(name, _)| name)
    }

    pub fn is_open_at(&self, time: Instant) -> bool {
        self.window_from(time).is_some_and(|window| window.from <= time)
    }

    /// The window that is open at `time`, or else the next.
    pub fn window_from(&self, time: Instant) -> Option<Span> {
        self.windows.get(self.windows.partition_point(|window| window.until <= time)).copied()
    }
}

/// Why a host is unavailable, apart from its opening hours and the planner's own grants.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Absence {
    /// Somebody is using the host. It is expected back one hour after `since`, then two hours after, then four, and so on.
    InUse { since: Instant },
    /// The host should be ready at this time. The plan relies on it until it is [`LATE_HOST_GRACE`] late.
    Due(Instant),
    /// The host is asleep, and needs the time `waking` to become ready. [`crate::Planner::hosts_to_wake`] says when to wake it.
    Asleep { waking: Duration },
    /// The host is not expected to come back.
    Gone,
}
