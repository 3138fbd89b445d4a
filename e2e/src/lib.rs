//! What the end-to-end tests and benchmarks use to work the lab, always through
//! the commands that a person would type.

mod bench;
mod browser;
mod campus;
mod job;
mod kernel;
mod lab;
mod laptop;
mod terminal;
mod wait;
pub mod wiring;

pub use bench::{median, peak_in, peak_on, run_parts, verdict};
pub use browser::{Browser, Server};
pub use campus::{Campus, DESKS, merged};
pub use job::{Job, count_to, only};
pub use kernel::{VM, is_frozen, job_setting, monitor, pods_setting};
pub use lab::{Run, checkout, condor, hyperqueue, kubectl, lab, on, package, slurm, tool};
pub use laptop::Laptop;
pub use terminal::Terminal;
pub use wait::{eventually, eventually_some};
