//! The store: the data that outlasts pods, kept as objects that are each written atomically.
//!
//! ```text
//! FORMAT, ID                      the version of this layout, and which store this is
//! LEADER, LOCK                    which operator may write, as the module `fence` explains
//! MOVED, COPYING                  left by `gleaner store copy`, as the module `copy` explains
//! calendars/KEY                   the last good text of a policy's calendar
//! census                          each room's last week, and how fast desktops were given back
//! history                         counts of when desktops were taken, and of the walltime that jobs used
//! jobs/UID/attempts/ATTEMPT       an attempt's hosts, times and outcome
//! jobs/UID/logs/ATTEMPT/BLOCK     an attempt's output, in blocks of one size
//! jobs/UID/sweep                  a sweep's tasks, and where their results are
//! ledger/sheet                    the holds, what each namespace has spent, and the latest charges
//! ledger/pages/NUMBER             earlier charges
//! namespaces/NAME/                a namespace's files, as the module `files` lays them out
//! owners                          which namespace has which of those folders
//! plan                            the promises and reservations, as they are booked
//! probe                           written and read to see that the store works
//! reserve                         space that is freed when the store is full, so that files can still be removed
//! ```

mod attempts;
mod audit;
mod backend;
pub mod checksum;
pub mod copy;
mod documents;
mod fence;
pub mod files;
pub mod identity;
mod log;
pub mod mirrored;
pub mod owners;
mod store;
mod sweep;

pub use attempts::PastAttempt;
pub use audit::Audit;
pub use documents::{Document, json};
pub use log::{Log, LogWriter};
pub use store::Store;
pub use sweep::SweepPlan;
