//! What a campus would yield, found by replaying a workload against its logins.
//!
//! A [`Workload`] and [`Logins`] are read from files. [`replay`] runs them through the operator's own planner, and returns an
//! [`Outcome`]. The outcome provides [`Figures`], the attempts as CSV, and an HTML report.

mod attempts;
mod campus;
mod figures;
mod logins;
mod observer;
mod outcome;
mod replay;
mod report;
mod workload;

pub use campus::Campus;
pub use figures::Figures;
pub use logins::{DateOrder, Desktop, LOGINS_LIMIT, Logins, LoginsError};
pub use outcome::{Attempt, Outcome, RoomWeek};
pub use replay::{Backfill, Settings, replay};
pub use report::RiskBand;
pub use workload::{Job, Workload, WorkloadError};
