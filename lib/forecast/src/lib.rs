//! Predicts from past observations when desktops will be reclaimed and how long jobs will run. It has no I/O or clock.
//!
//! A desktop is reclaimed when it goes from free to in use or switched off. A [`History`] observes each desktop, and computes a
//! [`gleaner_units::Hazard`] for each room and a multiplier for each desktop. [`Runs`] records how much of their walltimes jobs
//! have used. Both store only counts, which decay over time.

mod desktop;
mod history;
mod room;
mod runs;
mod tally;
mod week;

pub use desktop::Presence;
pub use history::{Forecast, History};
pub use runs::Runs;
pub use week::HOURS_IN_A_WEEK;
