//! Converts between the API's times and the planner's.

use gleaner_calendar::Zone;
use gleaner_units::Instant;
use jiff::{Timestamp, civil::DateTime, tz::Offset};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

pub fn now() -> Instant {
    Instant::from_unix(Timestamp::now().as_second())
}

pub fn instant(time: &Time) -> Instant {
    Instant::from_unix(time.0.as_second())
}

pub fn time(instant: Instant) -> Time {
    Time(Timestamp::from_second(instant.as_unix()).unwrap_or(Timestamp::MAX))
}

/// Returns the date and time in `zone`.
pub fn local(instant: Instant, zone: &Zone) -> DateTime {
    let shifted = Instant::from_unix(instant.as_unix().saturating_add(zone.offset(instant)));
    Offset::UTC.to_datetime(time(shifted).0)
}
