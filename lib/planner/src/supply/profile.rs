//! A count that changes over time, such as the free hosts of one class.

use gleaner_units::{Instant, Span};

/// How many steps of the past may pile up before they are dropped.
const PAST_STEPS: usize = 16;

/// An availability profile. A closed class has zero free hosts. The count is negative while the class is overbooked, or is closed
/// with a host in use.
#[derive(Clone)]
pub(crate) struct Profile {
    /// The start of each step, which lasts until the next. The first step starts at the earliest possible time.
    starts: Vec<Instant>,
    free: Vec<i32>,
}

/// How many hosts a profile has free throughout a span.
pub(crate) struct Probe {
    pub free: usize,
    /// No span of the same length that starts before this time has more free hosts.
    pub rises: Instant,
}

/// The step at which the last probe began. The next probe must not begin earlier, and continues from there.
#[derive(Clone, Copy, Default)]
pub(crate) struct Cursor(Option<usize>);

pub(crate) fn signed(count: usize) -> i32 {
    count.try_into().unwrap_or(i32::MAX)
}

impl Profile {
    pub fn new(size: usize, windows: &[Span]) -> Self {
        let mut profile = Self::constant(0);
        for &window in windows {
            profile.add(window, signed(size));
        }
        profile
    }

    /// Creates a profile that has the same count at all times.
    pub fn constant(free: i32) -> Self {
        Self { starts: vec![Instant::from_unix(i64::MIN)], free: vec![free] }
    }

    fn add(&mut self, span: Span, change: i32) {
        if span.from >= span.until {
            return;
        }
        let first = self.split(span.from);
        let end = self.split(span.until);
        for free in &mut self.free[first..end] {
            *free += change;
        }
        for edge in [end, first] {
            if edge > 0 && self.free[edge - 1] == self.free[edge] {
                self.starts.remove(edge);
                self.free.remove(edge);
            }
        }
    }

    /// Adds `change` to the part of `span` that has not passed, and forgets old steps.
    pub fn add_from(&mut self, now: Instant, span: Span, change: i32) {
        if self.starts.get(PAST_STEPS).is_some_and(|&start| start <= now) {
            let past = self.step_at(now);
            self.starts.drain(1..=past);
            self.free.drain(..past);
        }
        self.add(Span { from: span.from.max(now), ..span }, change);
    }

    pub fn at(&self, time: Instant) -> i32 {
        self.free[self.step_at(time)]
    }

    /// Returns the minimum count during a span.
    pub fn least(&self, span: Span) -> i32 {
        let first = self.step_at(span.from);
        self.free[first..=self.walk(first, span.until.previous())]
            .iter()
            .copied()
            .min()
            .unwrap_or(0)
    }

    /// Returns the free hosts throughout `span`, counting fewer than `need` as zero. It scans backwards from the end of the span,
    /// since the last shortage determines how far a search can skip.
    pub fn probe(&self, span: Span, need: i32, cursor: &mut Cursor) -> Probe {
        let first =
            cursor.0.map_or_else(|| self.step_at(span.from), |step| self.walk(step, span.from));
        cursor.0 = Some(first);
        let steps = first..self.walk(first, span.until.previous()) + 1;
        let (mut least, mut last) = (i32::MAX, steps.start);
        for (step, &free) in steps.clone().zip(&self.free[steps]).rev() {
            if free < need {
                let enough = self.free[step..].iter().position(|&free| free >= need);
                let rises = enough.map_or(Instant::NEVER, |later| self.starts[step + later]);
                return Probe { free: 0, rises };
            }
            if free < least {
                (least, last) = (free, step);
            }
        }
        let rises = self.starts.get(last + 1).copied().unwrap_or(Instant::NEVER);
        Probe { free: least.try_into().unwrap_or(0), rises }
    }

    pub fn next_change(&self, time: Instant) -> Instant {
        self.starts.get(self.step_at(time) + 1).copied().unwrap_or(Instant::NEVER)
    }

    fn step_at(&self, time: Instant) -> usize {
        self.starts.partition_point(|&start| start <= time) - 1
    }

    /// Returns the step that contains `time`, scanning forward from `step`. The distance is short, so this beats a binary search.
    fn walk(&self, step: usize, time: Instant) -> usize {
        step + self.starts[step + 1..].iter().take_while(|&&start| start <= time).count()
    }

    /// Makes a step begin at `time`, and returns its index.
    fn split(&mut self, time: Instant) -> usize {
        let step = self.step_at(time);
        if self.starts[step] == time {
            return step;
        }
        self.starts.insert(step + 1, time);
        self.free.insert(step + 1, self.free[step]);
        step + 1
    }
}
