//! How one desktop differs from the others of its room.

use serde::{Deserialize, Serialize};

use crate::tally::Tally;

/// What is left of a desktop's counts after each hour in which it is seen: they last about two weeks.
const KEPT: f64 = 1.0 - 1.0 / (14.0 * 24.0);
/// A desktop that has been off for more hours than a long weekend's is out of service, which is no habit.
const LONGEST_OFF: u32 = 4 * 24;
/// The faded hours switched off from which that is a habit: about a night in a fortnight.
const OFTEN_OFF: f64 = 8.0;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Presence {
    Free,
    InUse,
    Off,
    /// It cannot be told, as while the desktop is closed.
    #[default]
    Unseen,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Desktop {
    pub room: String,
    /// Its takings, beside those of its room's usual desktop in the same free time.
    pub tally: Tally,
    hours_off: f64,
    /// How many hours in a row it has been neither free nor in use.
    pub hours_away: u32,
    #[serde(skip)]
    pub presence: Presence,
    /// While it is free, its room's meter when it was last counted.
    #[serde(skip)]
    pub mark: f64,
}

impl Desktop {
    /// How many times its room's hazard it has.
    pub fn scale(&self) -> f64 {
        self.tally.factor(0.5)
    }

    pub fn is_often_off(&self) -> bool {
        self.hours_off >= OFTEN_OFF
    }

    pub fn count_up_to(&mut self, meter: f64) {
        if self.presence == Presence::Free {
            self.tally.exposure += meter - self.mark;
        }
        self.mark = meter;
    }

    /// Gives what this hour shows of when desktops that are often off are so.
    pub fn end_hour(&mut self) -> Tally {
        let is_on = matches!(self.presence, Presence::Free | Presence::InUse);
        self.hours_away = if is_on { 0 } else { self.hours_away.saturating_add(1) };
        if self.presence == Presence::Unseen || self.hours_away > LONGEST_OFF {
            return Tally::default();
        }
        let off = if is_on { 0.0 } else { 1.0 };
        (self.tally, self.hours_off) = (self.tally.faded(KEPT), self.hours_off * KEPT + off);
        if self.is_often_off() { Tally { taken: off, exposure: 1.0 } } else { Tally::default() }
    }
}
