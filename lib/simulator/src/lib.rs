//! What a campus would yield, found by replaying a workload against its logins.
//!
//! A [`Workload`] and [`Logins`] are read from files as people keep them. [`replay`]
//! puts them to the operator's own planner, and ends in an [`Outcome`], which gives [`Figures`], its attempts as CSV, and a
//! report in HTML.

mod attempts;
mod campus;
mod figures;
mod logins;
mod outcome;
mod replay;
mod report;
mod watch;
mod workload;

pub use campus::Campus;
pub use figures::Figures;
pub use logins::{DateOrder, Desktop, LOGINS_LIMIT, Logins, LoginsError};
pub use outcome::{Attempt, Outcome, RoomWeek};
pub use replay::{Backfill, Settings, replay};
pub use report::RiskBand;
pub use workload::{Job, Workload, WorkloadError};
