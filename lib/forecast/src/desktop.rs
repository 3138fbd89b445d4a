//! How one desktop differs from the others of its room.

use serde::{Deserialize, Serialize};

use crate::tally::Tally;

/// The factor by which a desktop's counts decay in each observed hour. The counts last about two weeks.
const DECAY_FACTOR: f64 = 1.0 - 1.0 / (14.0 * 24.0);
/// After this many hours, more than a long weekend, a desktop that is off counts as out of service and not as regularly switched
/// off.
const LONGEST_OFF: u32 = 4 * 24;
/// The decayed number of hours switched off at which a desktop counts as often off: about one night in two weeks.
const OFTEN_OFF: f64 = 8.0;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Presence {
    Free,
    InUse,
    Off,
    /// The state is unknown, for example while the desktop is closed.
    #[default]
    Unseen,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Desktop {
    pub room: String,
    /// The desktop's reclaims, against those expected of its room's typical desktop in the same free time.
    pub tally: Tally,
    hours_off: f64,
    /// For how many consecutive hours the desktop has been neither free nor in use.
    pub hours_away: u32,
    #[serde(skip)]
    pub presence: Presence,
    /// The room's `expected_reclaims` when this desktop was last counted.
    #[serde(skip)]
    pub mark: f64,
}

impl Desktop {
    /// Returns the desktop's hazard as a multiple of its room's.
    pub fn scale(&self) -> f64 {
        self.tally.factor(0.5)
    }

    pub fn is_often_off(&self) -> bool {
        self.hours_off >= OFTEN_OFF
    }

    pub fn count_up_to(&mut self, expected_reclaims: f64) {
        if self.presence == Presence::Free {
            self.tally.exposure += expected_reclaims - self.mark;
        }
        self.mark = expected_reclaims;
    }

    /// Ends an hour, and returns the desktop's contribution to its room's `off` counts. Only a desktop that is often off
    /// contributes.
    pub fn end_hour(&mut self) -> Tally {
        let is_on = matches!(self.presence, Presence::Free | Presence::InUse);
        self.hours_away = if is_on { 0 } else { self.hours_away.saturating_add(1) };
        if self.presence == Presence::Unseen || self.hours_away > LONGEST_OFF {
            return Tally::default();
        }
        let off = if is_on { 0.0 } else { 1.0 };
        (self.tally, self.hours_off) =
            (self.tally.decayed(DECAY_FACTOR), self.hours_off * DECAY_FACTOR + off);
        if self.is_often_off() { Tally { taken: off, exposure: 1.0 } } else { Tally::default() }
    }
}
