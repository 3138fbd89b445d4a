//! Decides which sleeping hosts to wake, and which awake hosts may sleep.
//!
//! The timeline counts a sleeping host as free from the time at which it could be awake. If fewer hosts are free at that time
//! than are asleep, the plan relies on the difference, and that many hosts must be woken.

use std::collections::BTreeMap;

use gleaner_units::{Duration, Instant, Span};

use super::{Planner, State, Work, elastic::NOTICE};
use crate::{
    Absence, Backfill, HostId, Kind, Ticket,
    classes::{ClassId, Share, Shares, total},
    risk::RiskMeter,
    timeline::Booking,
};

/// How much earlier than necessary a host is woken. It is longer than the step by which a sleeping host's ready time advances.
const WAKE_MARGIN: Duration = Duration::from_secs(30);
/// A host that a booking needs within this time is not worth putting to sleep.
const SHORTEST_SLEEP: Duration = Duration::from_mins(10);

type Sleepers = BTreeMap<ClassId, Vec<HostId>>;

impl Planner {
    /// Returns the hosts to wake now. Call it after [`Planner::plan`], and then report each woken host as [`Absence::Due`].
    pub fn hosts_to_wake(&mut self) -> Vec<HostId> {
        let sleepers = self.capacity.sleepers_by_class();
        let ready = sleepers.values().flatten().map(|&host| self.ready(host));
        let Some(horizon) = ready.max().map(|last| last + WAKE_MARGIN) else { return Vec::new() };
        self.prefer_awake_hosts(&sleepers, horizon);

        let promised = self.capacity.timeline.clone();
        self.book_backfill(horizon);
        self.book_unmet_demand();
        let needed =
            sleepers.iter().flat_map(|(&class, hosts)| &hosts[..self.needed(class, hosts)]);
        let hosts_to_wake = needed.copied().collect();
        self.capacity.timeline = promised;
        hosts_to_wake
    }

    /// The vacant hosts that no booking needs soon.
    pub fn spare(&self) -> Vec<HostId> {
        let (capacity, now) = (&self.capacity, self.capacity.now());
        let of_class = |class: ClassId| {
            let soon = self.open_part(class, Span { from: now, until: now + SHORTEST_SLEEP });
            capacity
                .vacant(class)
                .iter()
                .rev()
                .take(soon.map_or(0, |soon| capacity.timeline.free(class, soon)))
        };
        (0..capacity.class_index.classes.len()).map(ClassId).flat_map(of_class).copied().collect()
    }

    /// Returns how many of a class's sleeping hosts the timeline relies on.
    fn needed(&self, class: ClassId, sleepers: &[HostId]) -> usize {
        let (mut count, mut needed) = (0, 0);
        for alike in sleepers.chunk_by(|&a, &b| self.ready(a) == self.ready(b)) {
            count += alike.len();
            let from = self.ready(alike[0]);
            if let Some(soon) = self.open_part(class, Span { from, until: from + WAKE_MARGIN }) {
                needed = needed.max(count.saturating_sub(self.capacity.timeline.free(class, soon)));
            }
        }
        needed
    }

    /// Moves bookings from sleeping hosts to awake hosts, where those are equally good.
    fn prefer_awake_hosts(&mut self, sleepers: &Sleepers, horizon: Instant) {
        let soon = self.bookings.iter().filter(|(_, booking)| booking.span.from < horizon);
        for (ticket, booked) in soon.map(|(&ticket, it)| (ticket, it.clone())).collect::<Vec<_>>() {
            let wakes = |&(class, _): &Share| {
                sleepers.get(&class).is_some_and(|it| self.needed(class, it) > 0)
            };
            if booked.shares.iter().any(wakes) {
                self.capacity.lift(&self.work[&ticket].request, &booked);
                let other = self.with_fewest_sleepers(&self.work[&ticket], &booked, sleepers);
                if other.is_some() {
                    self.capacity.timeline.invalidate_from(booked.span.from);
                }
                self.book(ticket, other.unwrap_or(booked));
            }
        }
    }

    /// Returns an equally good booking that wakes the fewest hosts, or `None` if `booked` cannot be improved. `booked` must be
    /// out of the timeline.
    fn with_fewest_sleepers(
        &self,
        work: &Work,
        booked: &Booking,
        sleepers: &Sleepers,
    ) -> Option<Booking> {
        let (capacity, span) = (&self.capacity, booked.span);
        let asleep = |class| {
            sleepers
                .get(&class)
                .into_iter()
                .flatten()
                .filter(|&&it| self.ready(it) <= span.from)
                .count()
        };
        // For each class, count the free hosts that are awake, and the sleeping hosts that the booking uses.
        let split = |(class, free): Share| {
            let own =
                booked.shares.iter().find(|share| share.0 == class).map_or(0, |share| share.1);
            let awake = free.saturating_sub(asleep(class));
            (class, awake, own.saturating_sub(awake))
        };
        let classes: Vec<_> = capacity.usable(work.scope, span).into_iter().map(split).collect();
        let is_as_good = |other: &Booking| {
            total(&other.shares) == total(&booked.shares)
                && capacity.spread(&other.shares).at_any_speed() <= capacity.spread(&booked.shares)
                && capacity.cost(&work.request, other) <= capacity.cost(&work.request, booked)
        };
        let waking = |mut left: usize| {
            let share = |&(class, awake, own): &(ClassId, usize, usize)| {
                let woken = own.min(left);
                left -= woken;
                (awake + woken > 0).then_some((class, awake + woken))
            };
            let usable: Shares = classes.iter().filter_map(share).collect();
            let shares = capacity.select_hosts(
                work,
                &usable,
                span,
                capacity.requirements(work, work.tolerance.limit),
            )?;
            Some(Booking { span, shares }).filter(is_as_good)
        };
        let fewer: Vec<_> = (0..classes.iter().map(|it| it.2).sum()).collect();
        waking(*fewer.get(fewer.partition_point(|&count| waking(count).is_none()))?)
    }

