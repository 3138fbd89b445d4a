//! The heat maps of each room's week.

use std::cmp::Reverse;

use gleaner_units::Percent;

use super::words::{between, count, percent, shortened};
use crate::{Outcome, RoomWeek};

const MOST_ROOMS: usize = 12;
const HOURS_IN_A_DAY: usize = 24;
const DAYS: [&str; 7] = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"];

/// Each colour, with the lowest chance that it stands for. The scale is fixed, so that reports can be compared.
const SHADES: [(Percent, &str); 6] = [
    (Percent::from_whole(0), "#eef1f3"),
    (Percent::from_whole(1), "#c6dbef"),
    (Percent::from_whole(5), "#8fbcdf"),
    (Percent::from_whole(10), "#5295c9"),
    (Percent::from_whole(20), "#1f5f9f"),
    (Percent::from_whole(40), "#0b2c57"),
];

pub(super) struct Weeks {
    pub days: [&'static str; 7],
    /// Each colour, with the chances that it stands for.
    pub legend: Vec<(&'static str, String)>,
    /// The busiest first.
    pub maps: Vec<Map>,
    /// How many rooms have no map, if any.
    pub left_out: Option<String>,
}

pub(super) struct Map {
    pub room: String,
    pub peak: String,
    /// Each colour with its SVG path, with hours across and days down. Paths are far smaller than a shape for each hour.
    pub strokes: Vec<(&'static str, String)>,
}

impl Weeks {
    /// None if there were no logins.
    pub fn draw(outcome: &Outcome) -> Option<Self> {
        let total = |week: &RoomWeek| week.chances.iter().map(|hour| hour.as_fraction()).sum();
        let mut weeks: Vec<(f64, _)> =
            outcome.weeks.iter().map(|week| (total(week), week)).collect();
        weeks.sort_by(|one, other| other.0.total_cmp(&one.0));
        let ends = SHADES.iter().skip(1).map(|shade| shade.0).chain([Percent::ALL]);
        let legend = SHADES.iter().zip(ends);
        (!weeks.is_empty()).then(|| Self {
            days: DAYS,
            legend: legend.map(|(&(from, colour), until)| (colour, between(from, until))).collect(),
            maps: weeks.iter().take(MOST_ROOMS).map(|(_, week)| Map::of(week)).collect(),
            left_out: (weeks.len() > MOST_ROOMS).then(|| count((weeks.len() - MOST_ROOMS) as f64)),
        })
    }
}

impl Map {
    fn of(week: &RoomWeek) -> Self {
        let mut paths = SHADES.map(|_| Vec::new());
        for (day, shades) in week.chances.map(shade).chunks(HOURS_IN_A_DAY).enumerate() {
            let mut hour = 0;
            for alike in shades.chunk_by(PartialEq::eq) {
                paths[alike[0]].push(format!("M{hour} {day}h{}", alike.len()));
                hour += alike.len();
            }
        }
        let strokes = SHADES.iter().zip(paths).filter(|(_, path)| !path.is_empty());
        Self {
            room: shortened(week.room.as_deref().unwrap_or("no room"), 30),
            peak: peak(week),
            strokes: strokes.map(|(&(_, colour), path)| (colour, path.concat())).collect(),
        }
    }
}

fn shade(chance: Percent) -> usize {
    SHADES[1..].partition_point(|&(from, _)| from <= chance)
}

fn peak(week: &RoomWeek) -> String {
    match week.chances.iter().enumerate().min_by_key(|&(_, chance)| Reverse(chance)) {
        Some((hour, &chance)) if chance > Percent::default() => {
            let (day, hour) = (DAYS[hour / HOURS_IN_A_DAY], hour % HOURS_IN_A_DAY);
            format!("peak: {} on {day} at {hour:02}:00", percent(chance.as_fraction()))
        }
        _ => "quiet all week".to_owned(),
    }
}
