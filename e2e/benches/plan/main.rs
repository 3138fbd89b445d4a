//! The planner and the simulator, beside Slurm. They need no lab. docs/figures.md has the method.
//!
//! Arguments choose among the parts: large, wary, priced, network, slurm, growth, unbounded, kth and terms.

mod campus;
mod network;
mod planning;
mod simulating;
mod terms;

use std::time::Duration;

use gleaner_e2e::{median, run_sections};
use rustix::time::{ClockId, clock_gettime};

fn main() {
    // The largest plan comes first, while the process's peak memory is still its own.
    run_sections(&[
        ("large", planning::large),
        ("wary", planning::wary),
        ("priced", planning::priced),
        ("network", network::measured),
        ("slurm", planning::beside_slurm),
        ("growth", simulating::growth),
        ("unbounded", simulating::unbounded_growth),
        ("kth", simulating::kth),
        ("terms", terms::compare),
    ]);
}

/// The CPU time that some work takes, and its result.
fn timed<T>(work: impl FnOnce() -> T) -> (Duration, T) {
    let clock =
        || Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).expect("it is positive");
    let (before, result) = (clock(), work());
    (clock().saturating_sub(before), result)
}
