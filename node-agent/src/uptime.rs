//! The clock by which idle time is measured.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

/// The time since boot, not counting sleep. Nobody can set this clock, and logind uses it too.
pub type Uptime = Duration;

pub fn now() -> Uptime {
    read(ClockId::Monotonic)
}

/// How long the desktop has slept since its boot.
pub fn slept() -> Duration {
    read(ClockId::Boottime).saturating_sub(now())
}

fn read(clock: ClockId) -> Duration {
    clock_gettime(clock).try_into().unwrap_or_default()
}
