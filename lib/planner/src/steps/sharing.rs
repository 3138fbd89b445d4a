//! Packs shared jobs onto the hosts that other shared jobs already hold.
//!
//! A shared job is promised whole hosts, like any other job. Joining occupied hosts can only make it start earlier.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use gleaner_units::{Instant, Quantity, Span};

use crate::{
    model::{Grant, HostId, Kind, Request},
    schedule::Schedule,
    search::{Assignment, HostChooser, PlanEntry, Scan, place},
    supply::{Booking, Capacity, ClassId, Shares},
};

/// The hosts of one class that a shared job could use.
#[derive(Default)]
struct Joinable {
    /// The fullest first.
    hosts: Vec<HostId>,
    /// How many of the hosts the job would keep occupied for longer, and from when at the earliest.
    prolonged: usize,
    prolonged_from: Option<Instant>,
}

/// Returns hosts on which a shared job can start now, if hosts that are already shared can take some or all of it. The job's
/// booking must be out of the timeline.
pub(super) fn join(
    schedule: &Schedule,
    work @ PlanEntry { request, .. }: &PlanEntry,
) -> Option<Assignment> {
    if request.kind != Kind::Shared {
        return None;
    }
    let capacity = &schedule.capacity;
    let span = request.starting(capacity.now());
    let mut classes = Some(joinable(schedule, work, span)).filter(|it| !it.is_empty())?;
    let place = |classes: &BTreeMap<ClassId, Joinable>, fewest| {
        let mut usable: Shares =
            classes.iter().map(|(&class, it)| (class, it.hosts.len())).collect();
        usable.sort_by_key(|share| capacity.scopes[work.scope].member(share.0).map(|it| it.group));
        place(capacity, work, &usable, fewest..=request.max_hosts())
    };
    let shares = place(&classes, request.max_hosts()).or_else(|| {
        for (class, free) in capacity.free(work.scope, span) {
            let left = free.saturating_sub(classes.get(&class).map_or(0, |it| it.prolonged));
            for &host in capacity.hosts.vacant(class).iter().take(left) {
                classes.entry(class).or_default().hosts.push(host);
            }
        }
        place(&classes, request.min_hosts())
    })?;
    let hosts = shares.iter().flat_map(|(class, count)| &classes[class].hosts[..*count]);
    let assignment =
        Assignment { hosts: hosts.copied().collect(), booking: Booking { span, shares } };
    is_acceptable(capacity, work, &assignment).then_some(assignment)
}

fn is_acceptable(
    capacity: &Capacity,
    work: &PlanEntry,
    Assignment { booking, hosts }: &Assignment,
) -> bool {
    let selector = HostChooser::new(capacity, work);
    let constraints = selector.constraints.with_max_risk(work.tolerance.limit);
    let pricing = constraints.pricing;
    let can_wait_for_less = || {
        let scan = Scan::new(selector, work.tolerance, capacity.now()..=work.request.last_start());
        scan.improving_options().last().is_some_and(|it| pricing.cost(it) < pricing.cost(booking))
    };
    constraints.allow(booking)
        && constraints.risk_from(capacity.now()).of_hosts(hosts.iter().copied())
            <= constraints.max_risk
        && !(selector.minimizes_cost() && can_wait_for_less())
}

/// Returns the hosts that the job could join, by class.
fn joinable(schedule: &Schedule, work: &PlanEntry, span: Span) -> BTreeMap<ClassId, Joinable> {
    let capacity = &schedule.capacity;
    let grants = schedule.shared.iter().filter_map(|ticket| schedule.work[ticket].grant());
    let shared: BTreeSet<_> = grants.flat_map(Grant::hosts).collect();
    let suits = |&host: &HostId| {
        let window = capacity.offers[host.0].window_from(span.from);
        window.is_some_and(|window| window.from <= span.from && span.until <= window.until)
            && capacity.scopes[work.scope].member(capacity.classes.of(host)).is_some()
            && has_room(schedule, host, &work.request)
    };
    let mut hosts: Vec<_> = shared.into_iter().filter(suits).collect();
    hosts.sort_by_key(|&host| Reverse(capacity.hosts[host].tenants.len()));

    let mut classes = BTreeMap::<_, Joinable>::new();
    for host in hosts {
        let class = capacity.classes.of(host);
        let joinable = classes.entry(class).or_default();
        let taken_until = capacity.hosts[host].taken_until;
        if taken_until < span.until {
            let from = joinable.prolonged_from.map_or(taken_until, |from| taken_until.min(from));
            if joinable.prolonged >= capacity.timeline.free(class, Span { from, ..span }) {
                continue;
            }
            joinable.prolonged += 1;
            joinable.prolonged_from = Some(from);
        }
        joinable.hosts.push(host);
    }
    classes.retain(|_, joinable| !joinable.hosts.is_empty());
    classes
}

/// Whether a host that shared jobs hold has room for this request too.
fn has_room(Schedule { capacity, work, .. }: &Schedule, host: HostId, request: &Request) -> bool {
    let occupancy = &capacity.hosts[host];
    let offer = &capacity.offers[host.0];
    let share = |request: &Request| capacity.rules.share(&request.resources, &offer.capacity);
    let mut taken = share(request);
    for (name, amount) in occupancy.tenants.iter().flat_map(|(it, _)| share(&work[it].request)) {
        let sum = taken.entry(name).or_insert(Quantity::ZERO);
        *sum = sum.saturating_add(amount);
    }
    occupancy.absence.is_none()
        && occupancy.tenants.len() < capacity.rules.jobs_per_host
        && offer.lacks(&taken).is_none()
}
