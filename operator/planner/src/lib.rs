//! Every scheduling decision, with no I/O, clock or Kubernetes.
//!
//! Each host makes an [`Offer`]. Interchangeable hosts form a class, and a
//! timeline counts the free hosts of each class. One search gives a
//! [`Request`]'s earliest option, and the [`Planner`] books it as a promise.
//! Hosts are named only when a booking starts.
//!
//! The planner is told what has changed, and mends the plan that it has. The
//! same calls in the same order always give the same plan.

mod account;
mod board;
mod exposure;
mod frontier;
mod lane;
mod model;
mod naming;
mod options;
mod placement;
mod planner;
mod pool;
mod queue;
mod refusal;
mod risk;
mod scope;
mod search;
mod seat;
mod speed;
mod timeline;
mod tolerance;
mod work;

pub use account::Verdict;
pub use gleaner_units::Span;
pub use model::{
    Absence, Backfill, Cause, Grant, HostId, HostSet, Kind, Level, Namespace, Offer, Request,
    Rules, Ticket, Usage,
};
pub use planner::{Booked, Outlook, Plan, Planner, Wait};
pub use refusal::Refusal;
pub use seat::PATIENCE;
pub use speed::Speed;
pub use work::State;
