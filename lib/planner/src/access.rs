//! What one namespace may have, and what it has had.

use gleaner_units::{Credits, Duration, Instant, Steps};

use crate::Department;

/// Use that is this old counts half.
const HALF_LIFE: Duration = Duration::from_hours(7 * 24);

#[derive(Clone, Debug, PartialEq)]
pub struct Access {
    pub limits: Steps<Limits>,
    /// Above zero.
    pub weight: f64,
    /// As hosts times time, of the grants that are over.
    pub used: Duration,
    /// What it has left to spend, beyond what its grants hold.
    pub funds: Option<Credits>,
    /// It has first call on this one's hosts.
    pub department: Option<Department>,
}

/// They hold for every moment of a booking.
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
    /// The most hosts of one request, if its namespace has no others.
    pub fn hosts_for(self, walltime: Duration) -> usize {
        if self.walltime.is_some_and(|most| walltime > most) {
            return 0;
        }
        self.hosts_per_job.into_iter().chain(self.hosts_at_once).min().unwrap_or(usize::MAX)
    }
}

/// A sum of work that fades with time.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct RecentUse {
    pub host_hours: f64,
    /// When that was so, in seconds since 1970.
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
