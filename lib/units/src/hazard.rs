//! How often a free desktop is taken, over all the time to come.

use std::sync::Arc;

use crate::{Duration, Instant, Span};

/// A rate for each step of time, of which the last week repeats for ever. The default is none at any time.
#[derive(Clone, Debug, PartialEq)]
pub struct Hazard {
    from: Instant,
    /// The takings that are expected from `from` to the start of each step, and to the end of the last.
    totals: Arc<[f64]>,
}

impl Hazard {
    /// Every time zone is a whole number of these from UTC.
    pub const STEP: Duration = Duration::from_mins(15);
    pub const STEPS_IN_A_WEEK: usize = 7 * 24 * 4;

    /// `steps` are the takings expected in each step, for at least a week.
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

    /// Much quicker than comparing them.
    pub fn is_copy_of(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.totals, &other.totals)
    }

    /// How often a desktop would be taken in a span, if it were free again at once.
    pub fn over(&self, Span { from, until }: Span) -> f64 {
        self.until(until) - self.until(from)
    }

    /// The same from a fixed time in the past.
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

    /// The chance of at least one taking, where so many are expected. It is below that of
    /// independent arrivals, since people come in groups, and no rate is known for certain.
    pub fn chance(takings: f64) -> f64 {
        // A gamma mixture of Poisson processes, of shape 2.
        1.0 - (1.0 + takings / 2.0).powi(-2)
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
    fn takings_add_up_within_steps_and_the_last_week_repeats() {
        // One step of a surge, and then a week whose first hour has four takings.
        let week = (0..Hazard::STEPS_IN_A_WEEK).map(|step| f64::from(u8::from(step < 4)));
        let hazard = Hazard::new(Instant::from_unix(0), [100.0].into_iter().chain(week));
        let minute = |minute: i64| Instant::from_unix(minute * 60);
        let week = 7 * 24 * 60;
        let cases =
            [(0, 3, 20.0), (12, 30, 21.0), (75, week + 15, 0.0), (week, 3 * week + 45, 10.0)];
        for (from, until, expected) in cases {
            let takings = hazard.over(Span { from: minute(from), until: minute(until) });
            assert!((takings - expected).abs() < 1e-9, "{from} to {until}: {takings}");
        }
    }
}
