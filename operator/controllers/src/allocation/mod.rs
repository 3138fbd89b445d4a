//! Runs the allocator. One task owns the plan, writes the grants, and publishes a snapshot for every other reader.
//!
//! This module is the only writer of a VirtualCluster's status.

mod cycle;
pub mod cycle_timer;
mod estimator;
pub mod feedback;
mod handle;
pub mod host_index;
mod status_writer;

pub use cycle::AllocationController;
pub use handle::AllocatorHandle;
