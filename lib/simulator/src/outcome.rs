//! What happened in a run.

use std::sync::Arc;

use gleaner_forecast::HOURS_IN_A_WEEK;
use gleaner_units::{Duration, Percent, Span};

use crate::{Desktop, Job, Workload};

/// One run of a job. After an interruption, the next attempt starts from the beginning.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Attempt {
    /// An index in [`Workload::jobs`].
    pub job: usize,
    pub span: Span,
    /// Indices in [`Outcome::desktops`].
    pub hosts: Vec<usize>,
    /// The chance, as forecast at the attempt's start, of an interruption within the job's run time.
    pub risk: Percent,
    pub is_finished: bool,
}

/// A room's weekly pattern of use, as learned by the end of the run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RoomWeek {
    pub room: Option<String>,
    /// For each hour from Monday 00:00 in the campus's zone, the chance that a free desktop is reclaimed in that hour.
    pub chances: [Percent; HOURS_IN_A_WEEK],
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outcome {
    /// Only the jobs that ran.
    pub workload: Workload,
    /// How many jobs were left out for being too large for the pool.
    pub too_large: usize,
    pub desktops: Vec<Desktop>,
    /// For each desktop, when it was open. An end may be `Instant::NEVER`.
    pub open: Vec<Arc<[Span]>>,
    pub attempts: Vec<Attempt>,
    /// Empty if there were no logins.
    pub weeks: Vec<RoomWeek>,
}

impl Attempt {
    pub(crate) fn length(&self) -> Duration {
        self.span.until.since(self.span.from)
    }

    pub(crate) fn host_seconds(&self) -> u128 {
        u128::from(self.length().as_secs()) * self.hosts.len() as u128
    }
}

impl Outcome {
    /// Each finished job with its wait, which includes its interrupted attempts.
    pub(crate) fn waits(&self) -> impl Iterator<Item = (&Job, Duration)> {
        self.attempts.iter().filter(|attempt| attempt.is_finished).map(|attempt| {
            let job = &self.workload.jobs[attempt.job];
            (job, attempt.span.until.since(job.submitted + job.run_time))
        })
    }

    pub(crate) fn interrupted(&self) -> impl Iterator<Item = &Attempt> {
        self.attempts.iter().filter(|attempt| !attempt.is_finished)
    }
}
