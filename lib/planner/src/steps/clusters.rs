//! Replaces the hosts that standing clusters have lost, and grows the clusters toward their maximum size.
//!
//! A replacement is owed to the cluster, so it ignores limits and funds, and may displace promises. Growth does neither.

use std::cmp::Reverse;

use gleaner_units::{Credits, Span};

use super::promises;
use crate::{
    model::{Grant, HostId, Term, Ticket},
    schedule::Schedule,
    search::{Constraints, PlanEntry, pick_hosts, place},
    supply::{Capacity, Share, Shares, total},
};

pub(crate) fn replenish(schedule: &mut Schedule) {
    for ticket in schedule.clusters.clone() {
        let work = &schedule.work[&ticket];
        if let Some(shortage) = Shortage::of(&schedule.capacity, work) {
            let needed = work.request.min_hosts().saturating_sub(shortage.kept.len());
            let find = |it: &Schedule| shortage.find_hosts(&it.capacity, &it.work[&ticket]);
            let take = |it: &mut Schedule, shares: Shares| shortage.fill(it, ticket, &shares);
            promises::preempt(schedule, shortage.span, needed, find, take);
        }
    }
}

/// A running cluster that has fewer usable hosts than it may have.
struct Shortage {
    /// The rest of the cluster's time.
    span: Span,
    kept: Vec<HostId>,
    lost: Vec<HostId>,
    /// How many hosts the cluster is owed, and how many to look for. If it is owed none, those hosts are growth.
    owed: usize,
    wanted: usize,
}

impl Shortage {
    fn of(capacity: &Capacity, work @ PlanEntry { request, .. }: &PlanEntry) -> Option<Self> {
        let grant = work.grant().filter(|_| capacity.hosts.vacancies > 0)?;
        let span = Span { from: capacity.now(), until: grant.until()? };
        let (lost, kept): (Vec<_>, Vec<_>) = grant.hosts().partition(|&it| capacity.is_lost(it));
        let size = grant.leases.len().max(request.min_hosts());
        let constraints = Constraints::new(capacity, work);
        let headroom = constraints.headroom(span).saturating_add(grant.leases.len());
        let allowed = constraints.max_hosts_alone(span).min(headroom).min(request.max_hosts());
        // The uplinks were checked for a bisection only at the granted size.
        let most = if request.bisection.is_some() { size } else { allowed.max(size) };
        let owed = size - kept.len();
        // A cluster grows only once it is whole, so that no growth displaces a promise or escapes the check of funds.
        let wanted = if owed > 0 { owed } else { most - kept.len() };
        (wanted > 0 && span.from < span.until).then_some(Self { span, kept, lost, owed, wanted })
    }

    /// Returns the vacant hosts to add: the replacements, or else as many more as the cluster can pay for.
    fn find_hosts(&self, capacity: &Capacity, work: &PlanEntry) -> Shares {
        let constraints = Constraints::new(capacity, work);
        // A reservation's cost was fixed when it was confirmed, so it grows only by hosts that cost nothing.
        let mut funds =
            if work.request.is_prepaid() { Credits::ZERO } else { constraints.max_cost };
        let mut shares = self.nearest(&constraints);
        let mut taken = 0;
        shares.retain_mut(|(class, count)| {
            let price = constraints.pricing.price(*class, self.span);
            let first = taken;
            while taken - first < *count
                && taken < self.wanted
                && (taken < self.owed || price <= funds)
            {
                funds = if taken < self.owed { funds } else { funds.saturating_sub(price) };
                taken += 1;
            }
            *count = taken - first;
            *count > 0
        });
        shares
    }

    /// Returns the vacant hosts in the cluster's group, the closest first. If every host is lost, any large enough group will do.
    fn nearest(&self, constraints: &Constraints<'_>) -> Shares {
        let Constraints { capacity, work, request, .. } = *constraints;
        let classes = &capacity.classes;
        let mut vacant =
            capacity.usable_from(self.span.from, constraints.free_in_department(self.span));
        if self.kept.is_empty()
            && let Some(anywhere) =
                place(capacity, work, &vacant, request.min_hosts()..=self.wanted)
        {
            return anywhere;
        }
        let group = |class| classes.group(class, request.bounds());
        let home = self.kept.first().or(self.lost.first()).map(|&host| group(classes.of(host)));
        vacant.retain(|&(class, _)| Some(group(class)) == home);
        vacant.sort_by_cached_key(|&(class, _)| {
            let theirs = self.kept.iter().map(|&host| &classes[classes.of(host)].path);
            let pairs = theirs.flat_map(|path| path.iter().zip(&classes[class].path));
            let closeness = pairs.filter(|(theirs, own)| theirs == own && own.is_named).count();
            (classes[class].has_slow_port, Reverse(closeness))
        });
        vacant
    }

    /// Adds hosts to the grant. A lost host stays in the grant until it is replaced, since it may come back first.
    fn fill(&self, schedule: &mut Schedule, ticket: Ticket, shares: &[Share]) {
        if shares.is_empty() {
            return;
        }
        let Constraints { capacity, work, request, pricing, .. } =
            Constraints::new(&schedule.capacity, &schedule.work[&ticket]);
        let added = shares.iter().flat_map(|&(class, count)| std::iter::repeat_n(class, count));
        let cost = added.skip(self.owed).map(|class| pricing.price(class, self.span)).sum();

        let mut hosts = [self.kept.clone(), pick_hosts(capacity, work, shares, None)].concat();
        // A cluster that had lost every host may have moved to another group.
        let group = |host| capacity.classes.group(capacity.classes.of(host), request.bounds());
        let home = group(hosts[0]);
        let mut dropped = self.lost.clone();
        let unreplaced = self.owed.saturating_sub(total(shares));
        hosts.extend(dropped.extract_if(.., |host| group(*host) == home).take(unreplaced));
        hosts.sort_by_key(|&host| (capacity.classes.of(host), host));

        schedule.spend(ticket, cost);
        schedule.set_grant(ticket, Grant::new(hosts, Term::Until(self.span.until)), None);
        schedule.capacity.end_leases(ticket, dropped.into_iter());
    }
}
