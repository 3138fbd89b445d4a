//! A scope is the part of the pool that a request could use. Requests with the same constraints share one scope.

use std::{collections::HashMap, ops::Range, sync::Arc};

use gleaner_units::Resources;

use super::classes::{ClassId, Classes};
use crate::model::{Bounds, HostId, HostSet, Offer, Request};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ScopeId(pub usize);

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

pub(crate) struct Member {
    pub class: ClassId,
    pub group: usize,
    /// How many hosts the other classes of the group have.
    pub others: usize,
}

pub(crate) struct Group {
    pub members: Range<usize>,
    pub size: usize,
}

impl Scope {
    fn new(hosts: HostSet, bounds: Bounds, classes: &Classes) -> Self {
        let suitable = classes.iter().filter(|(_, class)| hosts.contains(class.hosts[0]));
        let mut placed: Vec<_> = suitable
            .filter_map(|(class, _)| Some((classes.group(class, bounds)?, class)))
            .collect();
        // A domain with a poor uplink is its own group, and may lie amid another group's classes. Make each group contiguous.
        let mut firsts = HashMap::new();
        placed.sort_by_cached_key(|&(group, class)| *firsts.entry(group).or_insert(class));
        let places = vec![None; classes.iter().len()];
        let mut scope = Self { hosts, bounds, members: Vec::new(), places, groups: Vec::new() };
        for together in placed.chunk_by(|a, b| a.0 == b.0) {
            let size = together.iter().map(|&(_, class)| classes[class].hosts.len()).sum();
            let first = scope.members.len();
            for &(_, class) in together {
                let others = size - classes[class].hosts.len();
                scope.places[class.0] = Some(scope.members.len());
                scope.members.push(Member { class, group: scope.groups.len(), others });
            }
            scope.groups.push(Group { members: first..scope.members.len(), size });
        }
        scope
    }

    pub fn member(&self, class: ClassId) -> Option<&Member> {
        Some(&self.members[self.places[class.0]?])
    }

    pub fn classes(&self) -> impl Iterator<Item = ClassId> {
        self.members.iter().map(|member| member.class)
    }

    pub fn classes_in(&self, group: &Group) -> impl Iterator<Item = ClassId> {
        self.members[group.members.clone()].iter().map(|member| member.class)
    }

    /// Whether some group has at least `hosts` hosts, if each class contributes its `count`.
    pub fn has_group_of(&self, hosts: usize, count: impl Fn(ClassId) -> usize) -> bool {
        let mut groups = self.groups.iter().filter(|group| group.size >= hosts);
        groups.any(|group| self.classes_in(group).map(&count).sum::<usize>() >= hosts)
    }
}

#[derive(Clone, Default)]
pub(crate) struct Scopes {
    scopes: Vec<Arc<Scope>>,
    known: HashMap<(Option<HostSet>, Resources, Bounds), ScopeId>,
}

impl Scopes {
    /// Returns the request's scope, and whether the classes must be split to represent it.
    pub fn of(
        &mut self,
        request: &Request,
        offers: &[Offer],
        classes: &Classes,
    ) -> (ScopeId, bool) {
        let bounds = request.bounds();
        let key = (request.selection.clone(), request.resources.clone(), bounds);
        if let Some(&id) = self.known.get(&key) {
            return (id, false);
        }
        let suits = |&host: &HostId| {
            request.selects(host) && offers[host.0].lacks(&request.resources).is_none()
        };
        let hosts = (0..offers.len()).map(HostId).filter(suits).collect();
        let cuts = classes.is_cut_by(&hosts);
        // Requests whose different resource amounts select the same hosts share a scope, and so share its cached search bounds.
        let same = self.scopes.iter().position(|it| it.hosts == hosts && it.bounds == bounds);
        let id = ScopeId(same.unwrap_or_else(|| {
            self.scopes.push(Scope::new(hosts, bounds, classes).into());
            self.scopes.len() - 1
        }));
        self.known.insert(key, id);
        (id, cuts)
    }

    /// Builds classes that are fine enough for all the scopes.
    pub fn classify(&mut self, offers: &[Offer]) -> Classes {
        let sets: Vec<_> = self.scopes.iter().map(|scope| &scope.hosts).collect();
        let classes = Classes::new(offers, &sets);
        for scope in &mut self.scopes {
            *scope = Scope::new(scope.hosts.clone(), scope.bounds, &classes).into();
        }
        classes
    }
}

impl std::ops::Index<ScopeId> for Scopes {
    type Output = Scope;

    fn index(&self, scope: ScopeId) -> &Scope {
        &self.scopes[scope.0]
    }
}