    /// Books the requests without a promise that could be backfilled by `horizon`.
    fn book_backfill(&mut self, horizon: Instant) {
        let is_allowed = self.capacity.rules.backfill != Backfill::Never;
        for work in self.work.values().filter(|work| is_allowed && work.state == State::Queued) {
            if let Some(booking) = self.capacity.option(work, work.tolerance, horizon, None) {
                self.capacity.book(&work.request, &booking);
            }
        }
    }

    /// Marks as taken the hosts that sweeps have borrowed, and the hosts that sweeps and standing clusters would add if they were
    /// awake.
    fn book_unmet_demand(&mut self) {
        let now = self.capacity.now();
        let mut taken: BTreeMap<_, _> =
            self.loans().into_iter().map(|(class, loans)| (class, loans.len())).collect();
        for &ticket in self.elastic.keys().chain(&self.clusters) {
            let work @ Work { request, scope, tolerance, .. } = &self.work[&ticket];
            let Some((mut unmet_demand, length)) = self.unmet_demand(ticket).filter(|it| it.0 > 0)
            else {
                continue;
            };
            let (capacity, home_group) = (&self.capacity, self.home_group(ticket));
            // Count hosts that are already due first. Otherwise each pass would wake different hosts.
            let mut classes: Vec<_> =
                capacity.scopes[*scope].members.iter().map(|member| member.class).collect();
            classes.sort_by_cached_key(|&class| std::cmp::Reverse(self.arriving(class)));
            for class in classes {
                if unmet_demand == 0 {
                    break;
                }
                let from = self.all_ready(class);
                let is_fit = {
                    home_group.is_none_or(|home_group| {
                        Some(home_group) == capacity.class_index.group(class, request.bounds())
                    }) && capacity.is_open_to(work, class, now)
                        && capacity.spendable(request).is_none_or(|spendable| {
                            capacity.price(request, class, request.paid_for(request.starting(from)))
                                <= spendable
                        })
                        && RiskMeter::new(capacity, request, from)
                            .of_hosts(&capacity.class_index[class].hosts[..1])
                            <= capacity.effective_limit(work, tolerance.limit)
                };
                if !is_fit {
                    continue;
                }
                let already = taken.entry(class).or_default();
                let room = capacity
                    .timeline
                    .free(class, Span { from, until: from + length })
                    .saturating_sub(*already);
                let count = unmet_demand.min(room);
                (*already, unmet_demand) = (*already + count, unmet_demand - count);
            }
        }
        for (class, count) in taken {
            self.capacity.timeline.occupy(
                Span { from: self.all_ready(class), until: Instant::NEVER },
                (class, count),
            );
        }
    }

    /// Returns how many more hosts a request would take, and for how long they must be free.
    fn unmet_demand(&self, ticket: Ticket) -> Option<(usize, Duration)> {
        let (Work { request, .. }, now, hosts) =
            (&self.work[&ticket], self.capacity.now(), self.hosts_of(ticket));
        let grant = self.grant_of(ticket)?;
        let Kind::Elastic { wanted, gap, .. } = request.kind else {
            let kept = hosts.iter().filter(|&&host| !self.capacity.is_lost(host)).count();
            return Some((request.fewest().saturating_sub(kept), grant.until.since(now)));
        };
        let ahead = Span { from: now, until: now + gap + NOTICE };
        let most = wanted
            .min(self.capacity.allowed_alone(request, ahead))
            .min(self.capacity.headroom(request, ahead).saturating_add(1));
        Some((most.saturating_sub(hosts.len()), gap + NOTICE))
    }

    /// How many hosts of a class are due, and not late.
    pub(super) fn arriving(&self, class: ClassId) -> usize {
        self.capacity.class_index[class]
            .hosts
            .iter()
            .filter(|&&host| self.is_arriving(host))
            .count()
    }

    /// Returns when all the sleeping and due hosts of a class can be ready.
    fn all_ready(&self, class: ClassId) -> Instant {
        let is_coming = |&&host: &&HostId| {
            self.capacity.sleepers.contains(&host)
                && self.capacity.occupancies[host.0].tenants.is_empty()
                || self.is_arriving(host)
        };
        self.capacity.class_index[class]
            .hosts
            .iter()
            .filter(is_coming)
            .map(|&host| self.ready(host))
            .fold(self.capacity.now(), Instant::max)
    }

    fn is_arriving(&self, host: HostId) -> bool {
        let occupancy = &self.capacity.occupancies[host.0];
        matches!(occupancy.absence, Some(Absence::Due(_)))
            && occupancy.tenants.is_empty()
            && !self.capacity.is_lost(host)
    }

    fn ready(&self, host: HostId) -> Instant {
        self.capacity.occupancies[host.0].taken_until
    }

    /// The first part of a span in which a class is open.
    fn open_part(&self, class: ClassId, span: Span) -> Option<Span> {
        let window = self.capacity.offer_of(class).window_from(span.from)?;
        Some(Span { from: window.from.max(span.from), until: window.until.min(span.until) })
            .filter(|part| part.from < part.until)
    }
}
