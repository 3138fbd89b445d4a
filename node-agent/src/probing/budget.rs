//! The bound on a day's traffic.

use std::{
    cell::Cell,
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

use tokio::time::Instant;

const DAY: Duration = Duration::from_hours(24);

pub struct Budget {
    /// In bytes, since the day began.
    pub spent: AtomicU64,
    began: Cell<Instant>,
}

impl Budget {
    pub fn new() -> Self {
        Self { spent: AtomicU64::new(0), began: Cell::new(Instant::now()) }
    }

    pub fn allows(&self, bytes: u64, daily: u64) -> bool {
        if self.began.get().elapsed() >= DAY {
            self.began.set(Instant::now());
            self.spent.store(0, Ordering::Relaxed);
        }
        self.spent.load(Ordering::Relaxed).saturating_add(bytes) <= daily
    }

    /// Spends them, if it allows them.
    pub fn take(&self, bytes: u64, daily: u64) -> bool {
        let is_allowed = self.allows(bytes, daily);
        self.spent.fetch_add(if is_allowed { bytes } else { 0 }, Ordering::Relaxed);
        is_allowed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn what_is_spent_comes_back_after_a_day() {
        let budget = Budget::new();
        assert_eq!([6, 6, 4, 1].map(|bytes| budget.take(bytes, 10)), [true, false, true, false]);
        tokio::time::sleep(DAY).await;
        assert!(budget.take(10, 10));
    }
}
