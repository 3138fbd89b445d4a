//! The few numbers by which two runs are compared.

#![expect(clippy::cast_precision_loss, reason = "means are rounded far more coarsely")]

use serde::Serialize;

use crate::{Attempt, Outcome};

/// A shorter job counts as this long, or its slowdown would swamp the mean.
const SLOWDOWN_BOUND: u64 = 10;

/// Times are in seconds. With no jobs, every figure is zero.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Figures {
    pub jobs: usize,
    /// A job's wait is its turnaround minus its run time.
    pub mean_wait: f64,
    pub max_wait: u64,
    /// From submission to finish.
    pub mean_turnaround: f64,
    /// Turnaround over run time, and at least one.
    pub mean_bounded_slowdown: f64,
    /// The share of all work that went into interrupted attempts.
    pub wasted_percent: f64,
    pub interruptions: usize,
}

impl Outcome {
    pub fn figures(&self) -> Figures {
        let (mut jobs, mut max_wait, mut slowdowns) = (0, 0, 0.0);
        let (mut waits, mut turnarounds, mut useful) = (0, 0, 0);
        for (job, wait) in self.waits() {
            let (turnaround, run_time) = ((wait + job.run_time).as_secs(), job.run_time.as_secs());
            jobs += 1;
            max_wait = max_wait.max(wait.as_secs());
            waits += u128::from(wait.as_secs());
            turnarounds += u128::from(turnaround);
            slowdowns += (turnaround as f64 / run_time.max(SLOWDOWN_BOUND) as f64).max(1.0);
            useful += u128::from(run_time) * job.hosts as u128;
        }
        let wasted: u128 = self.interrupted().map(Attempt::host_seconds).sum();
        let count = jobs.max(1) as f64;
        Figures {
            jobs,
            mean_wait: rounded(waits as f64 / count, 2),
            max_wait,
            mean_turnaround: rounded(turnarounds as f64 / count, 2),
            mean_bounded_slowdown: rounded(slowdowns / count, 4),
            wasted_percent: rounded((100 * wasted) as f64 / (wasted + useful).max(1) as f64, 2),
            interruptions: self.interrupted().count(),
        }
    }
}

/// Rounds by formatting, because scaling by a power of ten would round twice.
fn rounded(value: f64, decimals: usize) -> f64 {
    format!("{value:.decimals$}").parse().unwrap_or(value)
}
