//! The chart of the pool over time.

use gleaner_units::Duration;

use super::{
    usage::{DAY, State, Usage},
    words::{count, hours, length, moment},
};

/// The plot's size, which the template's view box surrounds with margins.
const WIDTH: f64 = 880.0;
const HEIGHT: f64 = 260.0;
const MOST_TICKS: u64 = 8;

/// From the bottom up.
const LAYERS: [(State, &str); 5] = [
    (State::Useful, "Useful work"),
    (State::Wasted, "Wasted work"),
    (State::Idle, "Idle"),
    (State::Closed, "Closed"),
    (State::InUse, "In use by people"),
];

pub(super) struct Pool {
    pub step: String,
    pub layers: Vec<Layer>,
    pub times: Vec<Tick>,
    pub levels: Vec<Tick>,
}

pub(super) struct Layer {
    pub colour: &'static str,
    pub label: &'static str,
    pub total: String,
    /// The SVG path, filled down to the axis. The lower layers are painted over it.
    pub path: String,
}

pub(super) struct Tick {
    pub at: String,
    pub label: String,
}

impl Pool {
    pub fn draw(usage: &Usage, desktops: usize) -> Self {
        let mut tops = vec![0.0; usage.shares(State::Idle).count()];
        let layers = LAYERS.map(|(state, label)| {
            let mut path = vec![format!("M0 {HEIGHT}")];
            for ((top, share), column) in tops.iter_mut().zip(usage.shares(state)).zip(1..) {
                *top += share;
                let right = across(usage, column * usage.step);
                path.push(format!("V{:.1}H{right:.1}", HEIGHT * (1.0 - *top).max(0.0)));
            }
            path.push(format!("V{HEIGHT}Z"));
            let total = format!("{} ({:.1}%)", hours(usage.total(state)), usage.percent(state));
            Layer { colour: colour(state), label, total, path: path.concat() }
        });
        let step = length(usage.step as f64);
        Self { step, layers: layers.into(), times: times(usage), levels: levels(desktops) }
    }
}

/// Returns a state's colour. Colours are not in the style sheet, because some PDF converters do not apply that to an SVG.
pub(super) fn colour(state: State) -> &'static str {
    match state {
        State::Useful => "#009e73",
        State::Wasted => "#d55e00",
        State::InUse => "#1f5f9f",
        State::Idle => "#eef1f3",
        State::Closed => "#a3adb5",
    }
}

fn across(usage: &Usage, seconds: u64) -> f64 {
    WIDTH * (seconds as f64 / usage.seconds() as f64).min(1.0)
}

fn times(usage: &Usage) -> Vec<Tick> {
    let least = usage.seconds().div_ceil(MOST_TICKS);
    let steps = [60, 300, 900, 3_600, 10_800, 21_600, DAY / 2, DAY, 2 * DAY];
    let step = steps.into_iter().find(|&step| step >= least);
    let step = step.unwrap_or(least.next_multiple_of(7 * DAY));
    let format = match step / DAY {
        0 => "%a %H:%M",
        1..=14 => "%a %-d %b",
        _ => "%-d %b %Y",
    };
    // The first tick falls on a round time of day.
    let first = (-usage.window.from.as_unix()).rem_euclid(step.min(DAY).cast_signed());
    let offsets = (0..=MOST_TICKS).map(|tick| first.cast_unsigned() + tick * step);
    let tick = |offset| Tick {
        at: format!("{:.1}", across(usage, offset)),
        label: moment(usage.window.from + Duration::from_secs(offset), format),
    };
    offsets.take_while(|&offset| offset <= usage.seconds()).map(tick).collect()
}

fn levels(desktops: usize) -> Vec<Tick> {
    let steps = (0..9).flat_map(|power| [1, 2, 5].map(|digit| digit * 10_usize.pow(power)));
    let step = steps.into_iter().find(|step| desktops / step <= 6).unwrap_or(desktops);
    let tick = |level| Tick {
        at: format!("{:.1}", HEIGHT * (1.0 - level as f64 / desktops.max(1) as f64)),
        label: count(level as f64),
    };
    (0..=desktops).step_by(step).map(tick).collect()
}
