//! Every scheduling decision, with no I/O, clock or Kubernetes.
//!
//! Each host makes an [`Offer`]. Interchangeable hosts form a class, and a
//! timeline counts the free hosts of each class. One search gives a
//! [`Request`]'s earliest option, and the [`Planner`] books it as a promise.
//! Limits, prices, deadlines and uplinks narrow those options, and [`Access`] also orders the queue.
//! Hosts are named only when a booking starts.
//!
//! The planner is told what has changed, and mends the plan that it has. The
//! same calls in the same order always give the same plan.

mod access;
mod account;
mod bargain;
mod bisection;
mod board;
mod deals;
mod exposure;
mod frontier;
mod lane;
mod model;
mod naming;
mod options;
mod pace;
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
mod terms;
mod timeline;
mod tolerance;
mod wiring;
mod work;

pub use access::{Access, Limits, RecentUse};
pub use account::Verdict;
pub use gleaner_units::Span;
pub use model::{
    Absence, Backfill, Cause, Department, Grant, HORIZON, HostId, HostSet, Kind, Lender, Level,
    Namespace, Offer, Request, Rules, Ticket, Usage,
};
pub use planner::{Booked, Choice, Hindrance, Outlook, Plan, Planner, Rate, Shortfall, Wait};
pub use refusal::Refusal;
pub use seat::PATIENCE;
pub use speed::Speed;
pub use wiring::{Grade, Wiring, share_of_bisection};
pub use work::State;
