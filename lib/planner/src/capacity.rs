//! Tracks who occupies each host, and keeps the timeline of free hosts consistent with that.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::RangeInclusive,
    sync::Arc,
};

use gleaner_units::{Hazard, Instant, Span, Tariff};

use crate::{
    Absence, Access, Cause, Grant, HostId, Lender, Namespace, Offer, PATIENCE, Rules, Ticket,
    classes::{ClassId, ClassIndex, Share, Shares},
    exposure::HostHazards,
    occupancy::{Occupancy, WAKE_STEP},
    placement::place,
    scope::{ScopeId, Scopes},
    timeline::Timeline,
};

/// The supply side of the plan: the hosts, their classes, their free time, and the limits and prices that apply.
#[derive(Clone)]
pub(crate) struct Capacity {
    pub rules: Rules,
    pub offers: Arc<[Offer]>,
    pub tariffs: BTreeMap<Lender, Tariff>,
    pub access: BTreeMap<Namespace, Access>,
    /// The classes whose own department has work waiting for them.
    pub owner_demand: BTreeSet<ClassId>,
    pub occupancies: Vec<Occupancy>,
    pub scopes: Scopes,
    pub class_index: ClassIndex,
    pub timeline: Timeline,
    pub hazards: HostHazards,
    /// By class, the hosts with no grant and no absence. They may still be closed.
    vacant: Vec<BTreeSet<HostId>>,
    pub vacancies: usize,
    pub sleepers: BTreeSet<HostId>,
    reviews: BTreeSet<(Instant, HostId)>,
    /// Capacity that was lost to outside events, and that promises may have relied on.
    pub losses: Vec<(ClassId, Span, Cause)>,
    /// Whether capacity or funds have been freed, so that promises might move earlier.
    pub has_slack: bool,
    /// When all hosts go away. Work is never delayed for a lower risk so long that it would run past this time.
    pub end: Instant,
}

impl Capacity {
    pub fn new(rules: Rules, offers: Vec<Offer>, now: Instant) -> Self {
        let (class_index, occupancies) =
            (ClassIndex::new(&[], &[]), offers.iter().map(|_| Occupancy::new(now)).collect());
        let (scopes, vacant, vacancies, reviews, losses, has_slack) = Default::default();
        let (tariffs, access, owner_demand, sleepers) = Default::default();
        let timeline = Timeline::new(now, &class_index, &offers, std::iter::empty());
        let mut capacity = Self {
            rules,
            tariffs,
            access,
            owner_demand,
            hazards: HostHazards::new(offers.len()),
            offers: offers.into(),
            occupancies,
            scopes,
            class_index,
            timeline,
            vacant,
            vacancies,
            sleepers,
            reviews,
            losses,
            has_slack,
            end: Instant::NEVER,
        };
        capacity.classify();
        capacity
    }

    pub fn now(&self) -> Instant {
        self.timeline.now
    }

    /// Rebuilds the classes and the timeline. The new timeline has no bookings.
    pub fn classify(&mut self) {
        let now = self.now();
        self.class_index = self.scopes.classify(&self.offers);
        let is_limited =
            |access: &Access| access.limits.iter().any(|it| it.1.hosts_at_once.is_some());
        let limited = self.access.iter().filter(|(_, access)| is_limited(access));
        self.timeline =
            Timeline::new(now, &self.class_index, &self.offers, limited.map(|it| *it.0));
        self.owner_demand.clear();
        self.hazards.classify(&self.class_index);
        (self.vacant, self.vacancies) = (vec![BTreeSet::new(); self.class_index.classes.len()], 0);
        for occupancy in &mut self.occupancies {
            occupancy.taken_until = now;
        }
        self.sync_timeline(&(0..self.occupancies.len()).map(HostId).collect::<Vec<_>>(), None);
        self.losses.clear();
    }

    pub fn advance(&mut self, now: Instant) {
        let is_new_wake_step = now.next(WAKE_STEP) > self.now().next(WAKE_STEP);
        self.timeline.now = now.max(self.now());
        if is_new_wake_step {
            for hosts in self.sleepers_by_class().values() {
                self.sync_timeline(hosts, Some(Cause::Late(hosts[0])));
            }
        }
        while let Some(&(_, host)) = self.reviews.first().filter(|(time, _)| *time <= now) {
            self.set_absence(host, self.occupancies[host.0].absence);
        }
    }

    pub fn next_review(&self) -> Option<Instant> {
        self.reviews.first().map(|&(time, _)| time)
    }

    pub fn set_absence(&mut self, host: HostId, absence: Option<Absence>) {
        self.occupancies[host.0].absence = absence;
        if matches!(absence, Some(Absence::Asleep { .. })) {
            self.sleepers.insert(host);
        } else {
            self.sleepers.remove(&host);
        }
        self.sync_timeline(&[host], Some(self.occupancies[host.0].cause(host)));
    }

