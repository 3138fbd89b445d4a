//! Time zones by name, from a database built into the program.

use std::{str::FromStr, sync::LazyLock};

use gleaner_units::Instant;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone, TimeZoneDatabase};
use strum::IntoEnumIterator;
use windows_timezones::WindowsTimezone;

use crate::{excerpt::Excerpt, wall::Wall};

/// The machine's database is never used: the image has none, and the operator and the command line must agree.
static DATABASE: LazyLock<TimeZoneDatabase> = LazyLock::new(TimeZoneDatabase::bundled);

/// A time zone, read from its IANA or Windows name in any letter case.
#[derive(Clone, Debug)]
pub struct Zone(TimeZone);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0} is not a time zone such as Europe/Paris")]
pub struct ZoneError(Excerpt);

impl Zone {
    pub const UTC: Self = Self(TimeZone::UTC);

    /// Returns the instant of a local time in this zone.
    pub fn at(&self, time: jiff::civil::DateTime) -> Option<Instant> {
        Some(Instant::from_unix(self.0.to_timestamp(time).ok()?.as_second()))
    }

    /// Returns how many seconds this zone is ahead of UTC at `instant`.
    pub fn offset(&self, instant: Instant) -> i64 {
        seconds(self.0.to_offset(Wall::at(instant, 0).in_utc()))
    }

    pub(crate) fn wall(&self, instant: Instant) -> Wall {
        Wall::at(instant, self.offset(instant))
    }

    /// Returns the instant of a local time. As in iCalendar, a skipped or repeated time takes the offset from before the change.
    pub(crate) fn instant(&self, wall: Wall) -> Instant {
        let (AmbiguousOffset::Unambiguous { offset }
        | AmbiguousOffset::Gap { before: offset, .. }
        | AmbiguousOffset::Fold { before: offset, .. }) = self.offsets(wall);
        wall.instant(seconds(offset))
    }

    /// Returns the first instant at which the local time is `wall` or later.
    pub(crate) fn reaching(&self, wall: Wall) -> Instant {
        if let AmbiguousOffset::Gap { after, .. } = self.offsets(wall)
            && let Some(jump) = self.0.following((wall - seconds(after)).in_utc()).next()
        {
            return Instant::from_unix(jump.timestamp().as_second());
        }
        self.instant(wall)
    }

    fn offsets(&self, wall: Wall) -> AmbiguousOffset {
        self.0.to_ambiguous_timestamp(wall.civil()).offset()
    }
}

fn seconds(offset: Offset) -> i64 {
    offset.seconds().into()
}

impl FromStr for Zone {
    type Err = ZoneError;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let windows = WindowsTimezone::iter().find(|zone| zone.name().eq_ignore_ascii_case(name));
        let found = DATABASE.get(windows.map_or(name, |zone| zone.tzdb_id())).ok();
        // The database accepts `Etc/Unknown`, which would behave like UTC.
        found.filter(|zone| !zone.is_unknown()).map(Self).ok_or_else(|| ZoneError(name.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn iana_and_windows_names_are_read_in_any_case() {
        for name in ["Europe/Paris", "europe/PARIS", "romance standard time"] {
            assert_eq!(name.parse::<Zone>().unwrap().0.iana_name(), Some("Europe/Paris"));
        }
    }

    #[test]
    fn every_windows_name_is_in_the_database() {
        for zone in WindowsTimezone::iter() {
            zone.name().parse::<Zone>().unwrap();
        }
    }

    #[test]
    fn other_names_are_refused_with_an_example() {
        for name in ["", "Paris", "+01:00", "Etc/Unknown"] {
            let expected = format!("{name:?} is not a time zone such as Europe/Paris");
            assert_eq!(name.parse::<Zone>().unwrap_err().to_string(), expected);
        }
    }
}
