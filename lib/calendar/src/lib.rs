//! Opening hours and iCalendar, turned into intervals, with no I/O or clock.
//!
//! [`Hours`] are a weekly window, and a [`Timetable`] holds the events of an iCalendar file. Both are read in the local time of a
//! [`Zone`]. Both produce [`Intervals`], which support union and subtraction.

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
