//! Decides which sleeping hosts to wake, and which awake hosts may sleep.

use std::collections::BTreeMap;

use gleaner_units::Duration;

use crate::{
    model::{Backfill, HostId, State},
    schedule::{Schedule, claim},
    search::Search,
    steps::{
        clusters, lending,
        sleepers::{Sleepers, WAKE_MARGIN, free_when_open},
    },
    supply::{Capacity, ClassId},
};

/// A host that a booking needs within this time is not worth putting to sleep.
const SHORTEST_SLEEP: Duration = Duration::from_mins(10);

/// Returns the sleeping hosts that bookings, backfill, standing clusters and sweeps would use if they were awake.
pub(crate) fn hosts_to_wake(schedule: &Schedule) -> Vec<HostId> {
    let Some(sleepers) = Sleepers::of(&schedule.capacity) else { return Vec::new() };
    let mut capacity = schedule.capacity.clone();
    let may_backfill =
        capacity.rules.backfill != Backfill::Never && schedule.queue.has_unpromised();
    for work in
        schedule.work.values().take_while(|_| may_backfill).filter(|it| it.state == State::Queued)
    {
        if let Some(booking) = Search::new(&mut capacity, work).option(sleepers.ready + WAKE_MARGIN)
        {
            let claim = claim(&capacity, work, booking);
            capacity.timeline.book(&claim);
        }
    }
    let booked: Vec<_> =
        sleepers.by_class.keys().map(|&it| sleepers.needed(&capacity, it)).collect();
    let unused = unused_once_awake(schedule, capacity, &sleepers);
    let needed = sleepers.by_class.iter().zip(booked).flat_map(|((class, hosts), booked)| {
        let granted = unused.get(class).map_or(0, |&unused| hosts.len().saturating_sub(unused));
        &hosts[..booked.max(granted)]
    });
    needed.copied().collect()
}

/// Tries out what running clusters and sweeps would take once the sleepers are awake. Returns how many hosts of each open class
/// would be left, or nothing if there is no such work.
fn unused_once_awake(
    schedule: &Schedule,
    capacity: Capacity,
    sleepers: &Sleepers,
) -> BTreeMap<ClassId, usize> {
    let mut trial = Schedule::new(capacity);
    for &ticket in schedule.elastic.keys().chain(&schedule.clusters) {
        let Some(mut work) = schedule.work.get(&ticket).filter(|it| it.grant().is_some()).cloned()
        else {
            continue;
        };
        // No host is woken to grow a cluster past its minimum.
        work.request_mut().hosts = work.request.min_hosts()..=work.request.min_hosts();
        trial.insert(ticket, work);
    }
    if trial.work.is_empty() {
        return BTreeMap::new();
    }
    // Hosts that are already due are handed out first. Otherwise each pass would wake different hosts.
    let hosts = (0..trial.capacity.offers.len()).map(HostId);
    let arriving = hosts.filter(|&host| schedule.capacity.is_arriving(host)).collect();
    trial.capacity.advance(sleepers.ready);
    for hosts in [arriving, sleepers.by_class.values().flatten().copied().collect::<Vec<_>>()] {
        for host in hosts {
            trial.capacity.set_absence(host, None);
        }
        clusters::replenish(&mut trial);
        lending::lend(&mut trial);
    }
    let loans = lending::loans(&trial);
    let unused = |&class: &ClassId| {
        let free = free_when_open(&trial.capacity, class, sleepers.ready, WAKE_MARGIN)?;
        Some((class, free.saturating_sub(loans.get(&class).map_or(0, Vec::len))))
    };
    sleepers.by_class.keys().filter_map(unused).collect()
}

/// Returns the vacant hosts that no booking needs soon.
pub(crate) fn unneeded_hosts(capacity: &Capacity) -> Vec<HostId> {
    let unneeded = capacity.classes.iter().flat_map(|(class, _)| {
        let free = free_when_open(capacity, class, capacity.now(), SHORTEST_SLEEP);
        capacity.hosts.vacant(class).iter().rev().take(free.unwrap_or(0))
    });
    unneeded.copied().collect()
}
