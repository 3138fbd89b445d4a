//! What the planner is told.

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

/// No hours or prices are known further ahead.
pub const HORIZON: Duration = Duration::from_hours(28 * 24);

/// A host, as the index of its offer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HostId(pub usize);

/// A level of the topology. Level 0 is the widest, such as a site.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Level(pub usize);

/// Names a request, and is its place in the queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ticket {
    pub arrived: Instant,
    pub sequence: u64,
}

/// Whose work a request is. Each namespace has its own bound on promises.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Namespace(pub u64);

/// Whose prices a host has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Lender(pub u64);

/// Namespaces that have first call on some hosts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Department(pub u64);

/// The hosts that a selector admits.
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
    /// Tells apart the hosts of one place that do not share a hazard.
    pub habit: u8,
    pub capacity: Resources,
    /// When it is open, in order and apart. Work must fit inside one window.
    pub windows: Arc<[Span]>,
    pub lender: Option<Lender>,
    pub department: Option<Department>,
}

impl Offer {
    pub(crate) fn amount_of(&self, resource: &str) -> Quantity {
        self.capacity.get(resource).copied().unwrap_or_default()
    }

    /// The first of the resources of which it has too little.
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

/// Why a host cannot be had, apart from its hours and the planner's own grants.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Absence {
    /// Somebody is using it. It is expected an hour after they came, then two hours after, then four.
    InUse { since: Instant },
    /// It should be ready at this time, and is counted on until it is [`crate::PATIENCE`] late.
    Due(Instant),
    /// It would be ready so long after it is called, which [`crate::Planner::hosts_to_wake`] asks for.
    Asleep { waking: Duration },
    /// Nothing says that it will come back.
    Gone,
}

/// A wish for hosts, all at once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    pub namespace: Namespace,
    /// It starts as soon as the fewest are free, with as many as are.
    pub hosts: RangeInclusive<usize>,
    /// What each host must have.
    pub resources: Resources,
    pub duration: Duration,
    /// Work that can stop and go on later makes do with its duration, and keeps its hosts up to this long if they are free.
    pub longest: Duration,
    /// The hosts that may be used, if not all.
    pub selection: Option<HostSet>,
    /// Those that it gets where they fit as tightly and are as safe.
    pub preferred: Option<HostSet>,
    /// The level of which one domain must hold all the hosts.
    pub within: Option<Level>,
    /// What each uplink between its hosts must be known to be. Their ports are a matter of the selection, as for the next.
    pub link: Link,
    /// What the uplinks must have left between any half of its hosts and the other.
    pub bisection: Option<Bandwidth>,
    pub kind: Kind,
    /// The chance of interruption that is acceptable. With all, the forecast plays no part.
    pub max_risk: Percent,
    pub usage: Usage,
    /// What a limit on walltime is held against.
    pub walltime: Duration,
    /// It takes the cheapest option that ends by then, or with none the soonest.
    pub deadline: Option<Instant>,
    /// What it has left to spend.
    pub budget: Option<Credits>,
    /// Of an elastic request that knows it, as hosts times time.
    pub work_left: Option<Duration>,
}

/// Shares of its duration that a request is equally likely to use, in order.
pub type Usage = [Percent; LENGTHS];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// A job with its hosts to itself.
    Exclusive,
    /// A job that joins others of its kind where there is room.
    Shared,
    /// A sweep. It waits its turn for one host like any job, and beside that borrows hosts
    /// that are free for at least `gap`, until it has as many as it has `wanted`.
    Elastic { wanted: usize, gap: Duration, is_owed: bool },
    /// A cluster that waits its turn, and has a host that it loses replaced.
    Standing,
    /// The same at a fixed time. Once confirmed it is never refused, and keeps what hosts it can.
    Reservation { start: Instant, is_confirmed: bool },
}

impl Request {
    /// The chart's default.
    pub const MAX_RISK: Percent = Percent::from_whole(20);

    /// For so many hosts of any kind, each to itself.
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

    /// How long it is likely to run.
    pub(crate) fn lengths(&self) -> Lengths {
        self.usage.map(|share| share.of_time(self.duration))
    }

    pub(crate) fn durations(&self) -> RangeInclusive<Duration> {
        self.duration..=self.whole()
    }

    /// How long all of it takes.
    pub(crate) fn whole(&self) -> Duration {
        self.longest.max(self.duration)
    }

    /// The time whose cost a booking holds. A job's may be extended to all of its work.
    pub(crate) fn paid_for(&self, span: Span) -> Span {
        let is_cluster = matches!(self.kind, Kind::Standing | Kind::Reservation { .. });
        // Until its tasks' length is known, each may take its whole walltime.
        let task = if self.is_elastic() && self.work_left.is_none() {
            self.walltime
        } else {
            Duration::default()
        };
        if is_cluster { span } else { Span { until: span.from + self.whole() + task, ..span } }
    }

    /// The deadline of its booking. An elastic request meets its own by its pace.
    pub(crate) fn due(&self) -> Option<Instant> {
        self.deadline.filter(|_| !self.is_elastic())
    }

    /// The last that can meet its deadline.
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
    /// How much of one namespace's waiting work holds promises, as hosts times
    /// duration. Its oldest request holds one in any case, so none at all is EASY backfill.
    pub promised_work: Duration,
    pub backfill: Backfill,
    /// How many shared jobs one host takes.
    pub jobs_per_host: usize,
    /// Whether the namespace that has had the least for its weight goes first, and not the oldest request.
    pub is_fair: bool,
}

/// Which of the requests with no promise get a gap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backfill {
    Never,
    OldestFirst,
    /// Those of the fewest hosts, and then the shortest. They get hosts that come free before promises move up.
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

    /// What a shared job takes of a host: what it names, and an equal part of the CPU, memory and disk that it does not.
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
    /// Neighbours stand together.
    pub hosts: Vec<HostId>,
    /// Of an elastic request, this is for the first host alone. Its others, and that one afterwards, can be revoked.
    pub until: Instant,
}

/// Why a promise was not kept. A later request is never the cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// Somebody is using this host, or one of its class, for longer than was assumed.
    Taken(HostId),
    Lost(HostId),
    /// The host was not ready when it should have been.
    Late(HostId),
    /// A standing cluster or a reservation needed hosts in place of those that it lost.
    Replacement,
    /// Its chance of interruption at that time rose sharply.
    Risk,
    /// Prices have risen, or its funds have fallen.
    Money,
    /// Hours, limits, labels or resources have changed.
    PoolChanged,
    /// Its time passed with no plan made, or with its hosts not handed back.
    Overdue,
}