    pub fn set_hazard(&mut self, hazard: &Hazard, scales: impl Iterator<Item = (HostId, f64)>) {
        self.hazards.set(&self.class_index, hazard, scales);
        self.timeline.forget_risks();
    }

    /// Records a grant on its hosts, or updates its end. Pass a `cause` if the grant may overbook the timeline.
    pub fn add_tenant(&mut self, ticket: Ticket, grant: &Grant, cause: Option<Cause>) {
        for host in &grant.hosts {
            let tenants = &mut self.occupancies[host.0].tenants;
            tenants.retain(|&(tenant, _)| tenant != ticket);
            tenants.push((ticket, grant.until));
        }
        self.sync_timeline(&grant.hosts, cause);
    }

    pub fn remove_tenant(&mut self, ticket: Ticket, hosts: &[HostId]) {
        for host in hosts {
            self.occupancies[host.0].tenants.retain(|&(tenant, _)| tenant != ticket);
        }
        self.sync_timeline(hosts, None);
    }

    /// Updates the timeline and the vacancies to match the occupancy of these hosts.
    fn sync_timeline(&mut self, hosts: &[HostId], cause: Option<Cause>) {
        let (now, mut changes) = (self.now(), Vec::with_capacity(hosts.len()));
        for &host in hosts {
            let (occupancy, class) =
                (&mut self.occupancies[host.0], self.class_index.class_of(host));
            let before = occupancy.taken_until.max(now);
            if let Some(review) = occupancy.review {
                self.reviews.remove(&(review, host));
            }
            occupancy.update_expected_end(now);
            self.reviews.extend(occupancy.review.map(|review| (review, host)));
            if occupancy.is_vacant() {
                self.vacancies += usize::from(self.vacant[class.0].insert(host));
            } else {
                self.vacancies -= usize::from(self.vacant[class.0].remove(&host));
            }
            changes.push((class, before, occupancy.taken_until));
        }
        for alike in changes.chunk_by(|a, b| a == b) {
            let (class, before, after) = alike[0];
            let span = Span { from: before.min(after), until: before.max(after) };
            if after > before {
                self.timeline.occupy(span, (class, alike.len()));
                self.losses.extend(cause.map(|cause| (class, span, cause)));
            } else if after < before {
                self.timeline.vacate(span, (class, alike.len()));
                self.has_slack = true;
            }
        }
    }

    /// Whether the host is unusable for the work that holds it. A brief delay does not count.
    pub fn is_lost(&self, host: HostId) -> bool {
        match self.occupancies[host.0].absence {
            _ if !self.offers[host.0].is_open_at(self.now()) => true,
            None => false,
            Some(Absence::Due(time)) => time + PATIENCE <= self.now(),
            Some(Absence::InUse { .. } | Absence::Asleep { .. } | Absence::Gone) => true,
        }
    }

    pub fn vacant(&self, class: ClassId) -> &BTreeSet<HostId> {
        &self.vacant[class.0]
    }

    /// Returns the sleeping hosts that no grant holds, the quickest to wake first.
    pub fn sleepers_by_class(&self) -> BTreeMap<ClassId, Vec<HostId>> {
        let mut classes = BTreeMap::<_, Vec<_>>::new();
        for &host in self.sleepers.iter().filter(|host| self.occupancies[host.0].tenants.is_empty())
        {
            classes.entry(self.class_index.class_of(host)).or_default().push(host);
        }
        for hosts in classes.values_mut() {
            hosts.sort_by_key(|host| self.occupancies[host.0].taken_until);
        }
        classes
    }

    /// How many hosts of a class are open and vacant.
    pub fn idle(&self, class: ClassId) -> usize {
        if self.offer_of(class).is_open_at(self.now()) { self.vacant(class).len() } else { 0 }
    }

    /// Returns the vacant hosts of a class, the least often reclaimed first.
    pub fn safest(&self, class: ClassId) -> impl Iterator<Item = HostId> {
        let hosts = self.hazards[class].safest_first.iter().copied();
        hosts.filter(|host| self.occupancies[host.0].is_vacant())
    }

    /// Returns how many hosts of each class in a scope are free throughout `span`.
    pub fn usable(&self, scope: ScopeId, span: Span) -> Shares {
        let classes = self.scopes[scope].members.iter().map(|member| member.class);
        classes
            .map(|class| (class, self.timeline.free(class, span)))
            .filter(|share| share.1 > 0)
            .collect()
    }

    /// Limits `usable` to the hosts that are vacant now. The timeline also counts hosts that are expected but late.
    pub fn available_now(&self, mut usable: Shares) -> Shares {
        usable.retain_mut(|(class, count)| {
            *count = self.vacant(*class).len().min(*count);
            *count > 0
        });
        usable
    }

    pub fn place(
        &self,
        scope: ScopeId,
        usable: &[Share],
        hosts: &RangeInclusive<usize>,
    ) -> Option<Shares> {
        place(&self.class_index, usable, hosts, self.scopes[scope].bounds)
    }
}
