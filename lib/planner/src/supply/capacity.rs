//! Keeps the timeline of free hosts consistent with who occupies each host.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use gleaner_units::{Hazard, Instant, Span, Tariff};

use super::{
    classes::{ClassId, Classes, Shares},
    hazards::Hazards,
    occupancy::{Occupancies, WAKE_STEP},
    scope::{ScopeId, Scopes},
    timeline::Timeline,
};
use crate::model::{
    Absence, Access, Cause, HostId, LATE_HOST_GRACE, Lease, Lender, Namespace, Offer, Request,
    Rules, Ticket,
};

/// Everything that a search reads. The large parts that seldom change are shared, so a copy is cheap.
#[derive(Clone)]
pub(crate) struct Capacity {
    pub rules: Rules,
    pub offers: Arc<[Offer]>,
    pub classes: Arc<Classes>,
    pub scopes: Scopes,
    pub hosts: Occupancies,
    pub timeline: Timeline,
    pub hazards: Arc<Hazards>,
    pub tariffs: BTreeMap<Lender, Tariff>,
    pub access: BTreeMap<Namespace, Access>,
    /// The classes whose own department has work waiting for them.
    pub owner_demand: BTreeSet<ClassId>,
    /// Capacity that was lost to outside events, and that promises may have relied on.
    pub losses: Vec<(ClassId, Span, Cause)>,
    /// Whether hosts, slots or funds have been freed since the promises were last moved earlier.
    pub has_slack: bool,
    /// When all hosts go away. Work is never delayed for a lower risk so long that it would run past this time.
    pub end: Instant,
}

impl Capacity {
    pub fn new(rules: Rules, offers: Vec<Offer>, now: Instant) -> Self {
        let classes = Classes::new(&[], &[]);
        let mut capacity = Self {
            rules,
            scopes: Scopes::default(),
            hosts: Occupancies::new(offers.len(), now),
            timeline: Timeline::new(now, &classes, &[], &[]),
            hazards: Hazards::new(offers.len()).into(),
            offers: offers.into(),
            classes: classes.into(),
            tariffs: BTreeMap::new(),
            access: BTreeMap::new(),
            owner_demand: BTreeSet::new(),
            losses: Vec::new(),
            has_slack: false,
            end: Instant::NEVER,
        };
        capacity.classify();
        capacity
    }

    pub fn now(&self) -> Instant {
        self.timeline.now
    }

    /// Returns the request's scope, and whether the classes must be rebuilt before the scope is used.
    pub fn scope_of(&mut self, request: &Request) -> (ScopeId, bool) {
        self.scopes.of(request, &self.offers, &self.classes)
    }

    /// Rebuilds the classes and the timeline. The new timeline has no claims.
    pub fn classify(&mut self) {
        self.classes = self.scopes.classify(&self.offers).into();
        let is_limited = |it: &Access| it.limits.iter().any(|step| step.1.hosts_at_once.is_some());
        let limited: Vec<_> =
            self.access.iter().filter(|it| is_limited(it.1)).map(|it| *it.0).collect();
        self.timeline = Timeline::new(self.now(), &self.classes, &self.offers, &limited);
        self.owner_demand.clear();
        Arc::make_mut(&mut self.hazards).classify(&self.classes);
        self.hosts.reset(self.classes.iter().len(), self.now());
        self.sync_timeline((0..self.offers.len()).map(HostId), None);
        self.losses.clear();
    }

    pub fn advance(&mut self, now: Instant) {
        let is_new_wake_step = now.next(WAKE_STEP) > self.now().next(WAKE_STEP);
        self.timeline.now = now.max(self.now());
        if is_new_wake_step {
            for hosts in self.sleepers_by_class().values() {
                self.sync_timeline(hosts.iter().copied(), Some(Cause::Late(hosts[0])));
            }
        }
        while let Some((_, host)) = self.hosts.next_review().filter(|&(time, _)| time <= now) {
            self.set_absence(host, self.hosts[host].absence);
        }
    }

    pub fn set_absence(&mut self, host: HostId, absence: Option<Absence>) {
        self.hosts.set_absence(host, absence);
        self.sync_timeline([host].into_iter(), Some(self.hosts[host].cause(host)));
    }

    pub fn set_hazard(&mut self, hazard: &Hazard, scales: impl Iterator<Item = (HostId, f64)>) {
        Arc::make_mut(&mut self.hazards).set(&self.classes, hazard, scales);
        self.timeline.forget_risks();
    }

