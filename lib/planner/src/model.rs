//! The planner's inputs (offers, requests and rules), and the grants that it makes.

use std::{ops::RangeInclusive, sync::Arc};

use fixedbitset::FixedBitSet;
use gleaner_units::{
    Bandwidth, Credits, Duration, Instant, Link, Percent, Quantity, Resources, Span,
};

use crate::{
    NetworkAttachment, Speed,
    network::Bounds,
    risk::{LENGTHS, Lengths},
};

/// How far ahead opening hours and prices are known.
pub const HORIZON: Duration = Duration::from_hours(28 * 24);

/// A host, as the index of its offer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HostId(pub usize);

/// A level of the topology. Level 0 is the widest, such as a site.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Level(pub usize);

/// Identifies a request, and orders the queue by arrival.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ticket {
    pub arrived: Instant,
    pub sequence: u64,
}

/// The namespace that a request belongs to. Each namespace has its own bound on promised work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Namespace(pub u64);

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
    pub wiring: NetworkAttachment,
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
    /// The host should be ready at this time. The plan relies on it until it is [`crate::PATIENCE`] late.
    Due(Instant),
    /// The host is asleep, and needs the time `waking` to become ready. [`crate::Planner::hosts_to_wake`] says when to wake it.
    Asleep { waking: Duration },
    /// The host is not expected to come back.
    Gone,
}

/// A request for a number of hosts at the same time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    pub namespace: Namespace,
    /// The request starts as soon as the minimum is free, and takes as many free hosts as it can, up to the maximum.
    pub hosts: RangeInclusive<usize>,
    /// What each host must have.
    pub resources: Resources,
    pub duration: Duration,
    /// For work that can stop and resume, `duration` is only a minimum. Such work keeps its hosts up to this long if they are
    /// free.
    pub longest: Duration,
    /// The hosts that may be used, if not all.
    pub selection: Option<HostSet>,
    /// Hosts to prefer, provided that they fit as tightly and are as safe as the alternatives.
    pub preferred: Option<HostSet>,
    /// All hosts must be in one domain at this level.
    pub within: Option<Level>,
    /// The quality that each uplink between the hosts must be known to have. The hosts' own ports are checked through
    /// `selection`, both for this field and for `bisection`.
    pub link: Link,
    /// The bandwidth that the uplinks must have spare between any two halves of the hosts.
    pub bisection: Option<Bandwidth>,
    pub kind: Kind,
    /// The acceptable chance of interruption. At 100%, the forecast is ignored.
    pub max_risk: Percent,
    pub usage: Usage,
    /// The value that is compared with the namespace's walltime limit.
    pub walltime: Duration,
    /// The request takes the cheapest option that ends by this time. If no option does, it takes the earliest.
    pub deadline: Option<Instant>,
    /// The credits that the request has left to spend.
    pub budget: Option<Credits>,
    /// The remaining work of an elastic request, in host-time, if known.
    pub work_left: Option<Duration>,
}

/// Equally likely run times of a request, as percentages of its duration, in ascending order.
pub type Usage = [Percent; LENGTHS];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// A job with its hosts to itself.
    Exclusive,
    /// A job that shares hosts with other shared jobs where there is room.
    Shared,
    /// A sweep. It queues for one host like any job. It also borrows hosts that are free for at least `gap`, up to `wanted` hosts
    /// in total. With `is_owed`, it keeps its first host against other work even if it did not have to wait.
    Elastic { wanted: usize, gap: Duration, is_owed: bool },
    /// A standing cluster. It queues like a job, and any host that it loses is replaced.
    Standing,
    /// A standing cluster with a fixed start. Once confirmed it is never refused, and keeps as many hosts as it can.
    Reservation { start: Instant, is_confirmed: bool },
}

impl Request {
    /// The chart's default.
    pub const MAX_RISK: Percent = Percent::from_whole(20);

    /// Creates an exclusive request for `hosts` hosts, with no other constraints.
    pub fn new(hosts: usize, duration: Duration) -> Self {
        let (namespace, resources, longest, selection, preferred, within) = Default::default();
        let (hosts, kind) = (hosts..=hosts, Kind::Exclusive);
        let (max_risk, usage) = (Percent::ALL, Usage::default().map(|_| Percent::ALL));
        Self {
            namespace,
            hosts,
            resources,
            duration,
            longest,
            selection,
            preferred,
            within,
            link: Link::default(),
            bisection: None,
            kind,
            max_risk,
            usage,
            walltime: duration,
            deadline: None,
            budget: None,
            work_left: None,
        }
    }

    pub(crate) fn bounds(&self) -> Bounds {
        Bounds { within: self.within, link: self.link }
    }

    pub(crate) fn fewest(&self) -> usize {
        *self.hosts.start()
    }

    pub(crate) fn most(&self) -> usize {
        *self.hosts.end()
    }

