//! One namespace's limits, funds and past usage.

use gleaner_units::{Credits, Duration, Instant, Steps};

use super::host::Department;

/// Usage of this age counts half.
const HALF_LIFE: Duration = Duration::from_hours(7 * 24);

#[derive(Clone, Debug, PartialEq)]
pub struct Access {
    pub limits: Steps<Limits>,
    /// The fair-share weight. It must be above zero.
    pub weight: f64,
    /// The usage of finished grants, in host-time.
    pub used: Duration,
    /// The credits that the namespace has left, beyond the holds of its grants.
    pub funds: Option<Credits>,
    /// The namespace has first call on this department's hosts.
    pub department: Option<Department>,
}

/// Limits that must hold at every moment of a booking.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Limits {
    pub hosts_per_job: Option<usize>,
    pub hosts_at_once: Option<usize>,
    pub walltime: Option<Duration>,
}

impl Default for Access {
    fn default() -> Self {
        let (limits, used, funds, department) = Default::default();
        Self { limits, weight: 1.0, used, funds, department }
    }
}

impl Limits {
    /// Returns the most hosts that one request may have if its namespace holds no others.
    pub fn hosts_for(self, walltime: Duration) -> usize {
        if self.walltime.is_some_and(|most| walltime > most) {
            return 0;
        }
        self.hosts_per_job.into_iter().chain(self.hosts_at_once).min().unwrap_or(usize::MAX)
    }
}

/// A sum of usage that decays exponentially.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct RecentUse {
    pub host_hours: f64,
    /// When `host_hours` was computed, in Unix seconds.
    pub as_of: i64,
}

impl RecentUse {
    pub fn add(&mut self, work: Duration, now: Instant) {
        *self = Self { host_hours: self.hours_at(now) + work.as_hours(), as_of: now.as_unix() };
    }

    #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "it saturates")]
    pub fn at(self, now: Instant) -> Duration {
        Duration::from_secs((self.hours_at(now) * 3600.0).round() as u64)
    }

    fn hours_at(self, now: Instant) -> f64 {
        let age = now.since(Instant::from_unix(self.as_of));
        self.host_hours * 0.5_f64.powf(age.as_hours() / HALF_LIFE.as_hours())
    }
}
