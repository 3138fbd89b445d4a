//! What the end-to-end tests and benchmarks use to work the lab, always through
//! the commands that a person would type.

mod bench;
mod campus;
mod job;
mod kernel;
mod lab;
mod laptop;
mod wait;

pub use bench::{run_parts, verdict};
pub use campus::Campus;
pub use job::{Job, only};
pub use kernel::{VM, is_frozen, job_setting, monitor, pods_setting};
pub use lab::{Run, checkout, condor, kubectl, lab, on, slurm};
pub use laptop::Laptop;
pub use wait::{eventually, eventually_some};
