//! Lends hosts that no booking needs yet to elastic requests, and revokes them before a booking starts.
//!
//! A borrowed host is recorded as a grant whose end has already passed. So the host is not vacant, but the timeline counts it as
//! free. All other work is planned as if the borrowers were not there.

use std::{cmp::Ordering, collections::BTreeMap};

use gleaner_units::{Credits, Duration, Instant, Span};

use super::{Planner, State, Work};
use crate::{
    Absence, Cause, Grant, HostId, Kind, Namespace, Ticket,
    classes::{ClassId, Domain},
    free_hosts::signed,
    network::Bounds,
    risk::RiskMeter,
};

/// How long before a booking's start its hosts are taken back.
pub(super) const NOTICE: Duration = Duration::from_secs(15);
/// The shortest delay that counts as a wait. A shorter delay is only the time that the previous pods take to terminate.
const MIN_WAIT: Duration = Duration::from_secs(10);

/// The borrowed hosts of each class, in the order in which each request got them.
pub(super) type Loans = BTreeMap<ClassId, Vec<(Ticket, HostId)>>;

/// The state of one round of lending.
struct LendingRound {
    loans: Loans,
    /// By class, how many hosts are set aside for a request while the previous job leaves them.
    incoming: BTreeMap<ClassId, usize>,
    /// What the incoming hosts will cost each request.
    incoming_costs: BTreeMap<Ticket, Credits>,
    /// How many hosts each request has, including incoming hosts.
    counts: BTreeMap<Ticket, usize>,
    /// How many borrowed hosts each namespace has, including incoming hosts.
    borrowed: BTreeMap<Namespace, usize>,
    /// What one host adds to each request's weighted share. Under fair share, a namespace's requests split one share between
    /// them.
    host_weights: BTreeMap<Ticket, f64>,
}

impl LendingRound {
    /// Returns the request's weighted share if it had `more` extra hosts.
    fn weighted_share(&self, ticket: Ticket, more: i32) -> f64 {
        f64::from(signed(self.counts[&ticket]) + more) * self.host_weights[&ticket]
    }

    fn compare(&self, one: Ticket, other: Ticket) -> Ordering {
        self.weighted_share(one, 0).total_cmp(&self.weighted_share(other, 0))
    }
}

impl Planner {
    /// Records a grant on its hosts. For an elastic request, all hosts but the first are recorded as borrowed.
    pub(super) fn occupy_hosts(&mut self, ticket: Ticket, grant: &Grant, cause: Option<Cause>) {
        let non_revocable = if self.elastic.contains_key(&ticket) { 1 } else { usize::MAX };
        if let Some((own, borrowed)) = grant.hosts.split_at_checked(non_revocable) {
            self.capacity.add_tenant(
                ticket,
                &Grant { hosts: own.into(), until: grant.until },
                cause,
            );
            self.capacity.add_tenant(
                ticket,
                &Grant { hosts: borrowed.into(), until: self.capacity.now() },
                None,
            );
        } else {
            self.capacity.add_tenant(ticket, grant, cause);
        }
    }

    /// Makes an elastic request's first host revocable too, unless the request had to wait or has `is_owed` set. Those exceptions
    /// prevent starvation.
    pub(super) fn make_revocable(&mut self, ticket: Ticket, grant: Grant) -> Grant {
        let now = self.capacity.now();
        let is_owed =
            matches!(self.work[&ticket].request.kind, Kind::Elastic { is_owed: true, .. });
        if is_owed || self.elastic.get(&ticket).is_none_or(|&since| since + MIN_WAIT <= now) {
            return grant;
        }
        self.capacity.timeline.invalidate_from(now);
        self.capacity.has_slack = true;
        Grant { until: now, ..grant }
    }

    pub(super) fn lend(&mut self) {
        if self.elastic.is_empty() {
            return;
        }
        let mut round = self.begin_round();
        self.revoke_excess(&mut round);
        let eligible_classes: BTreeMap<_, _> =
            self.elastic.keys().map(|&ticket| (ticket, self.eligible_classes(ticket))).collect();
        // Serve each department from its own hosts first. Otherwise an outsider would get a host only to lose it again.
        if self.capacity.class_index.has_departments {
            let mut own = eligible_classes.clone();
            for (ticket, eligible_classes) in &mut own {
                eligible_classes.retain(|&(class, _)| {
                    self.capacity.offer_of(class).department.is_some()
                        && !self.capacity.is_outside_department(&self.work[ticket].request, class)
                });
            }
            self.distribute(own, &mut round);
        }
        self.distribute(eligible_classes, &mut round);
    }

