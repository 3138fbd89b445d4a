//! Local (wall-clock) time, in no particular zone.

use std::{
    ops::{Add, Range, Sub},
    str::FromStr,
};

use gleaner_units::{Instant, Span};
use jiff::{
    Timestamp,
    civil::{Date, DateTime},
    tz::Offset,
};

pub(crate) const MINUTE: i64 = 60;
pub(crate) const HOUR: i64 = 60 * MINUTE;
pub(crate) const DAY: i64 = 24 * HOUR;
pub(crate) const WEEK: i64 = 7 * DAY;

/// A local time, as seconds since 1970-01-01 00:00, with every day counted as 24 hours.
///
/// Unlike with a [`DateTime`], addition is cheap and cannot fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Wall(i64);

impl Wall {
    pub const EPOCH: Self = Self(0);
    /// The start of the year 0. Nothing recurs before it.
    pub const FIRST: Self = Self(-719_528 * DAY);
    /// The last midnight that `jiff` can represent, late in 9999. Nothing recurs after it.
    pub const LAST: Self = Self(2_932_895 * DAY);

    /// Returns the local time at `instant`, in a zone that is `offset` seconds ahead of UTC.
    pub fn at(instant: Instant, offset: i64) -> Self {
        Self(instant.as_unix().saturating_add(offset))
    }

    /// Returns the instant of this local time, in a zone that is `offset` seconds ahead of UTC.
    pub fn instant(self, offset: i64) -> Instant {
        Instant::from_unix(self.0 - offset)
    }

    /// Returns a range that covers the window's local times in every zone.
    pub fn around(window: Span) -> Range<Self> {
        Self::at(window.from, -DAY).bounded()..Self::at(window.until, DAY).bounded()
    }

    pub fn bounded(self) -> Self {
        self.clamp(Self::FIRST, Self::LAST)
    }

    /// The start of the minute, hour or day.
    pub fn floor(self, unit: i64) -> Self {
        self - self.0.rem_euclid(unit)
    }

    pub fn time_of_day(self) -> i64 {
        self.0.rem_euclid(DAY)
    }

    /// Days since Monday.
    pub fn weekday(self) -> i64 {
        // The epoch was a Thursday.
        (self.0.div_euclid(DAY) + 3).rem_euclid(7)
    }

    pub fn date(self) -> Date {
        self.civil().date()
    }

    pub fn civil(self) -> DateTime {
        Offset::UTC.to_datetime(self.in_utc())
    }

    pub fn in_utc(self) -> Timestamp {
        Timestamp::from_second(self.bounded().0).expect("the bounds are within jiff's")
    }
}

impl From<Date> for Wall {
    fn from(date: Date) -> Self {
        Self(date.duration_since(Date::constant(1970, 1, 1)).as_secs())
    }
}

impl Add<i64> for Wall {
    type Output = Self;

    fn add(self, seconds: i64) -> Self {
        Self(self.0 + seconds)
    }
}

impl Sub<i64> for Wall {
    type Output = Self;

    fn sub(self, seconds: i64) -> Self {
        Self(self.0 - seconds)
    }
}

impl Sub for Wall {
    type Output = i64;

    fn sub(self, earlier: Self) -> i64 {
        self.0 - earlier.0
    }
}

/// Parses a field of a date or time. Unlike `str::parse`, it rejects a sign.
pub(crate) fn digits<T: FromStr>(text: &str) -> Option<T> {
    text.bytes().all(|byte| byte.is_ascii_digit()).then(|| text.parse().ok())?
}