    /// Returns the request's equally likely run times.
    pub(crate) fn lengths(&self) -> Lengths {
        self.usage.map(|share| share.of_time(self.duration))
    }

    pub(crate) fn durations(&self) -> RangeInclusive<Duration> {
        self.duration..=self.whole()
    }

    /// Returns how long all of the work takes.
    pub(crate) fn whole(&self) -> Duration {
        self.longest.max(self.duration)
    }

    /// Returns the period whose cost a booking must hold. A job holds the cost of all its work, since its grant may be extended.
    pub(crate) fn paid_for(&self, span: Span) -> Span {
        let is_cluster = matches!(self.kind, Kind::Standing | Kind::Reservation { .. });
        // Until the length of a sweep's tasks is known, each task may take its whole walltime.
        let task = if self.is_elastic() && self.work_left.is_none() {
            self.walltime
        } else {
            Duration::default()
        };
        if is_cluster { span } else { Span { until: span.from + self.whole() + task, ..span } }
    }

    /// Returns the deadline that applies to the booking. An elastic request meets its deadline through its price ceiling instead.
    pub(crate) fn due(&self) -> Option<Instant> {
        self.deadline.filter(|_| !self.is_elastic())
    }

    /// Returns the latest start that can meet the deadline.
    pub(crate) fn last_start(&self) -> Instant {
        self.due().unwrap_or(Instant::NEVER).earlier_by(self.whole())
    }

    pub(crate) fn prefers_cheap(&self) -> bool {
        self.deadline.is_some() || self.budget.is_some()
    }

    pub(crate) fn is_elastic(&self) -> bool {
        matches!(self.kind, Kind::Elastic { .. })
    }

    pub(crate) fn reserved_start(&self) -> Option<Instant> {
        if let Kind::Reservation { start, .. } = self.kind { Some(start) } else { None }
    }

    /// Returns the span that the request would occupy if it started at `from`.
    pub(crate) fn starting(&self, from: Instant) -> Span {
        Span { from, until: from + self.duration }
    }

    pub(crate) fn selects(&self, host: HostId) -> bool {
        self.selection.as_ref().is_none_or(|selection| selection.contains(host))
    }

    pub(crate) fn is_reservation(&self) -> bool {
        matches!(self.kind, Kind::Reservation { .. })
    }
}

/// The administrator's settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rules {
    /// How much of one namespace's waiting work may hold promises, in host-time. The namespace's oldest request always gets a
    /// promise, so a value of zero gives EASY backfill.
    pub promised_work: Duration,
    pub backfill: Backfill,
    /// How many shared jobs one host takes.
    pub jobs_per_host: usize,
    /// Whether fair share is on. If so, the namespace with the least usage for its weight goes first, instead of the oldest
    /// request.
    pub is_fair: bool,
}

/// The order in which requests without a promise are backfilled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backfill {
    Never,
    OldestFirst,
    /// Fewest hosts first, then shortest duration. These requests get freed hosts before promises are moved earlier.
    SmallestFirst,
}

impl Rules {
    /// The chart's defaults.
    pub const DEFAULT: Self = Self {
        promised_work: Duration::from_hours(50),
        backfill: Backfill::SmallestFirst,
        jobs_per_host: 4,
        is_fair: false,
    };

    /// Returns what a shared job takes of a host: the resources that it asks for, plus an equal share of the CPU, memory or disk
    /// where it asks for no amount.
    pub fn share(&self, asked: &Resources, capacity: &Resources) -> Resources {
        let mut share = asked.clone();
        for name in ["cpu", "memory", "ephemeral-storage"] {
            if let Some(whole) = capacity.get(name).filter(|_| !asked.contains_key(name)) {
                let part =
                    Quantity::from_thousandths(whole.thousandths() / self.jobs_per_host as u64);
                let part = if name == "cpu" { part } else { Quantity::from_whole(part.whole()) };
                share.insert(name.to_owned(), part);
            }
        }
        share
    }
}

/// Hosts that a request holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grant {
    /// Hosts that are close in the topology are adjacent in this list.
    pub hosts: Vec<HostId>,
    /// For an elastic request, this end applies only to the first host. That host is revocable afterwards, and the others at any
    /// time.
    pub until: Instant,
}

/// Why a promise was not kept. A later request is never the cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// Somebody is using this host, or another of its class, for longer than expected.
    Taken(HostId),
    Lost(HostId),
    /// The host was not ready when it should have been.
    Late(HostId),
    /// A standing cluster or a reservation needed replacements for lost hosts.
    Replacement,
    /// The chance of interruption at the promised time rose sharply.
    Risk,
    /// Prices have risen, or the available funds have fallen.
    Money,
    /// Hours, limits, labels or resources have changed.
    PoolChanged,
    /// The promised time passed while the planner did not run, or before the hosts were handed back.
    Overdue,
}
