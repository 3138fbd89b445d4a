//! A moment's measurement of how fast the processor multiplies matrices.

use std::{hint::black_box, time::Duration};

use ndarray::{Array2, linalg::general_mat_mul};
use rustix::time::{ClockId, clock_gettime};

/// Small enough for the caches, so that it is the processor that is measured.
const ORDER: u8 = 96;
/// Long enough for the processor to have raised its clock.
const LENGTH: Duration = Duration::from_millis(100);

/// In Gflop/s. The best round counts, so a busy moment does not make a desktop slow.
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
