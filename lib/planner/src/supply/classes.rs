//! Groups hosts into classes, and classes into domains. No request can tell the hosts of one class apart.

use std::{collections::HashMap, sync::Arc};

use gleaner_units::{Bandwidth, Instant, Link, Quantity};

use crate::model::{Bounds, Department, Grade, HostId, HostSet, Lender, Level, Offer, Speed};

/// A class, as its position in [`Classes`]. The classes of any domain have consecutive positions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ClassId(pub usize);

/// An uplink, as its position in [`Classes`]. The same offers always produce the same positions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct UplinkId(pub usize);

/// A number of hosts for each of several classes.
pub(crate) type Shares = Vec<Share>;
pub(crate) type Share = (ClassId, usize);

pub(crate) fn total(shares: &[Share]) -> usize {
    shares.iter().map(|(_, count)| count).sum()
}

pub(crate) fn kilobits(bandwidth: Bandwidth) -> i32 {
    // Far enough below `i32::MAX` that an overbooked profile does not overflow.
    const MOST: i32 = 400_000_000;
    (bandwidth.as_bits() / 1000).try_into().map_or(MOST, |it| MOST.min(it))
}

/// A node of the topology, identified by its whole path: room `a` of one building is not room `a` of another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Domain {
    id: usize,
    /// False if the hosts lack the label for this level. Such hosts are not known to be near each other.
    pub is_named: bool,
}

pub(crate) struct Class {
    pub hosts: Vec<HostId>,
    /// The class's architecture, which no job spans, followed by its domain at each level.
    pub path: Vec<Domain>,
    pub speed: Speed,
    pub department: Option<Department>,
    pub has_slow_port: bool,
    /// The uplink of the class's domain at each level, where there is one.
    links: Arc<[Option<Link>]>,
    /// The uplinks above the class, from the widest level down.
    pub uplinks: Vec<UplinkId>,
    /// For each depth of `path`, the grade of the worst known link between the class and that domain.
    pub grades: Vec<Grade>,
    /// The lender whose tariff applies, and the number of CPUs that are charged for.
    pub price: Option<(Lender, Quantity)>,
    /// How many scopes include this class.
    pub wanted_by: usize,
}

/// All classes and uplinks, and the class of each host.
pub(crate) struct Classes {
    all: Vec<Class>,
    pub has_departments: bool,
    pub uplinks: Vec<Link>,
    /// Whether the network is better for some classes than for others.
    pub is_graded: bool,
    class_of: Vec<ClassId>,
    /// Every time at which a window opens, in order.
    openings: Vec<Instant>,
}

