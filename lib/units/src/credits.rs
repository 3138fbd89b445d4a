//! Money, in whole thousandths of a credit, and what desktops cost over time.

use std::{
    fmt,
    iter::Sum,
    ops::{Add, AddAssign},
    str::FromStr,
};

use serde::{Deserialize, Serialize};

use crate::{Instant, Quantity, Span, Steps};

/// An amount of credits. Arithmetic saturates at zero and at [`Self::MAX`].
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Credits(u64);

/// The price of one CPU-hour over time. A tariff without steps is free.
pub type Tariff = Steps<Credits>;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not an amount of credits such as 500 or 41.5, with at most three decimals")]
pub struct CreditsError(String);

impl Credits {
    pub const ZERO: Self = Self(0);
    pub const MAX: Self = Self(u64::MAX);

    pub const fn from_thousandths(thousandths: u64) -> Self {
        Self(thousandths)
    }

    pub const fn thousandths(self) -> u64 {
        self.0
    }

    /// Converts a number, rounded to the nearest thousandth.
    #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "it saturates")]
    pub fn from_number(credits: f64) -> Self {
        Self((credits * 1000.0).round() as u64)
    }

    #[expect(clippy::cast_precision_loss, reason = "it is exact for all that a manifest can say")]
    pub fn as_number(self) -> f64 {
        self.0 as f64 / 1000.0
    }

    #[must_use]
    pub const fn saturating_sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }

    #[must_use]
    pub const fn times(self, count: usize) -> Self {
        Self(self.0.saturating_mul(count as u64))
    }

    #[must_use]
    pub fn scaled(self, factor: f64) -> Self {
        Self::from_number(self.as_number() * factor)
    }
}

impl Tariff {
    /// Returns the cost of `cpus` for one hour, at the price that applies at `time`.
    pub fn hourly(&self, cpus: Quantity, time: Instant) -> Credits {
        Credits(self.at(time).0.saturating_mul(cpus.thousandths()) / 1000)
    }

    /// Returns the cost of `cpus` over `span`. It is rounded down, so the parts of a span never cost more than the whole.
    pub fn cost(&self, cpus: Quantity, span: Span) -> Credits {
        let part = |(part, price): (Span, Credits)| {
            u128::from(part.until.since(part.from).as_secs()) * u128::from(price.0)
        };
        let whole = self.over(span).map(part).fold(0, u128::saturating_add);
        let cost = whole.saturating_mul(cpus.thousandths().into()) / (3600 * 1000);
        Credits(cost.try_into().unwrap_or(u64::MAX))
    }
}

impl Add for Credits {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl AddAssign for Credits {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sum for Credits {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::ZERO, Add::add)
    }
}

impl fmt::Display for Credits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = format!("{}.{:03}", self.0 / 1000, self.0 % 1000);
        f.write_str(text.trim_end_matches('0').trim_end_matches('.'))
    }
}

impl FromStr for Credits {
    type Err = CreditsError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (whole, places) = text.split_once('.').unwrap_or((text, ""));
        let digits = format!("{whole}{places:0<3}");
        let is_plain =
            !whole.is_empty() && places.len() <= 3 && digits.bytes().all(|it| it.is_ascii_digit());
        digits.parse().ok().filter(|_| is_plain).map(Self).ok_or_else(|| CreditsError(text.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_amount_reads_as_it_is_written() {
        for text in ["0", "500", "41.5", "0.001", "18446744073709551.615"] {
            assert_eq!(text.parse::<Credits>().unwrap().to_string(), text);
        }
        for text in ["", "-1", "+1", ".5", "0.0001", "1e3", "99999999999999999"] {
            assert!(text.parse::<Credits>().is_err(), "{text}");
        }
        assert_eq!(Credits::from_number(0.1 + 0.2), Credits(300));
    }

    #[test]
    fn each_hour_costs_its_own_price() {
        let at = Instant::from_unix;
        let tariff: Tariff =
            [(at(0), Credits(4000)), (at(3600), Credits(1000))].into_iter().collect();
        let cost = |from, until| {
            tariff.cost(Quantity::from_thousandths(1500), Span { from: at(from), until: at(until) })
        };
        let costs = [cost(-3600, 0), cost(1800, 7200), cost(3600, 3601), cost(9, 0)];
        assert_eq!(costs, [6000, 4500, 0, 0].map(Credits));
    }
}
