//! Exact decimal numbers, which have no floating-point rounding.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

/// The maximum number of digits on each side of the point. An `i128` has room for both sides.
const MOST_DIGITS: usize = 18;

/// The number `units` / 10^`places`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Decimal {
    pub units: i128,
    pub places: u32,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "{0:?} is not a number such as 10, -0.25 or 1e-3, of at most {MOST_DIGITS} digits on each side of the point"
)]
pub struct DecimalError(String);

impl Decimal {
    /// Returns the same number with `places` decimal places, which must be at least `self.places`.
    pub fn with_places(self, places: u32) -> Self {
        Self { units: self.units * 10_i128.pow(places - self.places), places }
    }

    fn parse(text: &str) -> Option<Self> {
        let (number, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let unsigned = number.strip_prefix(['-', '+']).unwrap_or(number);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let digits = [whole, fraction].concat();
        let units: i128 =
            digits.parse().ok().filter(|_| digits.bytes().all(|byte| byte.is_ascii_digit()))?;
        let places = i64::try_from(fraction.len()).ok()? - i64::from(exponent.parse::<i8>().ok()?);
        let units = units.checked_mul(10_i128.checked_pow(u32::try_from(-places).unwrap_or(0))?)?;
        let places =
            u32::try_from(places.max(0)).ok().filter(|&places| places as usize <= MOST_DIGITS)?;
        let whole_digits =
            (units / 10_i128.pow(places)).checked_ilog10().map_or(0, |log| log as usize + 1);
        (whole_digits <= MOST_DIGITS)
            .then_some(Self { units: if number.starts_with('-') { -units } else { units }, places })
    }
}

impl FromStr for Decimal {
    type Err = DecimalError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::parse(text.trim()).ok_or_else(|| DecimalError(text.chars().take(60).collect()))
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (size, one, places) =
            (self.units.unsigned_abs(), 10_u128.pow(self.places), self.places as usize);
        write!(f, "{}{}", if self.units < 0 { "-" } else { "" }, size / one)?;
        if places > 0 {
            write!(f, ".{:0places$}", size % one)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_keeps_its_places_and_loses_its_exponent() {
        let cases = [
            ("7.50", "7.50"),
            ("-.05", "-0.05"),
            ("+3.", "3"),
            ("1e-3", "0.001"),
            ("1.5E3", "1500"),
            ("-0", "0"),
        ];
        for (text, expected) in cases {
            assert_eq!(text.parse::<Decimal>().unwrap().to_string(), expected);
        }
        for text in ["", ".", "1,5", "--1", "1e", "1e19", "1e-19", "1e999", "NaN", "0x10", "1.-5"] {
            assert!(text.parse::<Decimal>().is_err(), "{text}");
        }
    }
}
