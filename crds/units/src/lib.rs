//! The units that manifests are written in and plans are made of.

mod credits;
mod hazard;
mod percent;
mod quantity;
mod steps;
mod time;

pub use credits::{Credits, CreditsError, Tariff};
pub use hazard::Hazard;
pub use percent::{Percent, PercentError};
pub use quantity::{Quantity, QuantityError, Resources};
pub use steps::Steps;
pub use time::{Duration, DurationError, Instant, Span};
