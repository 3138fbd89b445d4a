//! What the benchmarks have in common.

use std::env;

/// Runs the parts that the arguments name, or all of them.
pub fn run_parts(parts: &[(&str, fn())]) {
    let chosen: Vec<_> = env::args().skip(1).filter(|word| word != "--bench").collect();
    for word in &chosen {
        assert!(parts.iter().any(|(name, _)| name == word), "there is no part {word:?}");
    }
    for (name, part) in parts {
        if chosen.is_empty() || chosen.iter().any(|word| word == name) {
            part();
        }
    }
}

pub fn verdict(is_met: bool) -> &'static str {
    if is_met { "met" } else { "missed" }
}