    /// Records leases on their hosts, or updates their terms. Pass a `cause` if they may overbook the timeline.
    pub fn lease(&mut self, ticket: Ticket, leases: &[Lease], cause: Option<Cause>) {
        for lease in leases {
            self.hosts.set_tenant(lease.host, ticket, Some(lease.term));
        }
        self.sync_timeline(leases.iter().map(|lease| lease.host), cause);
    }

    pub fn end_leases(&mut self, ticket: Ticket, hosts: impl Iterator<Item = HostId> + Clone) {
        for host in hosts.clone() {
            self.hosts.set_tenant(host, ticket, None);
        }
        self.sync_timeline(hosts, None);
    }

    /// Updates the timeline to match the occupancy of these hosts.
    fn sync_timeline(&mut self, hosts: impl Iterator<Item = HostId>, cause: Option<Cause>) {
        let refresh = |host| {
            let class = self.classes.of(host);
            let before = self.hosts.refresh(host, class, self.timeline.now);
            (class, before, self.hosts[host].taken_until)
        };
        let changes: Vec<_> = hosts.map(refresh).collect();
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
        match self.hosts[host].absence {
            _ if !self.offers[host.0].is_open_at(self.now()) => true,
            None => false,
            Some(Absence::Due(time)) => time + LATE_HOST_GRACE <= self.now(),
            Some(Absence::InUse { .. } | Absence::Asleep { .. } | Absence::Gone) => true,
        }
    }

    /// Whether a host is expected to be available now or later.
    pub fn is_lent(&self, host: HostId) -> bool {
        self.hosts[host].absence != Some(Absence::Gone)
            && self.offers[host.0].window_from(self.now()).is_some()
    }

    /// Whether the host is due, is not late, and has no lease.
    pub fn is_arriving(&self, host: HostId) -> bool {
        let is_due = matches!(self.hosts[host].absence, Some(Absence::Due(_)));
        is_due && self.hosts[host].tenants.is_empty() && !self.is_lost(host)
    }

    /// Returns the sleeping hosts that have no lease, the quickest to wake first.
    pub fn sleepers_by_class(&self) -> BTreeMap<ClassId, Vec<HostId>> {
        let mut classes = BTreeMap::<_, Vec<_>>::new();
        for &host in self.hosts.sleepers.iter().filter(|&&it| self.hosts[it].tenants.is_empty()) {
            classes.entry(self.classes.of(host)).or_default().push(host);
        }
        for hosts in classes.values_mut() {
            hosts.sort_by_key(|&host| self.hosts[host].taken_until);
        }
        classes
    }

    pub fn offer_of(&self, class: ClassId) -> &Offer {
        &self.offers[self.classes[class].hosts[0].0]
    }

    /// How many hosts of a class are open and vacant.
    pub fn idle(&self, class: ClassId) -> usize {
        if self.offer_of(class).is_open_at(self.now()) { self.hosts.vacant(class).len() } else { 0 }
    }

    /// Returns the vacant hosts of a class, the least often reclaimed first.
    pub fn safest(&self, class: ClassId) -> impl Iterator<Item = HostId> {
        self.hazards[class].safest_first.iter().copied().filter(|&it| self.hosts[it].is_vacant())
    }

    /// Returns how many hosts of each class in a scope the timeline has free throughout `span`.
    pub fn free(&self, scope: ScopeId, span: Span) -> Shares {
        let free =
            self.scopes[scope].classes().map(|class| (class, self.timeline.free(class, span)));
        free.filter(|share| share.1 > 0).collect()
    }

    /// Like [`Self::free`], but a span that starts now gets only vacant hosts.
    pub fn usable(&self, scope: ScopeId, span: Span) -> Shares {
        self.usable_from(span.from, self.free(scope, span))
    }

    /// Limits `free` to the vacant hosts if `start` is now. The timeline also counts hosts that are expected but late.
    pub fn usable_from(&self, start: Instant, mut free: Shares) -> Shares {
        if start == self.now() {
            free.retain_mut(|(class, count)| {
                *count = self.hosts.vacant(*class).len().min(*count);
                *count > 0
            });
        }
        free
    }

    /// Returns when any price next changes.
    pub fn next_price_change(&self, time: Instant) -> Instant {
        self.tariffs.values().map(|tariff| tariff.next_change(time)).min().unwrap_or(Instant::NEVER)
    }

    /// Returns when any limit or price next changes.
    pub fn next_policy_change(&self, time: Instant) -> Instant {
        let limits = self.access.values().map(|access| access.limits.next_change(time));
        limits.fold(self.next_price_change(time), Instant::min)
    }
}
