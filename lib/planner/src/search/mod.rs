//! Finds one request's options. Nothing here changes the plan.
//!
//! There is one search. `openings` lists the times at which enough hosts are free. `scan` visits those times in order, and
//! `selection` chooses the hosts for each, within the `constraints`. `options` picks the option that the request prefers, and
//! `assignment` names its hosts when it starts.

mod assignment;
mod bisection;
mod constraints;
mod openings;
mod options;
mod placement;
mod pricing;
mod risk;
mod scan;
mod selection;
mod tolerance;
mod work;

pub(crate) use assignment::{Assignment, pick_hosts};
pub(crate) use bisection::Uplinks;
pub(crate) use constraints::{Constraint, Constraints};
pub(crate) use openings::{Openings, has_gap_now};
pub(crate) use options::{Search, WEEK, assess, finish, is_in_time, needs_assessment};
pub(crate) use placement::{Spread, place};
pub(crate) use pricing::Pricing;
pub use pricing::Rate;
pub(crate) use risk::{RiskMeter, excess_risk_now};
pub(crate) use scan::Scan;
pub(crate) use selection::HostChooser;
pub(crate) use tolerance::Tolerance;
pub(crate) use work::PlanEntry;
