//! What the end-to-end tests and benchmarks use to work the lab, always through
//! the commands that a person would type.

mod campus;
mod job;
mod lab;
mod wait;

pub use campus::Campus;
pub use job::Job;
pub use lab::{Run, checkout, kubectl, lab, on};
pub use wait::{eventually, eventually_some};
