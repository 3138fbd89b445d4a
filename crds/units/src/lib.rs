//! The units that manifests are written in and plans are made of.

mod hazard;
mod percent;
mod quantity;
mod time;

pub use hazard::Hazard;
pub use percent::{Percent, PercentError};
pub use quantity::{Quantity, QuantityError, Resources};
pub use time::{Duration, DurationError, Instant, Span};
