//! Times with their zones, and how an event's other times are interpreted relative to its DTSTART.

use std::rc::Rc;

use gleaner_units::Instant;

use super::{
    value::{Form, Length, Time},
    vtimezone::DefinedZone,
};
use crate::{
    Zone,
    wall::{DAY, Wall},
};

/// A zone from the database or from the file.
pub(super) enum Clock {
    Named(Zone),
    Defined(DefinedZone),
}

impl Clock {
    pub fn instant(&self, wall: Wall) -> Instant {
        match self {
            Self::Named(zone) => zone.instant(wall),
            Self::Defined(zone) => zone.instant(wall),
        }
    }

    pub fn wall(&self, instant: Instant) -> Wall {
        match self {
            Self::Named(zone) => zone.wall(instant),
            Self::Defined(zone) => zone.wall(instant),
        }
    }
}

/// A time, with its clock unless it is floating or a date.
#[derive(Clone)]
pub(super) struct Stamp {
    pub time: Time,
    pub clock: Option<Rc<Clock>>,
}

/// One moment, both in a series' local time and as an instant.
#[derive(Clone, Copy)]
pub(super) struct Moment {
    pub wall: Wall,
    pub instant: Instant,
}

/// The occurrences that an EXDATE or a RECURRENCE-ID refers to.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Mark {
    /// Every occurrence that starts on the day that begins at this midnight.
    Day(Wall),
    At(Instant),
}

impl Moment {
    /// Returns the marks that would match an occurrence that starts at this moment.
    pub fn marks(self) -> [Mark; 2] {
        [Mark::Day(self.wall.floor(DAY)), Mark::At(self.instant)]
    }

    /// Returns the time from this moment to `end`, or `None` if `end` is earlier.
    pub fn length_to(self, end: Self) -> Option<Length> {
        let elapsed = end.instant.as_unix() - self.instant.as_unix();
        // A start in a daylight-saving gap is moved later, perhaps to after its end.
        let is_put_off = elapsed <= 0 && end.wall > self.wall;
        let seconds = if is_put_off { end.wall - self.wall } else { elapsed };
        (seconds >= 0).then_some(Length { days: 0, seconds })
    }
}

/// An event's DTSTART. The event's other times use the same zone unless they name their own.
pub(super) struct Start {
    pub time: Time,
    pub clock: Rc<Clock>,
}

impl Start {
    pub fn is_date(&self) -> bool {
        self.time.form == Form::Date
    }

    pub fn first(&self) -> Moment {
        self.moment(self.time.wall)
    }

    pub fn moment(&self, wall: Wall) -> Moment {
        Moment { wall, instant: self.clock.instant(wall) }
    }

    pub fn read(&self, stamp: &Stamp) -> Moment {
        match &stamp.clock {
            Some(clock) if !Rc::ptr_eq(clock, &self.clock) => {
                let instant = clock.instant(stamp.time.wall);
                Moment { wall: self.clock.wall(instant), instant }
            }
            _ => self.moment(stamp.time.wall),
        }
    }

    /// Returns the start of the occurrence that `stamp` names. A plain date gets DTSTART's time of day.
    pub fn occurrence(&self, stamp: &Stamp) -> Moment {
        match self.day_named_by(stamp.time) {
            Some(day) => self.moment(day + self.time.wall.time_of_day()),
            None => self.read(stamp),
        }
    }

    pub fn mark(&self, stamp: &Stamp) -> Mark {
        self.day_named_by(stamp.time).map_or_else(|| Mark::At(self.read(stamp).instant), Mark::Day)
    }

    /// Returns the first instant that an UNTIL excludes.
    pub fn cutoff(&self, until: Time) -> Instant {
        match self.day_named_by(until) {
            Some(day) => self.clock.instant(day + DAY),
            None if until.form == Form::Utc => (until.wall + 1).instant(0),
            None => self.clock.instant(until.wall + 1),
        }
    }

    /// Returns the day, if `time` names a whole day. For an all-day series, exporters also write dates as times: as any local
    /// time, or as the first or last second of that date in UTC.
    fn day_named_by(&self, time: Time) -> Option<Wall> {
        let names_day = match time.form {
            Form::Date => true,
            Form::Local => self.is_date(),
            Form::Utc => self.is_date() && [0, DAY - 1].contains(&time.wall.time_of_day()),
        };
        names_day.then(|| time.wall.floor(DAY))
    }
}
