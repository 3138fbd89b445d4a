//! Opening hours and iCalendar, turned into intervals, with no I/O or clock.
//!
//! [`Hours`] are a weekly window and a [`Timetable`] is what an iCalendar file
//! says. Both are read on the wall clock of a [`Zone`], and both give
//! [`Intervals`], which can be added to and taken from each other.

mod excerpt;
mod hours;
mod intervals;
mod wall;
mod zone;

pub use hours::{Hours, HoursError, Written};
pub use intervals::Intervals;
pub use zone::{Zone, ZoneError};
