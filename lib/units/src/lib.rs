//! The units that manifests are written in and plans are made of.

mod credits;
mod hardware_address;
mod hazard;
mod link;
mod percent;
mod quantity;
mod steps;
mod time;

pub use credits::{Credits, CreditsError, Tariff};
pub use hardware_address::{HardwareAddress, HardwareAddressError};
pub use hazard::Hazard;
pub use link::{Bandwidth, Latency, Link, LinkError};
pub use percent::{Percent, PercentError};
pub use quantity::{Quantity, QuantityError, Resources};
pub use steps::Steps;
pub use time::{Duration, DurationError, Instant, Span};
