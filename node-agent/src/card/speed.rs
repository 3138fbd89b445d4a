//! A short benchmark of how fast the processor multiplies matrices.

use std::{hint::black_box, time::Duration};

use ndarray::{Array2, linalg::general_mat_mul};
use rustix::time::{ClockId, clock_gettime};

/// The size of the matrices. They fit in the CPU's caches, so the benchmark measures the processor and not the memory.
const ORDER: u8 = 96;
/// How long the benchmark runs. This is long enough for the processor to raise its clock speed.
const LENGTH: Duration = Duration::from_millis(100);

/// Returns one core's speed in Gflop/s. The fastest round counts, so a busy moment does not make a desktop look slow.
pub fn of_one_core() -> f64 {
    let shape = [usize::from(ORDER); 2];
    let (factor, mut product) = (Array2::from_elem(shape, 0.5), Array2::zeros(shape));
    let (start, mut best) = (cpu_time(), Duration::MAX);
    loop {
        let before = cpu_time();
        general_mat_mul(1.0, black_box(&factor), &factor, 0.0, black_box(&mut product));
        let after = cpu_time();
        if after > before {
            best = best.min(after.saturating_sub(before));
        }
        if after >= start + LENGTH {
            return 2.0 * f64::from(ORDER).powi(3) / best.as_secs_f64() / 1e9;
        }
    }
}

fn cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}
