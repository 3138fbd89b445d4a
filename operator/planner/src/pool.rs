//! Hosts grouped into classes, whose members no request can tell apart.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    HostId, HostSet, Offer, Request, SelectionId, Span, Window,
    topology::{Shares, Topology},
};

/// A class, as its index in the pool.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ClassId(pub usize);

/// Hosts with the same offer, which belong to the same selections.
pub(crate) struct Class<'a> {
    pub offer: &'a Offer,
    selected: Vec<bool>,
    pub size: usize,
    /// The members that nothing holds at this moment.
    free_now: BTreeSet<HostId>,
}

impl Class<'_> {
    pub fn windows(&self) -> &[Window] {
        &self.offer.windows
    }

    pub fn is_in(&self, selection: SelectionId) -> bool {
        self.selected.get(selection.0) == Some(&true)
    }

    /// Whether the class's offer covers `request` throughout `span`.
    pub fn serves(&self, request: &Request, span: Span) -> bool {
        let covers = |window: &Window| {
            window.span.from <= span.from
                && span.until <= window.span.until
                && window.has(&request.resources)
        };
        self.is_in(request.selection) && self.windows().iter().any(covers)
    }
}

pub(crate) struct Pool<'a> {
    pub classes: Vec<Class<'a>>,
    pub topology: Topology,
    pub architectures: BTreeSet<&'a str>,
    class_of: BTreeMap<HostId, ClassId>,
}

impl<'a> Pool<'a> {
    pub fn new(offers: &'a [Offer], selections: &[HostSet]) -> Self {
        let mut members = BTreeMap::<_, BTreeSet<_>>::new();
        for (index, offer) in offers.iter().enumerate() {
            let host = HostId(index);
            let selected: Vec<_> = selections.iter().map(|set| set.contains(host)).collect();
            members.entry((offer, selected)).or_default().insert(host);
        }

        // Where nothing else decides, the order of the hosts does, and not some accident of their offers.
        let mut members = Vec::from_iter(members);
        members.sort_by_key(|(_, hosts)| hosts.first().copied());

        let mut pool = Self {
            classes: Vec::new(),
            topology: Topology::new(),
            architectures: offers.iter().map(|offer| offer.architecture.as_str()).collect(),
            class_of: BTreeMap::new(),
        };
        for ((offer, selected), hosts) in members {
            let class = ClassId(pool.classes.len());
            pool.topology.insert(&offer.place, class);
            pool.class_of.extend(hosts.iter().map(|&host| (host, class)));
            pool.classes.push(Class { offer, selected, size: hosts.len(), free_now: hosts });
        }
        pool
    }

    pub fn are_alike(&self, shares: &Shares) -> bool {
        let speeds = || shares.iter().map(|(class, _)| self.classes[class.0].offer.speed);
        speeds().max().zip(speeds().min()).is_none_or(|(fastest, slowest)| fastest.is_like(slowest))
    }

    /// Marks a host as held now, and gives its class if it has one.
    pub fn take(&mut self, host: HostId) -> Option<ClassId> {
        let class = *self.class_of.get(&host)?;
        self.classes[class.0].free_now.remove(&host);
        Some(class)
    }

    /// Takes `count` members of a class that are free now.
    pub fn name(&mut self, class: ClassId, count: usize) -> Vec<HostId> {
        let free = &mut self.classes[class.0].free_now;
        std::iter::from_fn(|| free.pop_first()).take(count).collect()
    }
}
