//! How much risk of interruption a request accepts.

use gleaner_units::Percent;

/// The ratio between the odds of one fallback risk and the next.
const RUNG: f64 = 1.1;
/// A reduction in risk that is too small to wait for.
const LEAST_GAIN: f64 = 0.01;
/// Above this risk, all start times count as equally bad.
const HOPELESS: Percent = Percent::from_whole(99);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Tolerance {
    /// The highest risk at which a future start is planned.
    pub aim: Percent,
    /// The highest risk at which the request starts immediately.
    pub limit: Percent,
    /// The highest risk at which a promise is kept. Where possible this has twice the odds of `target`, so only a sharp rise in
    /// risk breaks a promise.
    pub utmost: Percent,
}

impl Tolerance {
    pub const ANY: Self = Self::exactly(Percent::ALL);

    pub fn of(max_risk: Percent) -> Self {
        Self { aim: times(max_risk, 0.5), ..Self::exactly(max_risk) }
    }

    pub const fn exactly(risk: Percent) -> Self {
        Self { aim: risk, limit: risk, utmost: risk }
    }

    /// Returns the risks to try when the target cannot be met, in ascending order.
    pub fn ladder(self) -> Vec<Percent> {
        let first = self.aim.max(Percent::ratio(1, 500));
        let rungs = (0..).map(|rung| times(first, RUNG.powi(rung)));
        let mut ladder: Vec<_> = rungs.take_while(|&risk| risk < HOPELESS).collect();
        ladder.extend([self.limit, Percent::ALL]);
        ladder.sort_unstable();
        ladder
    }

    /// Returns the tolerance of a request whose lowest achievable risk is `least`. It adds a margin, so that the request does not
    /// wait days for a tiny improvement.
    pub fn eased(self, least: Percent) -> Self {
        let aim = times(least, RUNG);
        if least <= self.limit {
            Self { aim: aim.min(self.limit), ..self }
        } else {
            Self::excess(aim.max(Percent::from_fraction(least.as_fraction() + LEAST_GAIN)))
        }
    }

    /// Returns the tolerance of a request that must accept more than its `max_risk`.
    pub fn excess(aim: Percent) -> Self {
        Self { aim, limit: aim, utmost: times(aim, 2.0) }
    }
}

/// Returns the probability whose odds are `factor` times the odds of `risk`.
fn times(risk: Percent, factor: f64) -> Percent {
    let odds = factor * risk.as_fraction();
    Percent::from_fraction(odds / (odds + (1.0 - risk.as_fraction())))
}
