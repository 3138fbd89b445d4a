//! The bar charts: waits, waste, and the yield of each room.

use std::collections::BTreeMap;

use gleaner_units::Duration;

use super::{
    pool::colour,
    usage::State,
    words::{count, hours, shortened},
};
use crate::Outcome;

/// The longest bar, which leaves room for its value in the template's view box.
const WIDTH: f64 = 560.0;
const MOST_ROOMS: usize = 12;

/// The duration buckets: each label, and its exclusive upper bound in seconds.
const RANGES: [(&str, u64); 7] = [
    ("under 1 min", 60),
    ("1 to 15 min", 900),
    ("15 min to 1 h", 3_600),
    ("1 to 4 h", 14_400),
    ("4 to 12 h", 43_200),
    ("12 h to 2 d", 172_800),
    ("2 d or more", u64::MAX),
];

pub(super) struct Bars {
    pub title: &'static str,
    pub caption: &'static str,
    pub colour: &'static str,
    pub rows: Vec<Bar>,
}

pub(super) struct Bar {
    pub label: String,
    pub width: String,
    pub value: String,
}

impl Bars {
    pub fn waits(outcome: &Outcome) -> Self {
        let mut jobs = [0.0; RANGES.len()];
        for (_, wait) in outcome.waits() {
            jobs[range(wait)] += 1.0;
        }
        let all = jobs.iter().sum::<f64>().max(1.0);
        let rows = RANGES.iter().zip(jobs).map(|(&(label, _), jobs)| {
            (label, jobs, format!("{} ({:.1}%)", count(jobs), 100.0 * jobs / all))
        });
        Self {
            title: "Waits",
            caption: "Jobs, by the time from submission to the start of the attempt that finished.",
            colour: colour(State::InUse),
            rows: scaled(rows),
        }
    }

    pub fn waste(outcome: &Outcome) -> Self {
        let mut work = [(0.0, 0.0); RANGES.len()];
        for attempt in &outcome.attempts {
            let (wasted, all) = &mut work[range(outcome.workload.jobs[attempt.job].run_time)];
            *all += attempt.host_seconds() as f64;
            if !attempt.is_finished {
                *wasted += attempt.host_seconds() as f64;
            }
        }
        let rows = RANGES.iter().zip(work).filter(|(_, (_, all))| *all > 0.0);
        let rows = rows.map(|(&(label, _), (wasted, all))| {
            (
                label,
                wasted,
                format!("{} ({:.1}% of their work)", hours(wasted), 100.0 * wasted / all),
            )
        });
        Self {
            title: "Waste",
            caption: "Host-hours lost to interruptions, by the run time of the jobs that lost them.",
            colour: colour(State::Wasted),
            rows: scaled(rows),
        }
    }

    /// Returns `None` if there are fewer than two rooms.
    pub fn rooms(outcome: &Outcome) -> Option<Self> {
        let mut yields = vec![0.0; outcome.desktops.len()];
        for attempt in outcome.attempts.iter().filter(|attempt| attempt.is_finished) {
            for &host in &attempt.hosts {
                yields[host] += attempt.length().as_secs() as f64;
            }
        }
        let mut rooms = BTreeMap::new();
        for (desktop, seconds) in outcome.desktops.iter().zip(yields) {
            *rooms.entry(desktop.room.as_deref().unwrap_or("no room")).or_insert(0.0) += seconds;
        }
        let mut rooms: Vec<(&str, f64)> = rooms.into_iter().collect();
        rooms.sort_by(|one, other| other.1.total_cmp(&one.1));
        if rooms.len() > MOST_ROOMS {
            let others = rooms.drain(MOST_ROOMS - 1..).map(|(_, seconds)| seconds).sum();
            rooms.push(("all other rooms", others));
        }
        (rooms.len() > 1).then(|| Self {
            title: "Rooms",
            caption: "Host-hours of useful work, by room.",
            colour: colour(State::Useful),
            rows: scaled(rooms.iter().map(|&(room, seconds)| (room, seconds, hours(seconds)))),
        })
    }
}

fn range(length: Duration) -> usize {
    RANGES.partition_point(|&(_, end)| end <= length.as_secs()).min(RANGES.len() - 1)
}

/// Builds bars, scaled to the largest amount, from rows of a label, an amount, and the formatted amount.
fn scaled<'a>(rows: impl Iterator<Item = (&'a str, f64, String)>) -> Vec<Bar> {
    let rows: Vec<_> = rows.collect();
    let most = rows.iter().map(|row| row.1).fold(1.0, f64::max);
    let bar = |(label, amount, value)| Bar {
        label: shortened(label, 18),
        width: format!("{:.1}", WIDTH * amount / most),
        value,
    };
    rows.into_iter().map(bar).collect()
}
