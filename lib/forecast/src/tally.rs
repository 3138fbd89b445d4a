//! A count of reclaims, together with the exposure in which they were observed.

use std::ops::{Add, AddAssign};

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "(f32, f32)", into = "(f32, f32)")]
pub(crate) struct Tally {
    pub taken: f64,
    /// Either free desktop-hours, or the number of reclaims that a model expected in those hours.
    pub exposure: f64,
}

impl Tally {
    /// Returns reclaims divided by exposure. Adding `prior` to both pulls the ratio towards one while data is scarce.
    pub fn factor(self, prior: f64) -> f64 {
        (self.taken + prior) / (self.exposure + prior)
    }

    pub fn decayed(self, kept: f64) -> Self {
        Self { taken: self.taken * kept, exposure: self.exposure * kept }
    }

    /// Converts the exposure from hours to the number of reclaims expected at `rate`.
    pub fn at_rate(self, rate: f64) -> Self {
        Self { exposure: self.exposure * rate, ..self }
    }
}

impl Add for Tally {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { taken: self.taken + other.taken, exposure: self.exposure + other.exposure }
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl From<(f32, f32)> for Tally {
    fn from((taken, exposure): (f32, f32)) -> Self {
        Self { taken: taken.max(0.0).into(), exposure: exposure.max(0.0).into() }
    }
}

impl From<Tally> for (f32, f32) {
    #[expect(clippy::cast_possible_truncation, reason = "seven digits are plenty to store")]
    fn from(tally: Tally) -> Self {
        (tally.taken as f32, tally.exposure as f32)
    }
}
