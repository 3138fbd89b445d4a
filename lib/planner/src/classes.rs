//! Groups hosts into classes, and classes into domains. No request can tell the hosts of one class apart.

use std::collections::HashMap;

use gleaner_units::{Instant, Link, Quantity};

use crate::{
    Grade, HostId, HostSet, Lender, Level, NetworkAttachment, Offer, Speed, network::Bounds,
    timeline::kilobits,
};

/// A class, as its position in the [`ClassIndex`]. The classes of any domain have consecutive positions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ClassId(pub usize);

/// An uplink, as its position in the [`ClassIndex`]. The same offers always produce the same positions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct UplinkId(pub usize);

/// A number of hosts for each of several classes.
pub(crate) type Shares = Vec<Share>;
pub(crate) type Share = (ClassId, usize);

pub(crate) fn total(shares: &[Share]) -> usize {
    shares.iter().map(|(_, count)| count).sum()
}

/// A node of the topology, identified by its whole path: room `a` of one building is not room `a` of another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Domain {
    id: usize,
    /// False if the hosts lack the label for this level. Such hosts are not known to be near each other.
    pub is_named: bool,
}

#[derive(Clone)]
pub(crate) struct Class {
    pub hosts: Vec<HostId>,
    /// The class's architecture, which no job spans, followed by its domain at each level.
    pub path: Vec<Domain>,
    pub speed: Speed,
    pub wiring: NetworkAttachment,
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
#[derive(Clone)]
pub(crate) struct ClassIndex {
    pub classes: Vec<Class>,
    pub has_departments: bool,
    pub uplinks: Vec<Link>,
    /// Whether the network is better for some classes than for others.
    pub is_graded: bool,
    class_of: Vec<ClassId>,
    /// Every time at which a window opens, in order.
    openings: Vec<Instant>,
}

impl ClassIndex {
    /// Builds the classes so that each lies wholly inside or wholly outside each of `sets`.
    pub fn new(offers: &[Offer], sets: &[&HostSet]) -> Self {
        let levels = offers.iter().map(|offer| offer.place.len()).max().unwrap_or(0);
        let (mut domains, mut members) = (HashMap::new(), HashMap::<_, Vec<_>>::new());
        for (index, offer) in offers.iter().enumerate() {
            let names = (0..levels).map(|level| offer.place.get(level)?.as_deref());
            let mut path = Vec::with_capacity(levels + 1);
            for name in [Some(offer.architecture.as_str())].into_iter().chain(names) {
                let unused = Domain { id: domains.len(), is_named: name.is_some() };
                path.push(*domains.entry((path.last().copied(), name)).or_insert(unused));
            }
            let wanted: Vec<_> = sets.iter().map(|set| set.contains(HostId(index))).collect();
            let price = offer.lender.map(|lender| (lender, offer.amount_of("cpu")));
            members
                .entry((
                    path,
                    offer.speed,
                    (offer.hazard_group, &offer.windows, price, offer.department, &offer.wiring),
                    wanted,
                ))
                .or_default()
                .push(HostId(index));
        }

        let class = |((path, speed, (_, _, price, _, wiring), wanted), hosts): (
            (_, _, _, Vec<bool>),
            _,
        )| Class {
            price,
            hosts,
            path,
            speed,
            wiring: NetworkAttachment::clone(wiring),
            uplinks: Vec::new(),
            grades: grades(wiring, levels),
            wanted_by: wanted.into_iter().filter(|&is| is).count(),
        };
        let mut classes: Vec<_> = members.into_iter().map(class).collect();
        // Ties are broken by the order of the offers.
        classes.sort_by(|a, b| (&a.path, a.hosts[0]).cmp(&(&b.path, b.hosts[0])));

        let (mut class_of, mut openings) = (vec![ClassId(0); offers.len()], Vec::new());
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
        Self { classes, has_departments, uplinks, is_graded, class_of, openings }
    }

    /// Returns an uplink's bandwidth in kilobits per second, or zero if it is unknown.
    pub fn capacity(&self, uplink: UplinkId) -> i32 {
        self.uplinks[uplink.0].bandwidth.map_or(0, kilobits)
    }

    pub fn class_of(&self, host: HostId) -> ClassId {
        self.class_of[host.0]
    }

    /// Whether some class lies only partly in `set`.
    pub fn is_cut_by(&self, set: &HostSet) -> bool {
        let differ = |pair: &[HostId]| set.contains(pair[0]) != set.contains(pair[1]);
        self.classes.iter().any(|class| class.hosts.windows(2).any(differ))
    }

    /// Returns the widest domain around a class that `bounds` allow a request to span.
    pub fn group(&self, class: ClassId, Bounds { within, link }: Bounds) -> Option<Domain> {
        let Class { path, wiring, .. } = &self[class];
        let is_cut = |uplink: &Option<Link>| uplink.is_some_and(|it| !it.meets(link));
        let cut =
            if link == Link::default() { None } else { wiring.uplinks.iter().rposition(is_cut) };
        path.iter()
            .skip(depth_of(within.max(cut.map(Level))))
            .find(|domain| domain.is_named)
            .copied()
    }

    pub fn next_opening(&self, after: Instant) -> Option<Instant> {
        self.openings.get(self.openings.partition_point(|&time| time <= after)).copied()
    }
}

fn grades(wiring: &NetworkAttachment, levels: usize) -> Vec<Grade> {
    let up_to = |depth| {
        let uplinks =
            wiring.uplinks.iter().skip(depth).flatten().filter(|it| it.bandwidth.is_some());
        uplinks.map(|&uplink| Grade::of(uplink)).fold(wiring.port, Grade::min)
    };
    (0..=levels).map(up_to).collect()
}

/// Numbers the uplinks. An uplink is identified by its place alone, because it may serve hosts of two architectures.
fn number_uplinks(offers: &[Offer], classes: &mut [Class], class_of: &[ClassId]) -> Vec<Link> {
    let (mut uplinks, mut known) = (Vec::new(), HashMap::new());
    for (index, Offer { place, wiring, .. }) in offers.iter().enumerate() {
        let class = &mut classes[class_of[index].0];
        if class.hosts[0] != HostId(index) {
            continue;
        }
        for (level, &link) in wiring.uplinks.iter().enumerate() {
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

impl std::ops::Index<ClassId> for ClassIndex {
    type Output = Class;

    fn index(&self, class: ClassId) -> &Class {
        &self.classes[class.0]
    }
}
