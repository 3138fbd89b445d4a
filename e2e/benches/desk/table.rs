//! Prints the times of a series of tries as a table.

use std::time::Duration;

use gleaner_e2e::verdict;

pub fn heading(title: &str) {
    println!("\n{title:<52}{:>7}{:>9}{:>9}{:>9}{:>9}", "tries", "min", "median", "99th", "max");
}

/// Prints the times in milliseconds. `goal` applies to the 99th percentile, which is taken by nearest rank.
pub fn row(name: &str, mut times: Vec<Duration>, goal: Option<Duration>) {
    times.sort();
    let rank = |percent: usize| times[(times.len() * percent).div_ceil(100).max(1) - 1];
    let [min, median, high, max] =
        [0, 50, 99, 100].map(|percent| rank(percent).as_secs_f64() * 1000.0);
    let verdict = goal
        .map(|goal| format!("  goal {goal:?}: {}", verdict(rank(99) <= goal)))
        .unwrap_or_default();
    println!("{name:<52}{:>7}{min:>9.1}{median:>9.1}{high:>9.1}{max:>9.1}{verdict}", times.len());
}

pub fn condition(is_busy: bool) -> &'static str {
    if is_busy { "owner on every core" } else { "quiet desktop" }
}

/// The delay for a round. Steps of the golden ratio spread the delays evenly over `milliseconds`, for any number of rounds.
pub fn spread(round: usize, milliseconds: u64) -> Duration {
    Duration::from_micros(round as u64 * 618 % 1000 * milliseconds)
}
