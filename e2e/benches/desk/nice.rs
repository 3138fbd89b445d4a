//! How much a job under `Nice` slows the owner's own work.

use gleaner_e2e::{Campus, eventually, lab, only};
use serde_json::json;

use crate::{
    machine::{SPIN, as_owner},
    table::verdict,
};

const ROUNDS: usize = 11;
const DESK: &str = "desk-1";
/// In per cent.
const GOAL: f64 = 3.0;
const WIDTHS: [(&str, &str); 2] = [("One process", "1"), ("A process on every core", "$(nproc)")];

pub fn slowdown() {
    let campus = Campus::enter();
    campus.policy("nice", &json!({"onActivity": "Nice"}));
    let script = format!("for core in $(seq $(nproc)); do {SPIN} & done; echo up; wait");
    let (mut alone, mut beside) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        let job = campus.script("nice", json!({"placement": only(&[DESK])}), &script);
        job.prints("up");
        campus.login(DESK);
        Campus::await_host(DESK, "LoggedIn");
        beside.push(WIDTHS.map(|(_, width)| work(width)));
        job.reaches(&json!({"phase": "Running", "attempts": 1}));

        job.delete();
        eventually("the desktop is empty", || campus.kubectl("get pods").items().is_empty());
        alone.push(WIDTHS.map(|(_, width)| work(width)));
        lab(&format!("logout {DESK}")).ok();
    }

    let title = format!("The owner's task, median of {ROUNDS}, in s");
    println!("\n{title:<40}{:>8}{:>16}{:>9}", "alone", "beside a job", "slower");
    for (index, (name, _)) in WIDTHS.into_iter().enumerate() {
        let [alone, beside] =
            [&alone, &beside].map(|rounds| median(rounds.iter().map(|round| round[index])));
        let slower = (beside / alone - 1.0) * 100.0;
        println!(
            "{name:<40}{alone:>8.3}{beside:>16.3}{slower:>+8.1}%  goal {GOAL}%: {}",
            verdict(slower <= GOAL)
        );
    }
}

/// The seconds that so many processes take to count to a million each.
fn work(width: &str) -> f64 {
    let count = "i=0; while [ $((i += 1)) -lt 1000000 ]; do :; done";
    let script = format!(
        "date +%s.%N; for core in $(seq {width}); do {{ {count}; }} & done; wait; date +%s.%N"
    );
    let stamps = as_owner(DESK, "--pipe", &script).ok();
    let stamps: Vec<f64> = stamps.lines().map(|stamp| stamp.parse().expect("a time")).collect();
    stamps[1] - stamps[0]
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