    /// Hands out hosts one at a time, each to the request with the smallest weighted share.
    fn distribute(
        &mut self,
        mut wanting_more: BTreeMap<Ticket, Vec<(ClassId, usize)>>,
        round: &mut LendingRound,
    ) {
        while let Some(ticket) = wanting_more.keys().copied().min_by(|&a, &b| round.compare(a, b)) {
            if !self.add_host(ticket, &wanting_more[&ticket], round) {
                wanting_more.remove(&ticket);
            }
        }
    }

    /// Returns the times at which a borrowed host may have to be revoked.
    pub(super) fn revocation_times(&self) -> impl Iterator<Item = Instant> {
        let now = self.capacity.now();
        let bookings = self.bookings.values().filter(|_| !self.elastic.is_empty());
        let ends = self.elastic.keys().filter_map(|&ticket| Some(self.grant_of(ticket)?.until));
        let starts =
            bookings.map(|booking| booking.span.from).filter(move |&start| start >= now + NOTICE);
        let limits = (!self.elastic.is_empty()).then(|| self.next_terms(now + NOTICE));
        let starts = starts.chain(limits.filter(|&time| time < Instant::NEVER));
        starts.map(move |start| now + start.since(now + NOTICE) + Instant::TICK).chain(ends)
    }

    fn begin_round(&self) -> LendingRound {
        let namespace = |ticket: &Ticket| self.work[ticket].request.namespace;
        let (loans, mut borrowed, mut sweeps) = (self.loans(), BTreeMap::new(), BTreeMap::new());
        for (ticket, _) in loans.values().flatten() {
            *borrowed.entry(namespace(ticket)).or_default() += 1;
        }
        for ticket in self.elastic.keys() {
            *sweeps.entry(namespace(ticket)).or_insert(0.0) += 1.0;
        }
        let host_weight = |ticket: &Ticket| {
            let weight = self.capacity.access.get(&namespace(ticket)).map_or(1.0, |it| it.weight);
            if self.capacity.rules.is_fair { sweeps[&namespace(ticket)] / weight } else { 1.0 }
        };
        LendingRound {
            loans,
            incoming: BTreeMap::new(),
            incoming_costs: BTreeMap::new(),
            counts: self.elastic.keys().map(|&it| (it, self.hosts_of(it).len())).collect(),
            borrowed,
            host_weights: self
                .elastic
                .keys()
                .map(|ticket| (*ticket, host_weight(ticket)))
                .collect(),
        }
    }

    /// Revokes the borrowed hosts that a booking needs soon, or that exceed a limit.
    fn revoke_excess(&mut self, round: &mut LendingRound) {
        let classes: Vec<_> = round.loans.keys().copied().collect();
        for &class in &classes {
            for _ in self.room(class, Duration::default())..round.loans[&class].len() {
                self.revoke_from_largest_share(&[class], |_, _, _, _| true, round);
            }
        }
        for ticket in self.elastic.keys().copied().collect::<Vec<_>>() {
            let (request, soon) = (&self.work[&ticket].request, self.ahead(Duration::default()));
            let (namespace, most) = (request.namespace, self.capacity.allowed_alone(request, soon));
            let headroom = self.capacity.headroom(request, soon);
            for _ in most..round.counts[&ticket] {
                self.revoke_from_largest_share(&classes, |_, _, holder, _| holder == ticket, round);
            }
            for _ in headroom..round.borrowed.get(&namespace).copied().unwrap_or(0) {
                let is_own = |this: &Self, _: &_, holder, _| {
                    this.work[&holder].request.namespace == namespace
                };
                self.revoke_from_largest_share(&classes, is_own, round);
            }
        }
    }

