//! Durations such as `1h30m`, and instants, both in whole seconds.

use std::{fmt, ops::Add, str::FromStr};

use serde::{Deserialize, Serialize};

/// Each unit, with its length in seconds and its maximum number of digits. The limit on digits keeps every duration under three
/// centuries, so no sum overflows.
const UNITS: [(char, u64, usize); 4] =
    [('d', 86_400, 4), ('h', 3_600, 6), ('m', 60, 7), ('s', 1, 9)];

/// A length of time.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Duration(u64);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a duration such as 90s, 1h30m or 2d")]
pub struct DurationError(String);

impl Duration {
    /// Matches exactly the non-empty texts that parse.
    pub const PATTERN: &str = "^([0-9]{1,4}d)?([0-9]{1,6}h)?([0-9]{1,7}m)?([0-9]{1,9}s)?$";

    pub const fn from_secs(seconds: u64) -> Self {
        Self(seconds)
    }

    pub const fn from_mins(minutes: u64) -> Self {
        Self(minutes * 60)
    }

    pub const fn from_hours(hours: u64) -> Self {
        Self(hours * 3600)
    }

    #[must_use]
    pub const fn saturating_sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }

    pub const fn as_secs(self) -> u64 {
        self.0
    }

    #[expect(clippy::cast_precision_loss, reason = "it is exact for millions of years")]
    pub const fn as_hours(self) -> f64 {
        self.0 as f64 / 3600.0
    }
}

impl FromStr for Duration {
    type Err = DurationError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let malformed = || DurationError(text.to_owned());
        let (mut rest, mut total) = (text, 0);
        for (unit, seconds, most_digits) in UNITS {
            let Some((digits, after)) = rest.split_once(unit) else { continue };
            if digits.len() > most_digits || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
                return Err(malformed());
            }
            total += seconds * digits.parse::<u64>().map_err(|_| malformed())?;
            rest = after;
        }
        if text.is_empty() || !rest.is_empty() {
            return Err(malformed());
        }
        Ok(Self(total))
    }
}

impl fmt::Display for Duration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0 == 0 {
            return f.write_str("0s");
        }
        let mut rest = self.0;
        for (unit, seconds, most_digits) in UNITS {
            let largest = (0..most_digits).fold(0, |nines, _| nines * 10 + 9);
            let count = (rest / seconds).min(largest);
            if count > 0 {
                write!(f, "{count}{unit}")?;
            }
            rest -= count * seconds;
        }
        Ok(())
    }
}

impl Add for Duration {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl From<Duration> for std::time::Duration {
    fn from(duration: Duration) -> Self {
        Self::from_secs(duration.0)
    }
}

/// A moment, counted from the Unix epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Instant(i64);

impl Instant {
    /// Later than every other instant.
    pub const NEVER: Self = Self(i64::MAX);
    /// The time between two consecutive instants.
    pub const TICK: Duration = Duration(1);

    pub const fn from_unix(seconds: i64) -> Self {
        Self(seconds)
    }

    pub const fn as_unix(self) -> i64 {
        self.0
    }

    #[must_use]
    pub const fn previous(self) -> Self {
        Self(self.0.saturating_sub(1))
    }

    #[must_use]
    pub const fn earlier_by(self, duration: Duration) -> Self {
        if self.0 == i64::MAX { self } else { Self(self.0.saturating_sub_unsigned(duration.0)) }
    }

    /// Returns the last multiple of `step` that is not after this instant.
    #[must_use]
    pub fn rounded_down(self, step: Duration) -> Self {
        Self(self.0.saturating_sub(self.0.rem_euclid(step.0.cast_signed())))
    }

    /// Returns the first multiple of `step` after this instant.
    #[must_use]
    pub fn next(self, step: Duration) -> Self {
        self.rounded_down(step) + step
    }

    /// Returns the time from `earlier` to this instant, or zero if `earlier` is later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration(self.0.saturating_sub(earlier.0).try_into().unwrap_or(0))
    }
}

impl Add<Duration> for Instant {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add_unsigned(duration.0))
    }
}

/// A stretch of time that includes its start and excludes its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span {
    pub from: Instant,
    pub until: Instant,
}

impl Span {
    /// Finds the span's last second that passes `test`, by bisection. The test must pass from the start up to that second.
    pub fn last_where(mut self, test: impl Fn(Instant) -> bool) -> Instant {
        while let half @ 1.. = self.until.since(self.from).as_secs() / 2 {
            let middle = self.from + Duration::from_secs(half);
            if test(middle) { self.from = middle } else { self.until = middle }
        }
        self.from
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn durations_read_as_people_write_them() {
        for (text, seconds) in [("90s", 90), ("1h30m", 5_400), ("2d", 172_800), ("0s", 0)] {
            assert_eq!(text.parse(), Ok(Duration::from_secs(seconds)), "{text}");
        }
    }

    #[test]
    fn malformed_durations_are_refused() {
        let texts = ["", "10", "m", "1.5h", "-1s", "+1s", "30m1h", "1h1h", "1 h", "1H", "10000d"];
        for text in texts {
            assert!(text.parse::<Duration>().is_err(), "{text}");
        }
    }

    #[test]
    fn durations_print_in_the_largest_units() {
        assert_eq!(Duration::from_secs(90_061).to_string(), "1d1h1m1s");
        assert_eq!(Duration::from_mins(90).to_string(), "1h30m");
    }

    #[test]
    fn time_does_not_run_backwards_or_past_never() {
        assert_eq!(Instant::from_unix(5).since(Instant::from_unix(9)), Duration::default());
        assert_eq!(Instant::NEVER + Duration::from_secs(1), Instant::NEVER);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn whatever_the_pattern_admits_parses_and_prints_back(
            text in Duration::PATTERN.trim_matches(['^', '$'])
        ) {
            prop_assume!(!text.is_empty());
            let duration: Duration = text.parse().unwrap();
            prop_assert_eq!(duration.to_string().parse(), Ok(duration));
        }
    }
}
