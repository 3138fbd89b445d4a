//! Hands out a sweep's tasks to its hosts, and stores their results.
//!
//! The task tracker is ahead of the store by at most one write. A result is acknowledged only after it is stored, so a new
//! operator that reads the store loses nothing that was acknowledged.

pub mod dispatcher;
pub mod session;
mod state;
pub mod writer;
