//! The tree of domains, and each domain's uplink as estimated from the readings between domains.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap},
};

use gleaner_units::{Bandwidth, Latency, Link};

use crate::{Place, desktop::median, evidence::Evidence};

/// A reading that reaches this percentage of a limit is assumed to be capped by that limit.
const FULL_PERCENT: u64 = 80;

/// The first domain is the campus, and each other domain comes after its parent.
pub struct Tree {
    pub domains: Vec<Domain>,
    /// For each desktop, the indices of its domains, widest first and without the campus.
    pub chains: Vec<Vec<usize>>,
}

#[derive(Default)]
pub struct Domain {
    pub parent: usize,
    pub level: usize,
    pub name: String,
    pub path: String,
    pub size: usize,
    /// The median of the readings between the domain's children.
    pub inside: Link,
    /// None if the domain has the same desktops as its parent.
    pub uplink: Option<Uplink>,
}

#[derive(Clone, Copy, Default)]
pub struct Uplink {
    pub link: Link,
    /// Whether the desktops' own ports limited the readings, so that the uplink may be faster.
    pub is_at_least: bool,
    pub declared: Option<Bandwidth>,
}

/// A reading between a desktop inside a domain and a desktop outside it.
#[derive(Clone, Copy)]
struct Crossing {
    ends: [usize; 2],
    /// How many domains the two desktops share.
    shared: usize,
    /// Whether neither desktop has a slow port or a doubtful label.
    is_sound: bool,
    link: Link,
    /// The bandwidth of the slower of the two ports.
    port: Option<Bandwidth>,
}

/// The best latency and bandwidth among a domain's crossings.
struct Crossings {
    quickest: Option<Latency>,
    /// The best bandwidth, and the slower port of the pair that measured it.
    widest: Option<(Bandwidth, Bandwidth)>,
}

impl Crossings {
    fn of(all: &[Crossing]) -> Self {
        let quickest = best(all, |it| it.link.latency.map(Reverse)).map(|it| it.0);
        Self { quickest, widest: best(all, |it| it.link.bandwidth.zip(it.port)) }
    }
}

/// Returns the best figure that does not depend on any single desktop, if equally near crossings allow that. So a desktop whose
/// own readings have put it outside its room cannot decide that room's uplink.
fn best<T: Ord>(all: &[Crossing], figure: impl Fn(&Crossing) -> Option<T>) -> Option<T> {
    let first =
        all.iter().filter(|it| figure(it).is_some()).max_by_key(|it| (it.is_sound, figure(it)))?;
    let others = all.iter().filter(|it| it.is_sound && it.shared >= first.shared);
    let without =
        |end: &usize| others.clone().filter(|it| !it.ends.contains(end)).filter_map(&figure).max();
    first.ends.iter().filter_map(without).min().or_else(|| figure(first))
}

impl Tree {
    pub fn of(places: &[Place]) -> Self {
        let mut domains = vec![Domain { size: places.len(), ..Domain::default() }];
        let (mut known, mut chains) = (HashMap::new(), Vec::with_capacity(places.len()));
        for place in places {
            let mut chain = Vec::new();
            for (level, name) in
                place.iter().enumerate().filter_map(|(level, name)| Some((level, name.as_ref()?)))
            {
                let parent = chain.last().copied().unwrap_or(0);
                let index = *known.entry((parent, level, name)).or_insert_with(|| {
                    let path = if parent == 0 {
                        name.clone()
                    } else {
                        format!("{}/{name}", domains[parent].path)
                    };
                    domains.push(Domain {
                        parent,
                        level,
                        name: name.clone(),
                        path,
                        ..Domain::default()
                    });
                    domains.len() - 1
                });
                domains[index].size += 1;
                chain.push(index);
            }
            chains.push(chain);
        }
        Self { domains, chains }
    }

