//! How much risk of interruption a request accepts.

use gleaner_units::Percent;

/// The ratio between the odds of one fallback risk and the next.
const ODDS_STEP: f64 = 1.1;
/// A reduction in risk that is too small to wait for.
const LEAST_GAIN: f64 = 0.01;
/// Above this risk, all start times count as equally bad.
const HIGHEST_FALLBACK: Percent = Percent::from_whole(99);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Tolerance {
    /// The highest risk at which a future start is planned.
    pub target: Percent,
    /// The highest risk at which the request starts immediately.
    pub limit: Percent,
    /// The highest risk at which a promise is kept. Where possible this has twice the odds of `target`, so only a sharp rise in
    /// risk breaks a promise.
    pub promise_limit: Percent,
}

impl Tolerance {
    pub const ANY: Self = Self::exactly(Percent::ALL);

    pub fn of(max_risk: Percent) -> Self {
        Self { target: scale_odds(max_risk, 0.5), ..Self::exactly(max_risk) }
    }

    pub const fn exactly(risk: Percent) -> Self {
        Self { target: risk, limit: risk, promise_limit: risk }
    }

    /// Returns the risks to try when the target cannot be met, in ascending order.
    pub fn fallback_risks(self) -> Vec<Percent> {
        let first = self.target.max(Percent::ratio(1, 500));
        let risks = (0..).map(|step| scale_odds(first, ODDS_STEP.powi(step)));
        let mut fallback_risks: Vec<_> =
            risks.take_while(|&risk| risk < HIGHEST_FALLBACK).collect();
        fallback_risks.extend([self.limit, Percent::ALL]);
        fallback_risks.sort_unstable();
        fallback_risks
    }

    /// Returns the tolerance of a request whose lowest achievable risk is `least`. It adds a margin, so that the request does not
    /// wait days for a tiny improvement.
    pub fn relaxed(self, least: Percent) -> Self {
        let target = scale_odds(least, ODDS_STEP);
        if least <= self.limit {
            Self { target: target.min(self.limit), ..self }
        } else {
            Self::excess(target.max(Percent::from_fraction(least.as_fraction() + LEAST_GAIN)))
        }
    }

    /// Returns the tolerance of a request that must accept more than its `max_risk`.
    pub fn excess(target: Percent) -> Self {
        Self { target, limit: target, promise_limit: scale_odds(target, 2.0) }
    }
}

/// Returns the probability whose odds are `factor` times the odds of `risk`.
fn scale_odds(risk: Percent, factor: f64) -> Percent {
    let odds = factor * risk.as_fraction();
    Percent::from_fraction(odds / (odds + (1.0 - risk.as_fraction())))
}
