//! The tree of sites, buildings, rooms and switches, and the tightest fit in it.

use std::{cmp::Reverse, collections::BTreeMap};

use crate::{Level, pool::ClassId};

/// How many hosts to take from each class.
pub(crate) type Shares = Vec<(ClassId, usize)>;

/// Hosts from one domain, with that domain's level and the usable hosts that it has.
pub(crate) struct Fit {
    pub shares: Shares,
    pub level: Option<Level>,
    pub size: usize,
}

#[derive(Default)]
struct Domain {
    /// None for the whole pool, and for hosts grouped only by lacking a label:
    /// nothing says that those are near each other.
    level: Option<Level>,
    children: BTreeMap<Option<String>, usize>,
    classes: Vec<ClassId>,
}

/// Domains by index. The whole pool is first, and a parent precedes its children.
pub(crate) struct Topology(Vec<Domain>);

/// A piece of a domain from which hosts can be taken.
#[derive(Clone, Copy)]
enum Part {
    Domain(usize),
    Class(ClassId),
}

/// The topology with the number of usable hosts in each of its parts.
pub(crate) struct Census<'a> {
    domains: &'a [Domain],
    by_class: Vec<usize>,
    by_domain: Vec<usize>,
}

impl Topology {
    pub fn new() -> Self {
        Self(vec![Domain::default()])
    }

    pub fn insert(&mut self, place: &[Option<String>], class: ClassId) {
        let mut domain = 0;
        for (level, name) in place.iter().enumerate() {
            let unused = self.0.len();
            domain = *self.0[domain].children.entry(name.clone()).or_insert(unused);
            if domain == unused {
                let level = name.as_ref().map(|_| Level(level));
                self.0.push(Domain { level, ..Domain::default() });
            }
        }
        self.0[domain].classes.push(class);
    }

    pub fn census(&self, by_class: Vec<usize>) -> Census<'_> {
        let mut census = Census { domains: &self.0, by_class, by_domain: vec![0; self.0.len()] };
        for domain in (0..self.0.len()).rev() {
            census.by_domain[domain] = census.parts(domain).map(|(_, count)| count).sum();
        }
        census
    }
}

impl Census<'_> {
    /// The most hosts that one domain allowed by `within` holds.
    pub fn largest(&self, within: Option<Level>) -> usize {
        self.allowed(within).map(|domain| self.by_domain[domain]).max().unwrap_or(0)
    }

    /// Takes `hosts` from the tightest domain that has them, and among those
    /// from the smallest, which leaves large domains whole.
    pub fn fit(&self, hosts: usize, within: Option<Level>) -> Option<Fit> {
        let domain = self
            .allowed(within)
            .filter(|&domain| self.by_domain[domain] >= hosts)
            .min_by_key(|&domain| (Reverse(self.domains[domain].level), self.by_domain[domain]))?;
        let mut shares = Shares::new();
        self.take(Part::Domain(domain), hosts, &mut shares);
        Some(Fit { shares, level: self.domains[domain].level, size: self.by_domain[domain] })
    }

    fn allowed(&self, within: Option<Level>) -> impl Iterator<Item = usize> {
        (0..self.domains.len()).filter(move |&domain| match self.domains[domain].level {
            None => domain == 0 && within.is_none(),
            level => level >= within,
        })
    }

    fn parts(&self, domain: usize) -> impl Iterator<Item = (Part, usize)> {
        let Domain { children, classes, .. } = &self.domains[domain];
        let children = children.values().map(|&child| (Part::Domain(child), self.by_domain[child]));
        children.chain(classes.iter().map(|&class| (Part::Class(class), self.by_class[class.0])))
    }

    /// Spans as few parts as it can: the largest ones whole, then the smallest
    /// that holds the rest.
    fn take(&self, from: Part, mut hosts: usize, shares: &mut Shares) {
        let mut parts: Vec<_> = match from {
            Part::Class(class) => return shares.push((class, hosts)),
            Part::Domain(domain) => self.parts(domain).collect(),
        };
        while hosts > 0 {
            let rank = |count| if count >= hosts { (0, count) } else { (1, hosts - count) };
            let Some(best) = (0..parts.len()).min_by_key(|&part| rank(parts[part].1)) else {
                return;
            };
            let (part, count) = parts.remove(best);
            let count = count.min(hosts);
            self.take(part, count, shares);
            hosts -= count;
        }
    }
}
