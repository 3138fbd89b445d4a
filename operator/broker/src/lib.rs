//! The broker, to which every launcher connects.
//!
//! The broker has no state that a restart would lose. The jobs' statuses list the live attempts, the output is in the store, and
//! launchers report their stage again when they reconnect.

pub mod authority;
mod dispatch;
pub mod files;
mod gang;
pub mod job_files;
mod live_jobs;
pub mod memory;
mod server;
pub mod slots;

pub use dispatch::dispatcher::{Dispatcher, StoreFault, SweepProgress};
pub use gang::{Absent, Gang, GangStatus, LauncherStatus};
pub use live_jobs::{JobKey, LiveJobs};
pub use server::{Broker, address};
