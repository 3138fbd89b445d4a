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
}

struct Day {
    name: String,
    hours: [Option<Cell>; 24],
}

/// In percent of the CPUs.
struct Cell {
    free: u64,
    working: u64,
}

impl Week {
    /// Of one room, or of all.
    pub fn of(scene: &Scene<'_>, room: Option<&str>) -> Self {
        let (counted, now) = (scene.census.hours(room), hour_of(scene.now));
        let mut days: Vec<Day> = Vec::new();
        for hour in now + 1 - HOURS..=now {
            let local = scene.local(Instant::from_unix(hour * 3600));
            let name = local.strftime("%a %-d").to_string();
            if days.last().is_none_or(|day| day.name != name) {
                days.push(Day { name, hours: Default::default() });
            }
            let cell = |&Hour { watched, free, working, .. }: &Hour| {
                (watched > 0).then(|| Cell {
                    free: percent(free, watched),
                    working: percent(working, watched),
                })
            };
            if let Some(day) = days.last_mut() {
                day.hours[usize::from(local.hour().unsigned_abs())] =
                    counted.get(&hour).and_then(cell);
            }
        }
        Self { days }
    }
}
