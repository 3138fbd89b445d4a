//! Usage statistics: each room's CPU time in the last 168 hours, the time that desktops slept, and how fast they were given back.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use gleaner_crds::VirtualCluster;
use gleaner_telemetry::GIVE_BACK_BOUNDS;
use gleaner_units::{Duration, Instant};
use serde::{Deserialize, Serialize};

use crate::desktop::{Desktop, DisplayState, holders};

pub const HOURS: i64 = 7 * 24;
/// A longer gap between two samples is not counted, because the desktops' states during the gap are unknown.
const LONGEST_GAP: Duration = Duration::from_mins(2);

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Census {
    /// Keyed by room, and then by hours since 1970.
    rooms: BTreeMap<String, BTreeMap<i64, Hour>>,
    /// A histogram of give-back times over `GIVE_BACK_BOUNDS`. The buckets are not cumulative, and the last is the overflow.
    give_backs: [u64; GIVE_BACK_BOUNDS.len() + 1],
    pub sleep: Sleep,
    #[serde(skip)]
    counted_at: Option<Instant>,
    /// Each desktop's give-back time at the previous sample.
    #[serde(skip)]
    last_give_backs: HashMap<String, Option<f64>>,
}

/// Totals in host-seconds since the store was created.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Sleep {
    pub slept: u64,
    /// The time that desktops worked after they were woken.
    pub woken: u64,
}

/// One hour's CPU seconds. `free` is a part of `watched`. `working` and `forgone` are each a part of `free`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "[u64; 4]", into = "[u64; 4]")]
pub(crate) struct Hour {
    pub watched: u64,
    /// Time in which the desktops were idle and open, with or without a job.
    pub free: u64,
    pub working: u64,
    /// Idle time under a policy that only observes.
    pub forgone: u64,
}

impl Census {
    /// Takes a sample, assuming that each desktop has been in its current state since the previous sample.
    /// Returns the durations of the new give-backs, in seconds.
    pub fn count(
        &mut self,
        desktops: &[Desktop],
        clusters: &[Arc<VirtualCluster>],
        now: Instant,
    ) -> Vec<f64> {
        let gap = self.counted_at.replace(now).map(|before| now.since(before));
        let seconds = gap.filter(|&gap| gap <= LONGEST_GAP).map_or(0, Duration::as_secs);
        let (hour, holders) = (hour_of(now.previous()), holders(clusters));
        let (before, mut new_give_backs) = (std::mem::take(&mut self.last_give_backs), Vec::new());
        for desktop in desktops {
            let (time, state) = (desktop.cpus() * seconds, desktop.display_state(&holders));
            let part = |is_so: bool| if is_so { time } else { 0 };
            let free = part(matches!(state, DisplayState::Idle | DisplayState::Working));
            let working = part(state == DisplayState::Working);
            let forgone = part(state == DisplayState::Idle && desktop.is_observed());
            let tally =
                self.rooms.entry(desktop.room.clone()).or_default().entry(hour).or_default();
            *tally = *tally + Hour { watched: time, free, working, forgone };

            let is_woken =
                desktop.host.status.as_ref().is_some_and(|status| status.assessment.woken);
            self.sleep.slept += seconds * u64::from(state == DisplayState::Asleep);
            self.sleep.woken += seconds * u64::from(state == DisplayState::Working && is_woken);

            let last = desktop.host.status.as_ref().and_then(|status| status.give_back_seconds);
            let is_new = before.get(desktop.name()).is_some_and(|&seen| seen != last);
            new_give_backs.extend(last.filter(|_| is_new));
            self.last_give_backs.insert(desktop.name().to_owned(), last);
        }
        for &seconds in &new_give_backs {
            self.give_backs[GIVE_BACK_BOUNDS.partition_point(|&bound| bound < seconds)] += 1;
        }
        self.rooms.retain(|_, hours| {
            *hours = hours.split_off(&(hour + 1 - HOURS));
            !hours.is_empty()
        });
        new_give_backs
    }

    pub(crate) fn give_backs(&self) -> &[u64] {
        &self.give_backs
    }

    /// Returns the tallies of one room, or of all rooms for None, keyed by hours since 1970.
    pub(crate) fn hours(&self, room: Option<&str>) -> BTreeMap<i64, Hour> {
        let mut sums = BTreeMap::<_, Hour>::new();
        let rooms = self.rooms.iter().filter(|(name, _)| room.is_none_or(|room| room == *name));
        for (&hour, &tally) in rooms.flat_map(|(_, hours)| hours) {
            sums.entry(hour).and_modify(|sum| *sum = *sum + tally).or_insert(tally);
        }
        sums
    }

    /// Each room, with the sum of its hours.
    pub(crate) fn rooms(&self) -> impl Iterator<Item = (&str, Hour)> {
        self.rooms.iter().map(|(name, hours)| (&**name, hours.values().copied().sum()))
    }
}

pub fn hour_of(time: Instant) -> i64 {
    time.as_unix().div_euclid(3600)
}

impl std::ops::Add for Hour {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let (own, other) = (<[u64; 4]>::from(self), <[u64; 4]>::from(other));
        std::array::from_fn(|index| own[index].saturating_add(other[index])).into()
    }
}

impl std::iter::Sum for Hour {
    fn sum<I: Iterator<Item = Self>>(hours: I) -> Self {
        hours.fold(Self::default(), |sum, hour| sum + hour)
    }
}

impl From<[u64; 4]> for Hour {
    fn from([watched, free, working, forgone]: [u64; 4]) -> Self {
        Self { watched, free, working, forgone }
    }
}

impl From<Hour> for [u64; 4] {
    fn from(Hour { watched, free, working, forgone }: Hour) -> Self {
        [watched, free, working, forgone]
    }
}
