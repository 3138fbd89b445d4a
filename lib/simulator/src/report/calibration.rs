//! The chart of forecast risk against the share of attempts that were interrupted.

use gleaner_units::Percent;

use super::{
    bands::RiskBand,
    pool::{Tick, colour},
    usage::State,
    words::{between, count, percent},
};
use crate::Outcome;

/// The side of the plot, which the template's view box surrounds with margins.
const SIDE: f64 = 320.0;
const TICKS: [u8; 7] = [0, 1, 5, 15, 30, 50, 100];
/// A band with fewer attempts is marked as sparse.
const ENOUGH: usize = 30;
/// The caption describes the band that contains this risk.
const QUOTED: Percent = Percent::from_whole(20);

pub(super) struct Calibration {
    pub caption: String,
    pub colour: &'static str,
    pub enough: usize,
    /// The same for both axes, from the origin.
    pub ticks: Vec<Tick>,
    pub points: Vec<Point>,
}

/// A band, as a dot on the chart and a row in the table.
pub(super) struct Point {
    pub x: String,
    pub y: String,
    pub low: String,
    pub high: String,
    pub is_sparse: bool,
    pub band: String,
    pub attempts: String,
    pub forecast: String,
    pub interrupted: String,
    pub range: String,
}

impl Calibration {
    /// None if nothing was forecast.
    pub fn draw(outcome: &Outcome) -> Option<Self> {
        let bands = outcome.calibration();
        let quoted = bands.iter().find(|band| (band.from..band.until).contains(&QUOTED));
        let quoted = quoted.or_else(|| bands.iter().max_by_key(|band| band.attempts))?;
        let tick = |level| Tick { at: along(f64::from(level) / 100.0), label: format!("{level}%") };
        Some(Self {
            caption: caption(quoted),
            colour: colour(State::Wasted),
            enough: ENOUGH,
            ticks: TICKS.map(tick).into(),
            points: bands.iter().map(Point::of).collect(),
        })
    }
}

impl Point {
    fn of(band: &RiskBand) -> Self {
        let (forecast, (low, high)) = (band.mean_risk.as_fraction(), likely_range(band));
        Self {
            x: along(forecast),
            y: along(share(band)),
            low: along(low),
            high: along(high),
            is_sparse: band.attempts < ENOUGH,
            band: between(band.from, band.until),
            attempts: count(band.attempts as f64),
            forecast: percent(forecast),
            interrupted: percent(share(band)),
            range: format!("{}–{}", percent(low).trim_end_matches('%'), percent(high)),
        }
    }
}

fn caption(band: &RiskBand) -> String {
    let (attempts, risk) = (count(band.attempts as f64), percent(band.mean_risk.as_fraction()));
    let started = format!("started at a risk of about {risk}");
    match (band.attempts, band.interrupted) {
        (ENOUGH.., _) => {
            format!(
                "Of the {attempts} attempts {started}, {} were interrupted.",
                percent(share(band))
            )
        }
        (_, interrupted) => {
            format!(
                "Too few attempts {started} to judge by: {interrupted} of {attempts} interrupted."
            )
        }
    }
}

/// Returns a position on an axis. The scale is the square root, which spreads out the low risks and can still show zero.
fn along(fraction: f64) -> String {
    format!("{:.1}", SIDE * fraction.sqrt())
}

fn share(band: &RiskBand) -> f64 {
    band.interrupted as f64 / band.attempts as f64
}

/// Wilson's 95% interval, which stays wide when none or all of a few attempts were interrupted.
fn likely_range(band: &RiskBand) -> (f64, f64) {
    const Z: f64 = 1.96;
    let (attempts, share) = (band.attempts as f64, share(band));
    let middle = attempts * share + Z * Z / 2.0;
    let reach = Z * (attempts * share * (1.0 - share) + Z * Z / 4.0).sqrt();
    let end = |count: f64| (count / (attempts + Z * Z)).clamp(0.0, 1.0);
    (end(middle - reach), end(middle + reach))
}
