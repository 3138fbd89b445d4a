//! Lends hosts that no booking needs yet to elastic requests, and revokes them before a booking starts.

use std::{
    cmp::{Ordering, Reverse},
    collections::BTreeMap,
};

use gleaner_units::{Credits, Duration, Instant, Span};

use crate::{
    model::{Absence, Bounds, HostId, Kind, Lease, Namespace, Term, Ticket},
    schedule::Schedule,
    search::Constraints,
    supply::{ClassId, Shares, signed},
};

/// How long before a booking's start its hosts are taken back.
const NOTICE: Duration = Duration::from_secs(15);

/// The borrowed hosts of each class, in the order in which each request got them.
type Loans = BTreeMap<ClassId, Vec<(Ticket, HostId)>>;

pub(crate) fn lend(schedule: &mut Schedule) {
    if schedule.elastic.is_empty() {
        return;
    }
    end_guarantees(schedule);
    let mut round = Round::new(schedule);
    round.revoke_excess();
    let eligible: BTreeMap<_, _> =
        round.borrowers.keys().map(|&it| (it, round.eligible_classes(it))).collect();
    // Serve each department from its own hosts first. Otherwise an outsider would get a host only to lose it again.
    if round.schedule.capacity.classes.has_departments {
        let mut own = eligible.clone();
        for (&ticket, classes) in &mut own {
            classes.retain(|&(class, _)| {
                round.schedule.capacity.classes[class].department.is_some()
                    && !round.constraints(ticket).is_outside_department(class)
            });
        }
        round.distribute(own);
    }
    round.distribute(eligible);
}

/// Makes each elastic request's guaranteed lease revocable once its time is up.
pub(crate) fn end_guarantees(schedule: &mut Schedule) {
    let has_ended = |ticket: &Ticket| {
        guaranteed_until(schedule, *ticket).is_some_and(|it| it <= schedule.now())
    };
    for ticket in schedule.elastic.keys().copied().filter(has_ended).collect::<Vec<_>>() {
        schedule.set_term(ticket, Term::Revocable);
    }
}

/// Returns the next time at which a borrowed host may have to be revoked.
pub(crate) fn next_revocation(schedule: &Schedule) -> Option<Instant> {
    schedule.elastic.first_key_value()?;
    let notified = schedule.now() + NOTICE;
    let starts = schedule.bookings().map(|(_, booking)| booking.span.from);
    let changes = starts.chain([schedule.capacity.next_policy_change(notified)]);
    let changes = changes.filter(|time| (notified..Instant::NEVER).contains(time));
    let ends = schedule.elastic.keys().filter_map(|&ticket| guaranteed_until(schedule, ticket));
    let ends = ends.filter(|&end| end > schedule.now());
    changes.map(|time| time.earlier_by(NOTICE) + Instant::TICK).chain(ends).min()
}

/// Returns the borrowed hosts, apart from those that a person has taken back.
pub(crate) fn loans(Schedule { capacity, work, elastic, .. }: &Schedule) -> Loans {
    let mut loans = Loans::new();
    for &ticket in elastic.keys() {
        for &Lease { host, term } in work[&ticket].grant().iter().flat_map(|grant| &grant.leases) {
            if term == Term::Revocable && capacity.hosts[host].taken_until <= capacity.now() {
                loans.entry(capacity.classes.of(host)).or_default().push((ticket, host));
            }
        }
    }
    loans
}

fn guaranteed_until(schedule: &Schedule, ticket: Ticket) -> Option<Instant> {
    schedule.work[&ticket].grant()?.until()
}

/// One elastic request during a round.
struct Borrower {
    namespace: Namespace,
    wanted: usize,
    /// The time for which a host must be free to be worth borrowing.
    span: Span,
    /// How many hosts the request has, including incoming hosts.
    hosts: usize,
    /// What one host adds to the request's weighted share. Under fair share, a namespace's requests split one share between them.
    host_weight: f64,
    incoming_cost: Credits,
}

impl Borrower {
    /// Returns the request's weighted share if it had `more` extra hosts.
    fn share(&self, more: i32) -> f64 {
        f64::from(signed(self.hosts) + more) * self.host_weight
    }
}

/// One round of lending.
struct Round<'a> {
    schedule: &'a mut Schedule,
    borrowers: BTreeMap<Ticket, Borrower>,
    loans: Loans,
    /// By class, how many hosts are set aside for a request while the previous job leaves them.
    incoming: BTreeMap<ClassId, usize>,
    /// How many borrowed hosts each namespace has, including incoming hosts.
    borrowed: BTreeMap<Namespace, usize>,
}

