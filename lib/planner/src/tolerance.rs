//! How much risk a request takes.

use gleaner_units::Percent;

/// From one tolerance that is tried to the next, in odds.
const RUNG: f64 = 1.1;
/// A fall in risk that is not worth any wait.
const LEAST_GAIN: f64 = 0.01;
/// Of a chance that is higher still, one time is as bad as another.
const HOPELESS: Percent = Percent::from_whole(99);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Tolerance {
    /// The most at which it is planned.
    pub aim: Percent,
    /// The most at which it starts in a gap.
    pub limit: Percent,
    /// The most at which its promise is kept. That is twice the odds
    /// of the aim wherever it can be, so only a sharp rise breaks one.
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

    /// The risks to try where the aim cannot be met, in order.
    pub fn ladder(self) -> Vec<Percent> {
        let first = self.aim.max(Percent::ratio(1, 500));
        let rungs = (0..).map(|rung| times(first, RUNG.powi(rung)));
        let mut ladder: Vec<_> = rungs.take_while(|&risk| risk < HOPELESS).collect();
        ladder.extend([self.limit, Percent::ALL]);
        ladder.sort_unstable();
        ladder
    }

    /// For a request that can do no better than `least`. It does not wait days for a hair less.
    pub fn eased(self, least: Percent) -> Self {
        let aim = times(least, RUNG);
        if least <= self.limit {
            Self { aim: aim.min(self.limit), ..self }
        } else {
            Self::excess(aim.max(Percent::from_fraction(least.as_fraction() + LEAST_GAIN)))
        }
    }

    /// For a request that has to bear more than it wants.
    pub fn excess(aim: Percent) -> Self {
        Self { aim, limit: aim, utmost: times(aim, 2.0) }
    }
}

/// The chance whose odds are so many times this one's.
fn times(risk: Percent, factor: f64) -> Percent {
    let odds = factor * risk.as_fraction();
    Percent::from_fraction(odds / (odds + (1.0 - risk.as_fraction())))
}
