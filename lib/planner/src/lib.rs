//! Makes every scheduling decision, with no I/O, clock or Kubernetes.
//!
//! Each host makes an [`Offer`]. Interchangeable hosts form a class, and a timeline counts the free hosts of each class. An
//! option is a start time and a number of hosts per class that would satisfy a [`Request`]. A search finds the earliest option,
//! and the [`Planner`] books it as a promise. Limits, prices, deadlines and uplinks narrow the options, and [`Access`] also
//! orders the queue. Specific hosts are chosen only when a booking starts.
//!
//! The caller reports each change, and the planner updates its plan incrementally. The same calls in the same order always
//! produce the same plan.

mod access;
mod bisection;
mod capacity;
mod classes;
mod explain;
mod exposure;
mod free_hosts;
mod frontier;
mod host_names;
mod model;
mod network;
mod occupancy;
mod options;
mod placement;
mod planner;
mod price_ceiling;
mod priced_options;
mod queue;
mod refusal;
mod risk;
mod scope;
mod search;
mod selection;
mod speed;
mod terms;
mod timeline;
mod tolerance;
mod work;

pub use access::{Access, Limits, RecentUse};
pub use explain::HostFit;
pub use gleaner_units::Span;
pub use model::{
    Absence, Backfill, Cause, Department, Grant, HORIZON, HostId, HostSet, Kind, Lender, Level,
    Namespace, Offer, Request, Rules, Ticket, Usage,
};
pub use network::{Grade, NetworkAttachment, share_of_bisection};
pub use occupancy::PATIENCE;
pub use planner::{Blocker, Booked, Choice, Outlook, Plan, Planner, Rate, Shortfall, Wait};
pub use refusal::Refusal;
pub use speed::Speed;
pub use work::State;
