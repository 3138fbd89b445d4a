//! Makes every scheduling decision, with no I/O, clock or Kubernetes.
//!
//! Each host makes an [`Offer`]. Interchangeable hosts form a class, and a timeline counts the free hosts of each class. An
//! option is a start time and a number of hosts per class that would satisfy a [`Request`]. A search finds the earliest option,
//! and the [`Planner`] books it as a promise. Specific hosts are chosen only when a booking starts.
//!
//! The caller reports each change, and the planner updates its plan incrementally. The same calls in the same order always
//! produce the same plan.
//!
//! Each module uses only the modules below it:
//!
//! | Module | What it does |
//! |---|---|
//! | `planner` | Is the public interface, and runs the steps of a planning pass in order. |
//! | `queries` | Answers questions about a plan, without changing the plan. |
//! | `steps` | Changes the plan: makes and repairs promises, starts bookings, backfills, and lends hosts to sweeps. |
//! | `schedule` | Keeps the requests, their bookings and their grants. |
//! | `queue` | Orders the waiting requests. |
//! | `search` | Finds one request's options. **Add a placement constraint in `search/constraints.rs`.** |
//! | `supply` | Keeps the hosts, their classes and their free time. |
//! | `model` | Defines the inputs and the results. |

mod model;
mod planner;
mod queries;
mod queue;
mod schedule;
mod search;
mod steps;
mod supply;

pub use gleaner_units::Span;
pub use model::*;
pub use planner::Planner;
pub use queries::{Blocker, Choice, HostFit, Outlook, Refusal, Wait};
pub use search::Rate;
pub use steps::saved_plan::{Booked, Plan};
