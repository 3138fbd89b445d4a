//! Answers questions about a plan. A query that has to try something out does so on a copy.

mod explain;
mod outlook;
mod quote;
mod refusal;
mod waking;

pub use explain::HostFit;
pub(crate) use explain::explain;
pub(crate) use outlook::outlook;
pub use outlook::{Blocker, Outlook, Wait};
pub use quote::Choice;
pub(crate) use quote::quote;
pub use refusal::Refusal;
pub(crate) use waking::{hosts_to_wake, unneeded_hosts};
