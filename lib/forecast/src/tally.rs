//! Takings, beside what there was opportunity for.

use std::ops::{Add, AddAssign};

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "(f32, f32)", into = "(f32, f32)")]
pub(crate) struct Tally {
    pub taken: f64,
    /// Hours of free desktops, or the takings that a model expected of them.
    pub exposure: f64,
}

impl Tally {
    /// Takings over exposure, as if `prior` more had been expected, and had come.
    pub fn factor(self, prior: f64) -> f64 {
        (self.taken + prior) / (self.exposure + prior)
    }

    pub fn faded(self, kept: f64) -> Self {
        Self { taken: self.taken * kept, exposure: self.exposure * kept }
    }

    /// The same hours as the takings that a rate expects.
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
