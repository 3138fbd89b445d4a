//! What the benchmarks have in common.

use std::env;

use crate::on;

/// Runs the sections that the arguments name, or all of them.
pub fn run_sections(sections: &[(&str, fn())]) {
    let chosen: Vec<_> = env::args().skip(1).filter(|word| word != "--bench").collect();
    for word in &chosen {
        assert!(sections.iter().any(|(name, _)| name == word), "there is no section {word:?}");
    }
    for (name, section) in sections {
        if chosen.is_empty() || chosen.iter().any(|word| word == name) {
            section();
        }
    }
}

pub fn verdict(is_met: bool) -> &'static str {
    if is_met { "met" } else { "missed" }
}

pub fn median<T: PartialOrd + Copy>(mut figures: Vec<T>) -> T {
    figures.sort_by(|a, b| a.partial_cmp(b).expect("they are numbers"));
    figures[figures.len() / 2]
}

/// The peak resident memory in the text of a `/proc/PID/status`, in MiB.
pub fn peak_in(status: &str) -> Option<f64> {
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(line.trim_end_matches("kB").trim().parse::<f64>().ok()? / 1024.0)
}

pub fn peak_on(node: &str, program: &str) -> Option<f64> {
    peak_in(&on(node, &format!("cat /proc/$(pidof -s {program})/status || true")).ok())
}
