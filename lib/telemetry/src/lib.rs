//! Logs, metrics and health probes for the operator and the agents.

mod logs;
mod server;

pub use logs::Logs;
pub use server::{Endpoint, serve};

/// The histogram buckets, in seconds, for the time that it takes to give a desktop back to its owner.
pub const GIVE_BACK_BOUNDS: [f64; 7] = [0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0];