impl<'a> Round<'a> {
    fn new(schedule: &'a mut Schedule) -> Self {
        let Schedule { capacity, work, elastic, .. } = &*schedule;
        let mut sweeps = BTreeMap::new();
        for ticket in elastic.keys() {
            *sweeps.entry(work[ticket].request.namespace).or_insert(0.0) += 1.0;
        }
        let borrower = |&ticket: &Ticket| {
            let work = &work[&ticket];
            let Kind::Elastic { wanted, gap, .. } = work.request.kind else { return None };
            let namespace = work.request.namespace;
            let weight = capacity.access.get(&namespace).map_or(1.0, |access| access.weight);
            let borrower = Borrower {
                namespace,
                wanted,
                span: Span { from: capacity.now(), until: capacity.now() + gap + NOTICE },
                hosts: work.grant().map_or(0, |grant| grant.leases.len()),
                host_weight: if capacity.rules.is_fair { sweeps[&namespace] / weight } else { 1.0 },
                incoming_cost: Credits::ZERO,
            };
            Some((ticket, borrower))
        };
        let borrowers: BTreeMap<_, _> = elastic.keys().filter_map(borrower).collect();
        let loans = loans(schedule);
        let mut borrowed: BTreeMap<_, _> = sweeps.into_keys().map(|it| (it, 0)).collect();
        for (ticket, _) in loans.values().flatten() {
            *borrowed.entry(borrowers[ticket].namespace).or_default() += 1;
        }
        Self { schedule, borrowers, loans, incoming: BTreeMap::new(), borrowed }
    }

    /// Revokes the borrowed hosts that a booking needs soon, or that exceed a limit.
    fn revoke_excess(&mut self) {
        let soon = Span { from: self.schedule.now(), until: self.schedule.now() + NOTICE };
        let classes: Vec<_> = self.loans.keys().copied().collect();
        for &class in &classes {
            for _ in self.schedule.capacity.timeline.free(class, soon)..self.loans[&class].len() {
                self.revoke(&[class], |_, _, _| true);
            }
        }
        for ticket in self.borrowers.keys().copied().collect::<Vec<_>>() {
            let Borrower { namespace, hosts, .. } = self.borrowers[&ticket];
            for _ in self.constraints(ticket).max_hosts_alone(soon)..hosts {
                self.revoke(&classes, |_, holder, _| holder == ticket);
            }
            for _ in self.constraints(ticket).headroom(soon)..self.borrowed[&namespace] {
                self.revoke(&classes, |round, it, _| round.borrowers[&it].namespace == namespace);
            }
        }
    }

    /// Returns the classes that suit a request now, each with the number of hosts that are free for long enough. The fastest come
    /// first, or the cheapest if the request has a deadline or a budget.
    fn eligible_classes(&self, ticket: Ticket) -> Shares {
        let constraints @ Constraints { capacity, work, request, .. } = self.constraints(ticket);
        let meter = constraints.risk_from(capacity.now());
        let limit = constraints.with_max_risk(work.tolerance.limit).max_risk;
        let mut classes = capacity.free(work.scope, self.borrowers[&ticket].span);
        classes.retain(|&(class, _)| {
            constraints.check_class(class, capacity.now()).is_ok()
                && meter.of_hosts([capacity.classes[class].hosts[0]]) <= limit
        });
        classes.sort_by_cached_key(|&(class, _)| {
            let price = constraints.pricing.hourly(class, capacity.now());
            let speed = capacity.classes[class].speed;
            (request.is_cost_sensitive().then_some(price), Reverse(speed), price)
        });
        classes
    }

    /// Hands out hosts one at a time, each to the request with the smallest weighted share.
    fn distribute(&mut self, mut wanting: BTreeMap<Ticket, Shares>) {
        while let Some(ticket) = wanting.keys().copied().min_by(|&a, &b| self.compare(a, b)) {
            if self.add_host(ticket, &wanting[&ticket]).is_none() {
                wanting.remove(&ticket);
            }
        }
    }

