//! Opening hours and iCalendar, turned into intervals, with no I/O or clock.
//!
//! [`Hours`] are a weekly window and a [`Timetable`] is what an iCalendar file
//! says. Both are read on the wall clock of a [`Zone`], and both give
//! [`Intervals`], which can be added to and taken from each other.

mod excerpt;
mod hours;
mod ical;
mod intervals;
mod timetable;
mod wall;
mod zone;

pub use excerpt::Excerpt;
pub use hours::{Hours, HoursError, Written};
pub use ical::{CalendarError, SIZE_LIMIT, WORK_LIMIT};
pub use intervals::Intervals;
pub use timetable::Timetable;
pub use zone::{Zone, ZoneError};
