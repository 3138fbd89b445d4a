//! How many hosts of each class are free, at every time from now on.

use std::collections::{BTreeMap, BTreeSet};

use gleaner_units::Instant;

use crate::{
    Span,
    pool::{ClassId, Pool},
};

/// One class's share of the timeline.
struct Lane {
    /// The free count from each time until the next.
    free: BTreeMap<Instant, usize>,
    /// Nothing new starts here before this time.
    reserved_until: Instant,
}

impl Lane {
    fn free_at(&self, time: Instant) -> usize {
        self.free.range(..=time).next_back().map_or(0, |(_, &count)| count)
    }
}

pub(crate) struct Timeline {
    lanes: Vec<Lane>,
    /// Every time at which something could start that could not a moment before.
    openings: BTreeSet<Instant>,
}

impl Timeline {
    pub fn new(now: Instant, pool: &Pool<'_>) -> Self {
        let lane = |size| Lane { free: BTreeMap::from([(now, size)]), reserved_until: now };
        let windows = pool.classes.iter().flat_map(crate::pool::Class::windows);
        Self {
            lanes: pool.classes.iter().map(|class| lane(class.size)).collect(),
            openings: windows.map(|window| window.span.from.max(now)).collect(),
        }
    }

    pub fn openings(&self) -> impl Iterator<Item = Instant> {
        self.openings.iter().copied()
    }

    /// How many hosts of a class a new booking could have throughout `span`.
    pub fn free(&self, class: ClassId, span: Span) -> usize {
        let lane = &self.lanes[class.0];
        if span.from < lane.reserved_until {
            return 0;
        }
        let later = lane.free.range(span.from..span.until).map(|(_, &count)| count);
        later.fold(lane.free_at(span.from), usize::min)
    }

    /// Books hosts that [`Self::free`] has shown to be there.
    pub fn book(&mut self, class: ClassId, count: usize, span: Span) {
        let lane = &mut self.lanes[class.0];
        for edge in [span.from, span.until] {
            lane.free.insert(edge, lane.free_at(edge));
        }
        for (_, free) in lane.free.range_mut(span.from..span.until) {
            *free -= count;
        }
        self.openings.insert(span.until);
    }

    /// Keeps later bookings from starting on a class before `time`.
    pub fn reserve_until(&mut self, class: ClassId, time: Instant) {
        let lane = &mut self.lanes[class.0];
        lane.reserved_until = lane.reserved_until.max(time);
    }
}
