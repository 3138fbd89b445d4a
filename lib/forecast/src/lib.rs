//! What the past says of the future, with no I/O or clock.
//!
//! A [`History`] is told when each desktop is free and when it is taken, and gives each room a
//! [`gleaner_units::Hazard`] and each desktop a multiple of it. [`Runs`] is told how much of their
//! walltimes jobs have used. Both hold only counts, which fade.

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