    /// Finds one more host for a request, and returns whether it did. It tries a vacant host, then one that is about to be
    /// vacant, then one from a request with a larger share.
    fn add_host(
        &mut self,
        ticket: Ticket,
        eligible_classes: &[(ClassId, usize)],
        round: &mut LendingRound,
    ) -> bool {
        let (Work { request, .. }, count) = (&self.work[&ticket], round.counts[&ticket]);
        let Kind::Elastic { wanted, gap, .. } = request.kind else { return false };
        if count >= wanted.min(self.capacity.allowed_alone(request, self.ahead(gap))) {
            return false;
        }
        let namespace = request.namespace;
        // At its namespace's limit, the request can only take a host from another request of that namespace.
        let is_at_limit = round.borrowed.get(&namespace).copied().unwrap_or(0)
            >= self.capacity.headroom(request, self.ahead(gap));
        let (paid, spendable) = (
            request.paid_for(request.starting(self.capacity.now())),
            self.capacity.spendable(request),
        );
        let spendable = spendable.map(|it| {
            it.saturating_sub(round.incoming_costs.get(&ticket).copied().unwrap_or_default())
        });
        let is_affordable = |class| {
            spendable.is_none_or(|spendable| self.capacity.price(request, class, paid) <= spendable)
        };
        let group = |class| self.capacity.class_index.group(class, request.bounds());
        let home_group = self.home_group(ticket);
        let near = || {
            eligible_classes.iter().filter(|&&(class, _)| {
                home_group.is_none_or(|home_group| Some(home_group) == group(class))
                    && is_affordable(class)
            })
        };
        let incoming = |class| round.incoming.get(&class).copied().unwrap_or(0);
        let taken = |class| round.loans.get(&class).map_or(0, Vec::len) + incoming(class);
        let with_room = || {
            near()
                .filter(|&&(class, room)| taken(class) < room && !is_at_limit)
                .map(|&(class, _)| class)
        };

        if let Some((class, host)) =
            with_room().find_map(|class| Some((class, *self.capacity.vacant(class).first()?)))
        {
            self.borrow(ticket, host);
            round.loans.entry(class).or_default().push((ticket, host));
        } else {
            let full: Vec<_> = near()
                .filter(|&&(class, room)| taken(class) <= room)
                .map(|&(class, _)| class)
                .collect();
            let freeing = with_room().find(|&class| incoming(class) < self.count_vacating(class));
            let yields = |this: &Self, round: &LendingRound, holder: Ticket, class| {
                let is_outside_department = |it: Ticket| {
                    this.capacity.is_outside_department(&this.work[&it].request, class)
                };
                let has_larger_share =
                    round.weighted_share(holder, -1) >= round.weighted_share(ticket, 1);
                (!is_at_limit || this.work[&holder].request.namespace == namespace)
                    && if is_outside_department(holder) == is_outside_department(ticket) {
                        has_larger_share
                    } else {
                        is_outside_department(holder)
                    }
            };
            let Some(class) =
                freeing.or_else(|| self.revoke_from_largest_share(&full, yields, round))
            else {
                return false;
            };
            *round.incoming.entry(class).or_default() += 1;
            *round.incoming_costs.entry(ticket).or_default() +=
                self.capacity.price(&self.work[&ticket].request, class, paid);
        }
        round.counts.insert(ticket, count + 1);
        *round.borrowed.entry(namespace).or_default() += 1;
        true
    }

    /// Returns the classes that suit a request now, each with the number of hosts that are free for long enough. The fastest come
    /// first, or the cheapest if the request has a deadline or a budget.
    fn eligible_classes(&self, ticket: Ticket) -> Vec<(ClassId, usize)> {
        let work @ Work { request, scope, tolerance, .. } = &self.work[&ticket];
        let Kind::Elastic { gap, .. } = request.kind else { return Vec::new() };
        let (meter, limit) = (
            RiskMeter::new(&self.capacity, request, self.capacity.now()),
            self.capacity.effective_limit(work, tolerance.limit),
        );
        let classes = self.capacity.scopes[*scope].members.iter().map(|member| member.class);
        let mut eligible_classes: Vec<_> = classes
            .map(|class| (class, self.room(class, gap)))
            .filter(|&(class, room)| {
                room > 0
                    && self.capacity.is_open_to(work, class, self.capacity.now())
                    && meter.of_hosts(&self.capacity.class_index[class].hosts[..1]) <= limit
            })
            .collect();
        eligible_classes.sort_by_cached_key(|&(class, _)| {
            let rate = self.capacity.rate(request, class, self.capacity.now());
            (
                request.prefers_cheap().then_some(rate),
                std::cmp::Reverse(self.capacity.class_index[class].speed),
                rate,
            )
        });
        eligible_classes
    }