    /// Finds one more host for a request, or returns `None`. It tries a vacant host, then one that is about to be vacant, then
    /// one from a request with a larger share.
    fn add_host(&mut self, ticket: Ticket, eligible: &Shares) -> Option<()> {
        let Borrower { namespace, wanted, span, hosts, incoming_cost, .. } =
            self.borrowers[&ticket];
        let constraints @ Constraints { capacity, work, request, pricing, .. } =
            self.constraints(ticket);
        if hosts >= wanted.min(constraints.max_hosts_alone(span)) {
            return None;
        }
        // At its namespace's limit, the request can only take a host from another request of that namespace.
        let is_at_limit = self.borrowed[&namespace] >= constraints.headroom(span);
        let funds = constraints.max_cost.saturating_sub(incoming_cost);
        let group = |class| capacity.classes.group(class, request.bounds());
        // A request with a topology constraint stays in the group of its first host.
        let grant = work.grant().filter(|_| request.bounds() != Bounds::default());
        let home = grant.and_then(|it| group(capacity.classes.of(it.hosts().next()?)));
        let suitable = eligible.iter().filter(|&&(class, _)| {
            (home.is_none() || home == group(class)) && pricing.price(class, span) <= funds
        });
        let incoming = |class| self.incoming.get(&class).copied().unwrap_or(0);
        let taken = |class| self.loans.get(&class).map_or(0, Vec::len) + incoming(class);
        let with_room = suitable.clone().filter(|it| !is_at_limit && taken(it.0) < it.1);
        let mut with_room = with_room.map(|&(class, _)| class);

        if let Some(&host) = with_room.clone().find_map(|it| capacity.hosts.vacant(it).first()) {
            let class = capacity.classes.of(host);
            self.schedule.spend(ticket, pricing.price(class, span));
            self.schedule.lend(ticket, host);
            self.loans.entry(class).or_default().push((ticket, host));
        } else {
            let full: Vec<_> = suitable.filter(|it| taken(it.0) <= it.1).map(|it| it.0).collect();
            let vacating = with_room.find(|&class| incoming(class) < self.count_vacating(class));
            let class = vacating.or_else(|| {
                self.revoke(&full, |round, holder, class| {
                    (!is_at_limit || round.borrowers[&holder].namespace == namespace)
                        && round.yields_to(holder, ticket, class)
                })
            })?;
            *self.incoming.entry(class).or_default() += 1;
            let price = self.constraints(ticket).pricing.price(class, span);
            self.borrowers.get_mut(&ticket)?.incoming_cost += price;
        }
        self.borrowers.get_mut(&ticket)?.hosts += 1;
        *self.borrowed.get_mut(&namespace)? += 1;
        Some(())
    }

    /// Whether `holder` must give a host of `class` to `taker`. A host's own department wins, and otherwise the smaller share.
    fn yields_to(&self, holder: Ticket, taker: Ticket, class: ClassId) -> bool {
        let is_outsider = |ticket| {
            self.schedule.capacity.classes.has_departments
                && self.constraints(ticket).is_outside_department(class)
        };
        if is_outsider(holder) == is_outsider(taker) {
            self.borrowers[&holder].share(-1) >= self.borrowers[&taker].share(1)
        } else {
            is_outsider(holder)
        }
    }

    /// Revokes one host in `classes`, and returns the host's class. Of the holders that `yields` accepts, the one with the
    /// largest share loses its newest host.
    fn revoke(
        &mut self,
        classes: &[ClassId],
        yields: impl Fn(&Self, Ticket, ClassId) -> bool,
    ) -> Option<ClassId> {
        let of_class = |&class: &ClassId| {
            self.loans.get(&class).into_iter().flatten().enumerate().map(move |it| (class, it))
        };
        let (class, (place, &(ticket, host))) = (classes.iter().flat_map(of_class))
            .filter(|&(class, (_, &(holder, _)))| yields(self, holder, class))
            .max_by(|(_, (_, one)), (_, (_, other))| self.compare(one.0, other.0))?;
        self.loans.get_mut(&class)?.remove(place);
        let borrower = self.borrowers.get_mut(&ticket)?;
        borrower.hosts -= 1;
        *self.borrowed.get_mut(&borrower.namespace)? -= 1;

        // The pod on the host has not terminated yet.
        let capacity = &mut self.schedule.capacity;
        let absence = capacity.hosts[host].absence.unwrap_or(Absence::Due(capacity.now()));
        capacity.set_absence(host, Some(absence));
        self.schedule.revoke(ticket, host);
        Some(class)
    }

    /// Counts the hosts of a class that have no lease, and that should be vacant at any moment.
    fn count_vacating(&self, class: ClassId) -> usize {
        let capacity = &self.schedule.capacity;
        let hosts = capacity.classes[class].hosts.iter().map(|&host| &capacity.hosts[host]);
        let absent = hosts.filter(|host| host.tenants.is_empty() && host.absence.is_some());
        absent.filter(|host| host.taken_until <= capacity.now()).count()
    }

    fn compare(&self, one: Ticket, other: Ticket) -> Ordering {
        self.borrowers[&one].share(0).total_cmp(&self.borrowers[&other].share(0))
    }

    fn constraints(&self, ticket: Ticket) -> Constraints<'_> {
        Constraints::new(&self.schedule.capacity, &self.schedule.work[&ticket])
    }
}
