//! The latency and bandwidth of a network link.

use std::{fmt, str::FromStr};

use crate::Quantity;

/// The time of a round trip, in microseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Latency(u64);

/// A bandwidth in bits per second.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Bandwidth(u64);

/// A link's measurements, or requirements for them. `None` means unknown, or not required.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Link {
    pub latency: Option<Latency>,
    pub bandwidth: Option<Bandwidth>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum LinkError {
    #[error("{0:?} is not a time such as 500us or 2ms")]
    Latency(String),
    #[error("{0:?} is not a bandwidth in bits per second, such as 900M or 2G")]
    Bandwidth(String),
}

impl Latency {
    /// Matches only texts that parse.
    pub const PATTERN: &str = "^[0-9]{1,7}([.][0-9]{1,3})?(us|µs|ms|s)$";

    pub const fn from_micros(microseconds: u64) -> Self {
        Self(microseconds)
    }

    pub const fn as_micros(self) -> u64 {
        self.0
    }

    #[must_use]
    pub fn rounded(self) -> Self {
        Self(two_digits(self.0))
    }
}

impl Bandwidth {
    /// Matches only texts that parse.
    pub const PATTERN: &str = "^([0-9]{1,15}|[0-9]{1,6}([.][0-9]{1,3})?([kMG]|[KMG]i))$";

    pub const fn from_bits(bits: u64) -> Self {
        Self(bits)
    }

    pub const fn from_megabits(megabits: u64) -> Self {
        Self(megabits.saturating_mul(1_000_000))
    }

    pub const fn as_bits(self) -> u64 {
        self.0
    }

    #[must_use]
    pub const fn percent(self, percent: u64) -> Self {
        Self(self.0.saturating_mul(percent) / 100)
    }

    #[must_use]
    pub fn rounded(self) -> Self {
        Self(two_digits(self.0))
    }
}

impl Link {
    /// Whether this link is known to meet every requirement in `wanted`.
    pub fn meets(self, wanted: Self) -> bool {
        wanted.latency.is_none_or(|most| self.latency.is_some_and(|own| own <= most))
            && self.bandwidth >= wanted.bandwidth
    }

    /// Whether `wanted` has a requirement for which this link has no measurement.
    pub fn is_unknown_to(self, wanted: Self) -> bool {
        (wanted.latency.is_some() && self.latency.is_none())
            || (wanted.bandwidth.is_some() && self.bandwidth.is_none())
    }
}

fn two_digits(number: u64) -> u64 {
    let step = 10_u64.pow(number.max(1).ilog10().saturating_sub(1));
    number.saturating_add(step / 2) / step * step
}

/// Parses a plain decimal number, scaled by a Kubernetes quantity suffix.
fn amount(number: &str, suffix: &str) -> Option<u64> {
    let is_plain = number.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    Some(format!("{number}{suffix}").parse::<Quantity>().ok().filter(|_| is_plain)?.whole())
}

/// Writes the number in the largest unit that needs at most three decimals. Each unit is 1000 times the one before.
fn write(f: &mut fmt::Formatter<'_>, mut number: u64, units: &[&str]) -> fmt::Result {
    let (mut unit, mut thousandths) = (0, 0);
    while number >= 1000
        && thousandths == 0
        && unit + 1 < units.len()
        && (number < 1_000_000 || number.is_multiple_of(1000))
    {
        (number, thousandths, unit) = (number / 1000, number % 1000, unit + 1);
    }
    let decimals = format!(".{thousandths:03}");
    write!(f, "{number}{}{}", decimals.trim_end_matches(['0', '.']), units[unit])
}

impl FromStr for Latency {
    type Err = LinkError;

    fn from_str(text: &str) -> Result<Self, LinkError> {
        let units = [("us", ""), ("µs", ""), ("ms", "k"), ("s", "M")];
        let read = units.iter().find_map(|(unit, scale)| amount(text.strip_suffix(unit)?, scale));
        read.map(Self).ok_or_else(|| LinkError::Latency(text.to_owned()))
    }
}

impl FromStr for Bandwidth {
    type Err = LinkError;

    fn from_str(text: &str) -> Result<Self, LinkError> {
        let units = ["", "k", "M", "G", "Ki", "Mi", "Gi"];
        let read = units.iter().find_map(|unit| amount(text.strip_suffix(unit)?, unit));
        read.map(Self).ok_or_else(|| LinkError::Bandwidth(text.to_owned()))
    }
}

impl fmt::Display for Latency {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write(f, self.0, &["us", "ms", "s"])
    }
}

impl fmt::Display for Bandwidth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write(f, self.0, &["", "k", "M", "G"])
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn they_are_written_as_people_write_them() {
        let latencies = ["500µs", "0.5ms", "2500us", "1s"];
        assert_eq!(
            latencies.map(|it| it.parse::<Latency>().unwrap().to_string()),
            ["500us", "500us", "2.5ms", "1s"]
        );
        let bandwidths = ["900M", "2500M", "1000000000", "0.01G"];
        assert_eq!(
            bandwidths.map(|it| it.parse::<Bandwidth>().unwrap().to_string()),
            ["900M", "2.5G", "1G", "10M"]
        );
        assert_eq!(Bandwidth(94_561_234).rounded().to_string(), "95M");
    }

    #[test]
    fn a_missing_or_mistaken_unit_is_refused() {
        for text in ["", "500", "ms", "-1ms", "1e3us", "5m"] {
            assert!(text.parse::<Latency>().is_err(), "{text}");
        }
        for text in ["", "900m", "1Gbit", "G", "1e9", "1.2.3M"] {
            assert!(text.parse::<Bandwidth>().is_err(), "{text}");
        }
    }

    #[test]
    fn what_is_not_known_meets_no_wish_for_it() {
        let link = |micros: Option<u64>, bits: Option<u64>| Link {
            latency: micros.map(Latency),
            bandwidth: bits.map(Bandwidth),
        };
        let wishes =
            [link(None, None), link(Some(5), None), link(Some(4), None), link(None, Some(1))];
        assert_eq!(wishes.map(|wish| link(Some(5), None).meets(wish)), [true, true, false, false]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn what_is_written_reads_back(digits in 0_u64..100_000, zeros in 0_u32..8) {
            let number = digits * 10_u64.pow(zeros);
            prop_assert_eq!(Latency(number).to_string().parse(), Ok(Latency(number)));
            prop_assert_eq!(Bandwidth(number).to_string().parse(), Ok(Bandwidth(number)));
        }
    }
}
