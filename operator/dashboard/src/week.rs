//! The last seven days as a heat map.

use askama::Template;
use gleaner_units::Instant;

use crate::{
    Scene,
    census::{HOURS, Hour, hour_of},
    words::percent,
};

#[derive(Template)]
#[template(path = "week.html")]
pub struct Week {
    days: Vec<Day>,
    is_watched: bool,
}

struct Day {
    name: String,
    hours: [Option<Cell>; 24],
    sum: Hour,
}

impl Day {
    fn whole(&self) -> Option<Cell> {
        Cell::of(self.sum)
    }
}

/// In percent of the CPUs.
struct Cell {
    free: u64,
    working: u64,
}

impl Cell {
    fn of(Hour { watched, free, working, .. }: Hour) -> Option<Self> {
        (watched > 0)
            .then(|| Self { free: percent(free, watched), working: percent(working, watched) })
    }
}

impl Week {
    /// Builds the heat map of one room, or of all rooms for None.
    pub fn of(scene: &Scene<'_>, room: Option<&str>) -> Self {
        let (counted, now) = (scene.census.hours(room), hour_of(scene.now));
        let mut days: Vec<Day> = Vec::new();
        for hour in now + 1 - HOURS..=now {
            let local = scene.local(Instant::from_unix(hour * 3600));
            let name = local.strftime("%a %-d").to_string();
            if days.last().is_none_or(|day| day.name != name) {
                days.push(Day { name, hours: Default::default(), sum: Hour::default() });
            }
            if let (Some(day), Some(&tally)) = (days.last_mut(), counted.get(&hour)) {
                day.hours[usize::from(local.hour().unsigned_abs())] = Cell::of(tally);
                day.sum = day.sum + tally;
            }
        }
        Self { is_watched: days.iter().any(|day| day.sum.watched > 0), days }
    }
}
