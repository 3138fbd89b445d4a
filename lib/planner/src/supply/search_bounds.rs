//! Caches the start times that earlier searches of one scope have ruled out.
//!
//! A booking only removes capacity. A request cannot start before another if it needs at least as many hosts, for at least as
//! long, and accepts no more risk. So each search can begin about where the last similar search ended, instead of at the present.

use gleaner_units::{Duration, Instant, Percent};

use crate::model::Lengths;

/// How many hosts, for how long, and at what risk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Shape {
    pub hosts: usize,
    pub duration: Duration,
    pub limit: Percent,
    lengths: Lengths,
}

impl Shape {
    /// Creates a shape that accepts any risk.
    pub fn new(hosts: usize, duration: Duration) -> Self {
        Self { hosts, duration, limit: Percent::ALL, lengths: Lengths::default() }
    }

    pub fn at_risk(self, limit: Percent, lengths: Lengths) -> Self {
        Self { limit, lengths, ..self }
    }

    /// Whether this shape can start wherever `other` can.
    pub fn fits_in(&self, other: &Self) -> bool {
        self.hosts <= other.hosts
            && self.duration <= other.duration
            && self.limit >= other.limit
            && self.lengths.iter().zip(&other.lengths).all(|(own, other)| own <= other)
    }

    /// Returns the first start from which this shape would last past `time`.
    pub fn reaching(self, time: Instant) -> Instant {
        Instant::from_unix(time.as_unix().saturating_sub_unsigned(self.duration.as_secs()) + 1)
    }
}

/// Shapes, each with a time before which it cannot start.
#[derive(Clone, Default)]
pub(crate) struct SearchBounds(Vec<(Shape, Instant)>);

impl SearchBounds {
    pub fn bound(&self, shape: Shape) -> Option<Instant> {
        self.0.iter().filter(|(known, _)| known.fits_in(&shape)).map(|&(_, bound)| bound).max()
    }

    pub fn record(&mut self, shape: Shape, bound: Instant) {
        self.0.retain(|(known, earlier)| !(*earlier <= bound && shape.fits_in(known)));
        self.0.push((shape, bound));
    }

    /// Drops the bounds that depend on the forecast. Call it when the forecast changes.
    pub fn forget_risks(&mut self) {
        self.0.retain(|(shape, _)| shape.limit == Percent::ALL);
    }

    /// Lowers the bounds, because hosts were freed from `time` on.
    pub fn invalidate_from(&mut self, time: Instant, now: Instant) {
        self.0.retain_mut(|(shape, bound)| {
            *bound = shape.reaching(time).min(*bound);
            *bound > now
        });
    }
}
