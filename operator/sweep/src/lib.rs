//! A sweep's tasks, and who runs which, with no I/O, clock or Kubernetes.
//!
//! A [`Grid`] gives any task's values from its index. A [`TaskTracker`] knows each task that has not begun or has ended by
//! one bit, and hands out as many copies of the others as they want. So neither grows with the size of a sweep.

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
