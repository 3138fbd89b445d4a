//! Groups attempts by forecast risk, to compare the forecast with what happened.

use gleaner_units::Percent;

use crate::Outcome;

/// In per cent. The bands are narrow at the low end, where most attempts are.
const EDGES: [u8; 9] = [0, 1, 2, 5, 10, 15, 25, 50, 100];

/// The attempts that started at a similar risk. With a good forecast, `interrupted / attempts` is close to `mean_risk`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RiskBand {
    /// The lowest risk that belongs here.
    pub from: Percent,
    /// Where the next band begins. The last band includes its 100%.
    pub until: Percent,
    /// At least one.
    pub attempts: usize,
    pub mean_risk: Percent,
    pub interrupted: usize,
}

impl Outcome {
    /// Returns the bands that have attempts, from the lowest risk up. Without logins there is no forecast, and so no band.
    pub fn calibration(&self) -> Vec<RiskBand> {
        if self.weeks.is_empty() {
            return Vec::new();
        }
        let edges = EDGES.map(Percent::from_whole);
        edges.windows(2).filter_map(|edges| self.band(edges[0], edges[1])).collect()
    }

    fn band(&self, from: Percent, until: Percent) -> Option<RiskBand> {
        let belongs = |risk| from <= risk && (risk < until || until == Percent::ALL);
        let (mut attempts, mut interrupted, mut risks) = (0, 0, 0.0);
        for attempt in self.attempts.iter().filter(|attempt| belongs(attempt.risk)) {
            attempts += 1;
            interrupted += usize::from(!attempt.is_finished);
            risks += attempt.risk.as_fraction();
        }
        (attempts > 0).then(|| {
            let mean_risk = Percent::from_fraction(risks / attempts as f64);
            RiskBand { from, until, attempts, mean_risk, interrupted }
        })
    }
}