    /// Returns the group from which any further hosts must come, if the request has a host and a topology constraint.
    pub(super) fn home_group(&self, ticket: Ticket) -> Option<Domain> {
        let (class_index, bounds) =
            (&self.capacity.class_index, self.work[&ticket].request.bounds());
        let first = self.hosts_of(ticket).first().filter(|_| bounds != Bounds::default())?;
        class_index.group(class_index.class_of(*first), bounds)
    }

    fn room(&self, class: ClassId, gap: Duration) -> usize {
        self.capacity.timeline.free(class, self.ahead(gap))
    }

    fn ahead(&self, gap: Duration) -> Span {
        let from = self.capacity.now();
        Span { from, until: from + gap + NOTICE }
    }

    /// Counts the hosts of a class that no grant holds and that should be vacant at any moment.
    fn count_vacating(&self, class: ClassId) -> usize {
        let occupancies = self.capacity.class_index[class]
            .hosts
            .iter()
            .map(|host| &self.capacity.occupancies[host.0]);
        occupancies
            .filter(|occupancy| {
                occupancy.tenants.is_empty()
                    && !occupancy.is_vacant()
                    && occupancy.taken_until <= self.capacity.now()
            })
            .count()
    }

    /// Returns the borrowed hosts. It omits hosts that the timeline counts as taken, whether by the request itself or by a
    /// person.
    pub(super) fn loans(&self) -> Loans {
        let mut loans = Loans::new();
        for &ticket in self.elastic.keys() {
            for &host in self.hosts_of(ticket) {
                if self.capacity.occupancies[host.0].taken_until <= self.capacity.now() {
                    loans
                        .entry(self.capacity.class_index.class_of(host))
                        .or_default()
                        .push((ticket, host));
                }
            }
        }
        loans
    }

    fn borrow(&mut self, ticket: Ticket, host: HostId) {
        let loan = Grant { hosts: vec![host], until: self.capacity.now() };
        self.capacity.add_tenant(ticket, &loan, None);
        self.spend(ticket, &loan.hosts, self.ahead(Duration::default()));
        if let Some(grant) = self.grant_mut(ticket) {
            grant.hosts.push(host);
        } else {
            self.capacity.has_slack |= self.unbook(ticket).is_some();
            self.aside.remove(&ticket);
            self.set_state(ticket, State::Granted(loan));
            self.started.push(ticket);
        }
    }

    /// Revokes one host in `classes`, and returns the host's class. Of the holders that `yields` accepts, the one with the
    /// largest share loses its newest host.
    fn revoke_from_largest_share(
        &mut self,
        classes: &[ClassId],
        yields: impl Fn(&Self, &LendingRound, Ticket, ClassId) -> bool,
        round: &mut LendingRound,
    ) -> Option<ClassId> {
        let of_class = |&class: &ClassId| {
            round.loans.get(&class).into_iter().flatten().enumerate().map(move |it| (class, it))
        };
        let (class, (place, &(ticket, host))) = (classes.iter().flat_map(of_class))
            .filter(|&(class, (_, &(holder, _)))| yields(self, round, holder, class))
            .max_by(|(_, (_, one)), (_, (_, other))| round.compare(one.0, other.0))?;
        round.loans.get_mut(&class)?.remove(place);
        *round.counts.get_mut(&ticket)? -= 1;
        *round.borrowed.get_mut(&self.work[&ticket].request.namespace)? -= 1;

        // The pod on the host has not terminated yet.
        let now = self.capacity.now();
        self.capacity.set_absence(
            host,
            self.capacity.occupancies[host.0].absence.or(Some(Absence::Due(now))),
        );
        self.capacity.remove_tenant(ticket, &[host]);
        let grant = self.grant_mut(ticket)?;
        grant.hosts.retain(|&other| other != host);
        if grant.hosts.is_empty() {
            self.elastic.insert(ticket, now.earlier_by(MIN_WAIT));
            self.set_state(ticket, State::Queued);
        }
        Some(class)
    }

    pub(super) fn hosts_of(&self, ticket: Ticket) -> &[HostId] {
        self.grant_of(ticket).map_or(&[], |grant| &grant.hosts)
    }

    fn grant_mut(&mut self, ticket: Ticket) -> Option<&mut Grant> {
        if let State::Granted(grant) = &mut self.work.get_mut(&ticket)?.state {
            Some(grant)
        } else {
            None
        }
    }
}
