//! A sweep's tasks and their assignment to hosts, with no I/O, clock or Kubernetes.
//!
//! A [`Grid`] computes any task's values from its index. A [`TaskTracker`] keeps one bit per task, and a full record only for
//! tasks that have begun and not ended. So both stay small even for a huge sweep.

mod decimal;
mod grid;
mod note;
mod results;
mod table;
mod tracker;

pub use grid::{Axis, Grid, GridError, MOST_TASKS};
pub use note::{RunRecord, TaskOutcome, fingerprint};
pub use results::Results;
pub use table::{LARGEST_TABLE, TableError};
pub use tracker::{Counts, Rules, TaskTracker, Try, WorkerId};
