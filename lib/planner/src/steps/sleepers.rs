//! Counts the sleeping hosts that the plan relies on, and moves bookings to awake hosts where it can.
//!
//! The timeline counts a sleeping host as free from the time at which it could be awake. If fewer hosts are free at that time
//! than are asleep, the plan relies on the difference.

use std::collections::BTreeMap;

use gleaner_units::{Duration, Instant, Span};

use crate::{
    model::HostId,
    schedule::{Schedule, rebook},
    search::{HostChooser, PlanEntry, Spread},
    supply::{Booking, Capacity, ClassId, Share, total},
};

/// How much earlier than necessary a host is woken. It is longer than the step by which a sleeping host's ready time advances.
pub(crate) const WAKE_MARGIN: Duration = Duration::from_secs(30);

/// The sleeping hosts that have no lease.
pub(crate) struct Sleepers {
    /// The quickest to wake come first.
    pub by_class: BTreeMap<ClassId, Vec<HostId>>,
    /// When all of them can be ready.
    pub ready: Instant,
}

impl Sleepers {
    pub fn of(capacity: &Capacity) -> Option<Self> {
        let by_class = capacity.sleepers_by_class();
        let ready = by_class.values().flatten().map(|&it| capacity.hosts[it].taken_until).max()?;
        Some(Self { by_class, ready })
    }

    /// Returns how many of a class's sleeping hosts the timeline relies on.
    pub fn needed(&self, capacity: &Capacity, class: ClassId) -> usize {
        let ready = |host: &HostId| capacity.hosts[*host].taken_until;
        let mut asleep = 0;
        let needed = self.in_class(class).chunk_by(|a, b| ready(a) == ready(b)).map(|alike| {
            asleep += alike.len();
            let free = free_when_open(capacity, class, ready(&alike[0]), WAKE_MARGIN);
            free.map_or(0, |free| asleep.saturating_sub(free))
        });
        needed.max().unwrap_or(0)
    }

    fn in_class(&self, class: ClassId) -> &[HostId] {
        self.by_class.get(&class).map_or(&[], Vec::as_slice)
    }

    /// Returns an equally good booking that wakes the fewest hosts, or `None` if `booked` cannot be improved. `booked` must be
    /// out of the timeline.
    fn avoid(&self, capacity: &Capacity, work: &PlanEntry, booked: &Booking) -> Option<Booking> {
        // For each class, count the free hosts that are awake, and the sleeping hosts that the booking uses.
        let split = |(class, free): Share| {
            let is_ready = |&host: &HostId| capacity.hosts[host].taken_until <= booked.span.from;
            let awake = free.saturating_sub(self.in_class(class).partition_point(is_ready));
            (class, awake, booked.hosts_in(class).saturating_sub(awake))
        };
        let classes: Vec<_> =
            capacity.free(work.scope, booked.span).into_iter().map(split).collect();
        let selector = HostChooser::new(capacity, work).with_max_risk(work.tolerance.limit);
        let pricing = selector.constraints.pricing;
        let spread = |booking: &Booking| Spread::of(&capacity.classes, &booking.shares);
        let is_as_good = |other: &Booking| {
            total(&other.shares) == total(&booked.shares)
                && spread(other).at_any_speed() <= spread(booked)
                && pricing.cost(other) <= pricing.cost(booked)
        };
        let waking = |mut left: usize| {
            let usable = classes.iter().filter_map(|&(class, awake, asleep)| {
                let woken = left.min(asleep);
                left -= woken;
                (awake + woken > 0).then_some((class, awake + woken))
            });
            selector.select_from(usable.collect(), booked.span).ok().filter(is_as_good)
        };
        let fewer: Vec<_> = (0..classes.iter().map(|it| it.2).sum()).collect();
        waking(*fewer.get(fewer.partition_point(|&count| waking(count).is_none()))?)
    }
}

/// Moves the bookings that start soon from sleeping hosts to awake hosts, where those are equally good.
pub(crate) fn prefer_awake_hosts(
    Schedule { capacity, work, promises, reservations, .. }: &mut Schedule,
) {
    let Some(sleepers) = Sleepers::of(capacity) else { return };
    for (ticket, claim) in reservations.iter_mut().chain(promises) {
        let Booking { span, shares } = &claim.booking;
        if span.from < sleepers.ready + WAKE_MARGIN
            && shares.iter().any(|share| sleepers.needed(capacity, share.0) > 0)
        {
            let work = &work[ticket];
            rebook(capacity, work, claim, |capacity, booked| {
                sleepers.avoid(capacity, work, booked)
            });
        }
    }
}

/// Returns how many hosts of a class stay free for `length` from `from`, counting only the first part in which it is open.
pub(crate) fn free_when_open(
    capacity: &Capacity,
    class: ClassId,
    from: Instant,
    length: Duration,
) -> Option<usize> {
    let window = capacity.offer_of(class).window_from(from)?;
    let open = Span { from: window.from.max(from), until: window.until.min(from + length) };
    (open.from < open.until).then(|| capacity.timeline.free(class, open))
}
