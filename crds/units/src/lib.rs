//! The units that manifests are written in and plans are made of.

mod quantity;
mod time;

pub use quantity::{Quantity, QuantityError, Resources};
pub use time::{Duration, DurationError, Instant, Span};
