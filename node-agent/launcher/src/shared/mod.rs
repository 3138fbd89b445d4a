//! Shares the job's home, working directory and scratch directory among the hosts of its gang.
//!
//! A child process, the *file service*, runs the file system. It never uses the mounts itself, so it can always be killed, and its
//! death ends every call that waits on them. The launcher neither stops nor kills it with the job's code.

mod connections;
mod control;
mod service;

pub use control::{FileService, SERVICE};
pub use service::run as run_service;
