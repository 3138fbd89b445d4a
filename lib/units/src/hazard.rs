//! The rate at which people reclaim a free desktop, over all future time.

use std::sync::Arc;

use crate::{Duration, Instant, Span};

/// A reclaim rate for each step of time. The last week repeats for ever. The default rate is always zero.
#[derive(Clone, Debug, PartialEq)]
pub struct Hazard {
    from: Instant,
    /// The expected number of reclaims from `from` to the start of each step, and to the end of the last step.
    totals: Arc<[f64]>,
}

impl Hazard {
    /// The length of a step. Every time zone's offset from UTC is a whole number of steps.
    pub const STEP: Duration = Duration::from_mins(15);
    pub const STEPS_IN_A_WEEK: usize = 7 * 24 * 4;

    /// `steps` holds the expected number of reclaims in each step, and must cover at least a week.
    pub fn new(from: Instant, steps: impl IntoIterator<Item = f64>) -> Self {
        let mut total = 0.0;
        let totals = std::iter::once(0.0).chain(steps).map(|step| {
            total += step;
            total
        });
        let hazard = Self { from, totals: totals.collect() };
        assert!(hazard.totals.len() > Self::STEPS_IN_A_WEEK, "a hazard covers a week");
        hazard
    }

    /// Whether the two hazards share their data. This is much faster than comparing them.
    pub fn is_copy_of(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.totals, &other.totals)
    }

    /// Returns the expected number of reclaims in a span, assuming that the desktop is free again at once after each.
    pub fn over(&self, Span { from, until }: Span) -> f64 {
        self.until(until) - self.until(from)
    }

    /// Returns the expected number of reclaims from the hazard's start until `time`.
    #[expect(
        clippy::cast_precision_loss,
        clippy::cast_possible_truncation,
        reason = "they are small"
    )]
    pub fn until(&self, time: Instant) -> f64 {
        let (seconds, length) = (time.since(self.from).as_secs(), Self::STEP.as_secs());
        let (mut step, steps, mut repeated) =
            ((seconds / length) as usize, self.totals.len() - 1, 0.0);
        if step >= steps {
            let weeks = (step - steps) / Self::STEPS_IN_A_WEEK + 1;
            repeated =
                weeks as f64 * (self.totals[steps] - self.totals[steps - Self::STEPS_IN_A_WEEK]);
            step -= weeks * Self::STEPS_IN_A_WEEK;
        }
        let (before, after) = (self.totals[step], self.totals[step + 1]);
        repeated + before + (after - before) * (seconds % length) as f64 / length as f64
    }

    /// Returns the chance of at least one reclaim, given the expected number. The chance is lower than for independent arrivals,
    /// because people come in groups and the rate is uncertain.
    pub fn chance(expected: f64) -> f64 {
        // A gamma mixture of Poisson processes, of shape 2.
        1.0 - (1.0 + expected / 2.0).powi(-2)
    }
}

impl Default for Hazard {
    fn default() -> Self {
        Self::new(Instant::from_unix(0), [0.0; Self::STEPS_IN_A_WEEK])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reclaims_add_up_within_steps_and_the_last_week_repeats() {
        // One step of a surge, and then a week whose first hour has four reclaims.
        let week = (0..Hazard::STEPS_IN_A_WEEK).map(|step| f64::from(u8::from(step < 4)));
        let hazard = Hazard::new(Instant::from_unix(0), [100.0].into_iter().chain(week));
        let minute = |minute: i64| Instant::from_unix(minute * 60);
        let week = 7 * 24 * 60;
        let cases =
            [(0, 3, 20.0), (12, 30, 21.0), (75, week + 15, 0.0), (week, 3 * week + 45, 10.0)];
        for (from, until, expected) in cases {
            let reclaims = hazard.over(Span { from: minute(from), until: minute(until) });
            assert!((reclaims - expected).abs() < 1e-9, "{from} to {until}: {reclaims}");
        }
    }
}
