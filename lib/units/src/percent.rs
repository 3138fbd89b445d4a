//! Shares such as `20%` and `12.5%`.

use std::{fmt, str::FromStr};

use crate::{Duration, Quantity};

/// A share of a whole, in hundredths of a per cent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Percent(u16);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a percentage from 0% to 100%")]
pub struct PercentError(String);

impl Percent {
    /// Matches exactly the texts that parse.
    pub const PATTERN: &str = "^(100([.]00?)?|[0-9]{1,2}([.][0-9]{1,2})?)%$";
    pub const ALL: Self = Self::from_whole(100);

    pub const fn from_whole(percent: u8) -> Self {
        assert!(percent <= 100);
        Self(percent as u16 * 100)
    }

    /// Returns `part` as a share of `whole`, capped at 100%.
    pub fn ratio(part: u64, whole: u64) -> Self {
        let hundredths = u128::from(part) * u128::from(Self::ALL.0) / u128::from(whole.max(1));
        hundredths.try_into().map_or(Self::ALL, Self).min(Self::ALL)
    }

    /// Converts a fraction, clamped to between 0 and 1, to the nearest hundredth of a per cent.
    #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "it is clamped")]
    pub fn from_fraction(fraction: f64) -> Self {
        Self((fraction.clamp(0.0, 1.0) * f64::from(Self::ALL.0) + 0.5) as u16)
    }

    /// Rounds to the nearest whole per cent.
    #[must_use]
    pub fn rounded(self) -> Self {
        Self((self.0 + 50) / 100 * 100)
    }

    pub fn as_fraction(self) -> f64 {
        f64::from(self.0) / f64::from(Self::ALL.0)
    }

    /// This share of `whole`, rounded down.
    pub fn of(self, whole: Quantity) -> Quantity {
        let share = u128::from(whole.thousandths()) * u128::from(self.0) / u128::from(Self::ALL.0);
        share.try_into().map_or(whole, Quantity::from_thousandths)
    }

    pub fn of_time(self, whole: Duration) -> Duration {
        Duration::from_secs(whole.as_secs().saturating_mul(self.0.into()) / u64::from(Self::ALL.0))
    }
}

impl FromStr for Percent {
    type Err = PercentError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || {
            let number = text.strip_suffix('%')?;
            let (whole, fraction) = number.split_once('.').unwrap_or((number, "0"));
            let has_digits = |part: &str| {
                (1..=2).contains(&part.len()) && part.bytes().all(|byte| byte.is_ascii_digit())
            };
            let is_well_formed = (whole == "100" || has_digits(whole)) && has_digits(fraction);
            let share = Self(format!("{whole}{fraction:0<2}").parse().ok()?);
            (is_well_formed && share <= Self::ALL).then_some(share)
        };
        parse().ok_or_else(|| PercentError(text.to_owned()))
    }
}

impl fmt::Display for Percent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}%", f64::from(self.0) / 100.0)
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn malformed_percentages_are_refused() {
        for text in ["", "%", "20", "0.2", "101%", "100.5%", "-1%", "+1%", "1.%", ".5%", "1.234%"] {
            assert!(text.parse::<Percent>().is_err(), "{text}");
        }
    }

    #[test]
    fn shares_are_taken_and_measured() {
        let eighth: Percent = "12.5%".parse().unwrap();
        assert_eq!(eighth.of(Quantity::from_whole(4)).to_string(), "500m");
        assert_eq!(Percent::ratio(1, 8), eighth);
        assert_eq!(Percent::ratio(u64::MAX, 0), Percent::ALL);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn whatever_the_pattern_admits_parses_and_prints_back(
            text in Percent::PATTERN.trim_matches(['^', '$'])
        ) {
            let share: Percent = text.parse().unwrap();
            prop_assert_eq!(share.to_string().parse(), Ok(share));
        }
    }
}
