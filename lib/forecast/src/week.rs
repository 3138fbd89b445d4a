//! Counts by hour of the week, and the rates that are estimated from them.

use gleaner_units::{Duration, Instant};
use serde::{Deserialize, Serialize};

use crate::tally::Tally;

pub const HOURS_IN_A_WEEK: usize = 7 * 24;
/// The factor by which an hour's counts decay when the next week's counts are added.
const DECAY_FACTOR: f64 = 0.75;

/// Reclaims per hour of one free desktop, for each hour of the week from Monday 00:00.
pub(crate) type Rates = [f64; HOURS_IN_A_WEEK];

/// Returns the hour of the week, counted from Monday 00:00 in a time zone that is `offset` seconds ahead of UTC.
pub(crate) fn hour_of(time: Instant, offset: i64) -> usize {
    // 1970 began on a Thursday.
    let hours = time.as_unix().saturating_add(offset).div_euclid(3600) + 3 * 24;
    usize::try_from(hours.rem_euclid(7 * 24)).unwrap_or(0)
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Vec<Tally>")]
pub(crate) struct Week(Vec<Tally>);

impl Week {
    /// Adds one hour's observations. If nothing was observed, the old counts do not decay.
    pub fn record(&mut self, hour: usize, seen: Tally) {
        if seen != Tally::default() {
            self.0[hour] = self.0[hour].decayed(DECAY_FACTOR) + seen;
        }
    }

    pub fn include(&mut self, other: &Self) {
        for (own, &other) in self.0.iter_mut().zip(&other.0) {
            *own += other;
        }
    }

    /// Estimates the rates from these counts alone. The rates are zero until the first reclaim. They stay low while data is
    /// scarce, because the prior is one desktop-week without a reclaim.
    pub fn rates(&self) -> Rates {
        let total = self.0.iter().fold(Tally::default(), |total, &hour| total + hour);
        self.correct(
            [total.taken / (total.exposure + Duration::from_hours(7 * 24).as_hours());
                HOURS_IN_A_WEEK],
        )
    }

    /// Corrects `rates` with the observed counts: first overall, then by time of day, by day, and by single hour. So an hour with
    /// few counts borrows from similar hours, and no day is assumed to be the weekend.
    pub fn correct(&self, mut rates: Rates) -> Rates {
        let mut correct_by = |group: fn(usize) -> usize, prior| {
            let mut sums = [Tally::default(); HOURS_IN_A_WEEK];
            for (hour, tally) in self.0.iter().enumerate() {
                sums[group(hour)] += tally.at_rate(rates[hour]);
            }
            for (hour, rate) in rates.iter_mut().enumerate() {
                *rate *= sums[group(hour)].factor(prior);
            }
        };
        correct_by(|_| 0, 1.0);
        correct_by(|hour| hour % 24, 0.5);
        // Two or three people on one day say nothing of that day in other weeks.
        correct_by(|hour| hour / 24, 10.0);
        correct_by(|hour| hour, 1.0);
        rates
    }
}

impl Default for Week {
    fn default() -> Self {
        Self(vec![Tally::default(); HOURS_IN_A_WEEK])
    }
}

impl TryFrom<Vec<Tally>> for Week {
    type Error = &'static str;

    fn try_from(hours: Vec<Tally>) -> Result<Self, Self::Error> {
        (hours.len() == HOURS_IN_A_WEEK).then_some(Self(hours)).ok_or("a week has 168 hours")
    }
}
