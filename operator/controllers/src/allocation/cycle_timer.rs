//! Times the allocator's cycles, for the metrics and the liveness probe.

use std::time::Duration;

use parking_lot::Mutex;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use tokio::time::Instant;

/// A cycle that takes longer than this counts as stuck.
pub const LONGEST_CYCLE: Duration = Duration::from_mins(5);

pub struct CycleTimer {
    pub seconds: Histogram,
    /// When the cycle that is running began.
    began: Mutex<Option<Instant>>,
}

impl Default for CycleTimer {
    fn default() -> Self {
        Self {
            seconds: Histogram::new(exponential_buckets(0.001, 4.0, 9)),
            began: Mutex::default(),
        }
    }
}

impl CycleTimer {
    pub async fn time<T>(&self, cycle: impl Future<Output = T>) -> T {
        let began = *self.began.lock().insert(Instant::now());
        let result = cycle.await;
        *self.began.lock() = None;
        self.seconds.observe(began.elapsed().as_secs_f64());
        result
    }

    pub fn is_stuck(&self) -> bool {
        self.began.lock().is_some_and(|began| began.elapsed() > LONGEST_CYCLE)
    }
}
