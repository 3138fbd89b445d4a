//! How fast a host is, in steps coarse enough for similar machines to share a class.

use std::iter::successors;

/// Each step is 10% faster than the step below. A host that has not been measured is on the lowest step.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Speed(usize);

impl Speed {
    pub fn from_gflops(gflops: f64) -> Self {
        let steps = successors(Some(1.0_f64), |step| Some(step * 1.1)).take(200);
        Self(steps.take_while(|&step| step <= gflops).count())
    }

    /// Whether this is as fast as `slowest`, and at most about a quarter faster.
    pub(crate) fn is_like(self, slowest: Self) -> bool {
        (slowest.0..=slowest.0 + 2).contains(&self.0)
    }
}
