//! The operator's cached view of the cluster, and its writes to it.

pub mod cache;
pub mod clients;
pub mod events;
pub mod informers;
pub mod job_names;
pub mod metadata;
pub mod parsed;
pub mod pass_timer;
pub mod pod_state;
pub mod trimmed;
pub mod write_guard;
pub mod write_permits;
