//! A scope is the part of the pool that a request could use. Requests with the same constraints share one scope.

use std::{collections::HashMap, ops::Range};

use gleaner_units::Resources;

use crate::{
    HostId, HostSet, Offer, Request,
    classes::{ClassId, ClassIndex},
    network::Bounds,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ScopeId(pub usize);

#[derive(Clone)]
pub(crate) struct Scope {
    /// The hosts that match the selector and have the resources.
    pub hosts: HostSet,
    pub bounds: Bounds,
    /// The scope's classes, ordered by group and then by class.
    pub members: Vec<Member>,
    /// By class, the class's index in `members`.
    places: Vec<Option<usize>>,
    /// All of a request's hosts come from one group.
    pub groups: Vec<Group>,
}

#[derive(Clone)]
pub(crate) struct Member {
    pub class: ClassId,
    pub group: usize,
    /// How many hosts the other classes of the group have.
    pub others: usize,
}

#[derive(Clone)]
pub(crate) struct Group {
    pub members: Range<usize>,
    pub size: usize,
}

impl Scope {
    fn lay_out(&mut self, class_index: &ClassIndex) {
        let classes = (0..class_index.classes.len()).map(ClassId);
        let suitable = classes.filter(|&class| self.hosts.contains(class_index[class].hosts[0]));
        let mut placed: Vec<_> = suitable
            .filter_map(|class| Some((class_index.group(class, self.bounds)?, class)))
            .collect();
        // A domain with a poor uplink is its own group, and may lie amid another group's classes. Make each group contiguous.
        let mut firsts = HashMap::new();
        placed.sort_by_cached_key(|&(group, class)| *firsts.entry(group).or_insert(class));
        self.places = vec![None; class_index.classes.len()];
        for (index, &(_, class)) in placed.iter().enumerate() {
            self.places[class.0] = Some(index);
        }
        (self.members, self.groups) = Default::default();
        for classes in placed.chunk_by(|a, b| a.0 == b.0) {
            let size = classes.iter().map(|&(_, class)| class_index[class].hosts.len()).sum();
            let (group, first) = (self.groups.len(), self.members.len());
            let member = |&(_, class): &(_, ClassId)| Member {
                class,
                group,
                others: size - class_index[class].hosts.len(),
            };
            self.members.extend(classes.iter().map(member));
            self.groups.push(Group { members: first..self.members.len(), size });
        }
    }

    pub fn member(&self, class: ClassId) -> Option<&Member> {
        Some(&self.members[self.places[class.0]?])
    }
}

#[derive(Clone, Default)]
pub(crate) struct Scopes {
    scopes: Vec<Scope>,
    known: HashMap<(Option<HostSet>, Resources, Bounds), ScopeId>,
}

impl Scopes {
    /// Returns the request's scope, and whether the classes must be split to represent it.
    pub fn of(
        &mut self,
        request: &Request,
        offers: &[Offer],
        class_index: &ClassIndex,
    ) -> (ScopeId, bool) {
        let key = (request.selection.clone(), request.resources.clone(), request.bounds());
        if let Some(&id) = self.known.get(&key) {
            return (id, false);
        }
        let suits = |&host: &HostId| {
            request.selects(host) && offers[host.0].lacks(&request.resources).is_none()
        };
        let (hosts, bounds) =
            ((0..offers.len()).map(HostId).filter(suits).collect(), request.bounds());
        let cuts = class_index.is_cut_by(&hosts);
        // Requests whose different resource amounts select the same hosts share a scope, and so share its cached search bounds.
        let same =
            self.scopes.iter().position(|scope| scope.hosts == hosts && scope.bounds == bounds);
        let id = ScopeId(same.unwrap_or_else(|| {
            let (members, places, groups) = Default::default();
            let mut scope = Scope { hosts, bounds, members, places, groups };
            scope.lay_out(class_index);
            self.scopes.push(scope);
            self.scopes.len() - 1
        }));
        self.known.insert(key, id);
        (id, cuts)
    }

    /// Builds classes that are fine enough for all the scopes.
    pub fn classify(&mut self, offers: &[Offer]) -> ClassIndex {
        let class_index = ClassIndex::new(
            offers,
            &self.scopes.iter().map(|scope| &scope.hosts).collect::<Vec<_>>(),
        );
        for scope in &mut self.scopes {
            scope.lay_out(&class_index);
        }
        class_index
    }
}

impl std::ops::Index<ScopeId> for Scopes {
    type Output = Scope;

    fn index(&self, scope: ScopeId) -> &Scope {
        &self.scopes[scope.0]
    }
}