impl Classes {
    /// Builds the classes so that each lies wholly inside or wholly outside each of `sets`.
    pub fn new(offers: &[Offer], sets: &[&HostSet]) -> Self {
        let levels = offers.iter().map(|offer| offer.place.len()).max().unwrap_or(0);
        let mut domains = HashMap::new();
        let mut members = HashMap::new();
        for (index, offer) in offers.iter().enumerate() {
            let names = (0..levels).map(|level| offer.place.get(level)?.as_deref());
            let mut path = Vec::with_capacity(levels + 1);
            for name in [Some(offer.architecture.as_str())].into_iter().chain(names) {
                let unused = Domain { id: domains.len(), is_named: name.is_some() };
                path.push(*domains.entry((path.last().copied(), name)).or_insert(unused));
            }
            let wanted: Vec<_> = sets.iter().map(|set| set.contains(HostId(index))).collect();
            let wanted_by = wanted.iter().filter(|&&is| is).count();
            let Offer { speed, hazard_group, windows, department, network, .. } = offer;
            let price = offer.lender.map(|lender| (lender, offer.amount_of("cpu")));
            let key = (path, speed, hazard_group, windows, price, department, network, wanted);
            let class = members.entry(key).or_insert_with_key(|(path, ..)| Class {
                hosts: Vec::new(),
                path: path.clone(),
                speed: *speed,
                department: *department,
                has_slow_port: network.is_slow,
                links: network.uplinks.clone(),
                uplinks: Vec::new(),
                grades: grades(offer, levels),
                price,
                wanted_by,
            });
            class.hosts.push(HostId(index));
        }
        let mut classes: Vec<_> = members.into_values().collect();
        // Ties are broken by the order of the offers.
        classes.sort_by(|a, b| (&a.path, a.hosts[0]).cmp(&(&b.path, b.hosts[0])));

        let mut class_of = vec![ClassId(0); offers.len()];
        let mut openings = Vec::new();
        for (index, class) in classes.iter().enumerate() {
            for host in &class.hosts {
                class_of[host.0] = ClassId(index);
            }
            openings.extend(offers[class.hosts[0].0].windows.iter().map(|window| window.from));
        }
        openings.sort_unstable();
        openings.dedup();
        let has_departments = offers.iter().any(|offer| offer.department.is_some());
        let uplinks = number_uplinks(offers, &mut classes, &class_of);
        let is_graded = classes.windows(2).any(|pair| pair[0].grades != pair[1].grades);
        Self { all: classes, has_departments, uplinks, is_graded, class_of, openings }
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (ClassId, &Class)> {
        self.all.iter().enumerate().map(|(index, class)| (ClassId(index), class))
    }

    /// Returns an uplink's bandwidth in kilobits per second, or zero if it is unknown.
    pub fn capacity(&self, uplink: UplinkId) -> i32 {
        self.uplinks[uplink.0].bandwidth.map_or(0, kilobits)
    }

    pub fn of(&self, host: HostId) -> ClassId {
        self.class_of[host.0]
    }

    /// Whether some class lies only partly in `set`.
    pub fn is_cut_by(&self, set: &HostSet) -> bool {
        let differ = |pair: &[HostId]| set.contains(pair[0]) != set.contains(pair[1]);
        self.all.iter().any(|class| class.hosts.windows(2).any(differ))
    }

    /// Returns the widest domain around a class that `bounds` allow a request to span.
    pub fn group(&self, class: ClassId, Bounds { within, link }: Bounds) -> Option<Domain> {
        let Class { path, links, .. } = &self[class];
        let is_cut = |uplink: &Option<Link>| uplink.is_some_and(|it| !it.meets(link));
        let cut = if link == Link::default() { None } else { links.iter().rposition(is_cut) };
        let widest = depth_of(within.max(cut.map(Level)));
        path.iter().skip(widest).find(|domain| domain.is_named).copied()
    }

    pub fn next_opening(&self, after: Instant) -> Option<Instant> {
        self.openings.get(self.openings.partition_point(|&time| time <= after)).copied()
    }
}

fn grades(Offer { network, .. }: &Offer, levels: usize) -> Vec<Grade> {
    let up_to = |depth| {
        let uplinks =
            network.uplinks.iter().skip(depth).flatten().filter(|it| it.bandwidth.is_some());
        uplinks.map(|&uplink| Grade::of(uplink)).fold(network.port, Grade::min)
    };
    (0..=levels).map(up_to).collect()
}

/// Numbers the uplinks. An uplink is identified by its place alone, because it may serve hosts of two architectures.
fn number_uplinks(offers: &[Offer], classes: &mut [Class], class_of: &[ClassId]) -> Vec<Link> {
    let mut uplinks = Vec::new();
    let mut known = HashMap::new();
    for (index, Offer { place, network, .. }) in offers.iter().enumerate() {
        let class = &mut classes[class_of[index].0];
        if class.hosts[0] != HostId(index) {
            continue;
        }
        for (level, &link) in network.uplinks.iter().enumerate() {
            let Some((link, domain)) = link.zip(place.get(..=level)) else { continue };
            class.uplinks.push(*known.entry(domain).or_insert_with(|| {
                uplinks.push(link);
                UplinkId(uplinks.len() - 1)
            }));
        }
    }
    uplinks
}

/// Returns the index of a level in a class's path.
pub(crate) fn depth_of(level: Option<Level>) -> usize {
    level.map_or(0, |level| level.0 + 1)
}

impl std::ops::Index<ClassId> for Classes {
    type Output = Class;

    fn index(&self, class: ClassId) -> &Class {
        &self.all[class.0]
    }
}