    /// Estimates each domain's links. A desktop that fails `is_sound` counts only for an uplink that no sound pair has measured.
    pub fn measure(
        &mut self,
        evidence: &Evidence,
        is_sound: impl Fn(usize) -> bool,
        declared: &BTreeMap<String, Bandwidth>,
    ) {
        let (mut crossings, mut insides) =
            (vec![Vec::new(); self.domains.len()], vec![Vec::new(); self.domains.len()]);
        for (index, chain) in self.chains.iter().enumerate() {
            for edge in &evidence[index].edges {
                let is_sound = is_sound(index) && is_sound(edge.peer);
                let shared =
                    chain.iter().zip(&self.chains[edge.peer]).take_while(|(a, b)| a == b).count();
                insides[chain[..shared].last().copied().unwrap_or(0)]
                    .extend(is_sound.then_some(edge.agreed));
                let port = evidence[index]
                    .confirmed_bandwidth()
                    .min(evidence[edge.peer].confirmed_bandwidth());
                for &domain in &chain[shared..] {
                    crossings[domain].push(Crossing {
                        ends: [index, edge.peer],
                        shared,
                        is_sound,
                        link: edge.agreed,
                        port,
                    });
                }
            }
        }
        let crossings: Vec<_> = crossings.iter().map(|all| Crossings::of(all)).collect();

        let (mut nearest, mut stated) =
            (HashMap::<usize, Latency>::new(), HashMap::<usize, Bandwidth>::new());
        for (index, domain) in self.domains.iter().enumerate().skip(1) {
            if let Some(own) = crossings[index].quickest {
                nearest.entry(domain.parent).and_modify(|it| *it = own.min(*it)).or_insert(own);
            }
            if let Some(&own) = declared.get(&domain.path) {
                stated
                    .entry(self.widest_equivalent(index))
                    .and_modify(|it| *it = own.min(*it))
                    .or_insert(own);
            }
        }
        for (index, (crossings, inside)) in crossings.into_iter().zip(insides).enumerate() {
            let has_uplink = index > 0 && self.widest_equivalent(index) == index;
            let domain = &mut self.domains[index];
            domain.inside = Link {
                latency: median(inside.iter().filter_map(|it| it.latency)),
                bandwidth: median(inside.iter().filter_map(|it| it.bandwidth)),
            };
            domain.uplink = has_uplink.then(|| {
                let nearest = nearest.get(&domain.parent).copied();
                Uplink::of(crossings, nearest, stated.get(&index).copied())
            });
        }
        // A domain with a single child takes that child's internal link.
        for index in (1..self.domains.len()).rev() {
            let Domain { parent, inside, uplink, .. } = self.domains[index];
            if uplink.is_none() {
                self.domains[parent].inside = inside;
            }
        }
    }

    /// Returns the widest domain that has the same desktops as this domain. The two domains share one uplink.
    fn widest_equivalent(&self, mut index: usize) -> usize {
        while index > 0 && self.domains[self.domains[index].parent].size == self.domains[index].size
        {
            index = self.domains[index].parent;
        }
        index
    }
}

impl Uplink {
    /// `nearest` is the lowest latency out of any child of the domain's parent.
    fn of(
        Crossings { quickest, widest }: Crossings,
        nearest: Option<Latency>,
        declared: Option<Bandwidth>,
    ) -> Self {
        // Two domains that are both remote are twice as far from each other as from a central domain.
        let latency = quickest
            .zip(nearest)
            .map(|(own, nearest)| Latency::from_micros(2 * own.as_micros() - nearest.as_micros()));
        let reaches =
            |limit: Bandwidth| widest.is_none_or(|(seen, _)| seen >= limit.percent(FULL_PERCENT));
        let is_at_least = widest.is_some_and(|(_, ports)| reaches(ports));
        let believed = declared.filter(|&it| is_at_least || reaches(it));
        Self {
            link: Link { latency, bandwidth: believed.or(widest.map(|(seen, _)| seen)) },
            is_at_least: is_at_least && believed.is_none(),
            declared,
        }
    }
}
