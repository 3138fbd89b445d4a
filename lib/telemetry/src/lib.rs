//! What the operator and the agents show of themselves: logs, metrics and probes.

mod logs;
mod server;

pub use logs::Logs;
pub use server::{Question, serve};

/// The bounds, in seconds, by which give-backs are counted.
pub const GIVE_BACK_BOUNDS: [f64; 7] = [0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0];
