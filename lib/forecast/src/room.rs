//! One room's habits, and what is happening there now.

use std::collections::BTreeSet;

use gleaner_units::{Duration, Hazard, Instant};
use serde::{Deserialize, Serialize};

use crate::{
    tally::Tally,
    week::{HOURS_IN_A_WEEK, Rates, Week, hour_of},
};

/// For how many hours a rush or a lull in a room counts as evidence, and is expected to last.
const RUSH_HOURS: f64 = 2.0;
/// For how many a busy or a quiet day on the whole campus is expected to.
const SPELL_HOURS: f64 = 48.0;
/// The takings an hour of a desktop that is sure to be switched off.
const WHILE_OFF: f64 = 4.0;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Room {
    /// Takings, and hours of free desktops.
    pub week: Week,
    /// The same of the hour that is not over yet.
    pub hour: Tally,
    /// Of the desktops that are often off, the hours that they were so, and all their hours.
    pub off: Week,
    /// The last hours' takings, beside the usual ones.
    rush: Tally,
    /// How many hours in a row it has had no desktop.
    pub hours_empty: u32,
    #[serde(skip)]
    pub live: Live,
}

/// What is worked out from the counts, or told afresh after a restart.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Live {
    pub desktops: BTreeSet<String>,
    pub free: u32,
    pub rates: Rates,
    /// The takings of its usual desktop so far, weighted as [`Room::weight`] says.
    pub meter: f64,
    counted_until: Option<Instant>,
    /// In which its forecast last changed.
    pub edition: u64,
}

impl Default for Live {
    fn default() -> Self {
        let (desktops, free, meter, counted_until, edition) = Default::default();
        Self { desktops, free, rates: [0.0; HOURS_IN_A_WEEK], meter, counted_until, edition }
    }
}

impl Room {
    /// How much an hour says of which desktops people prefer. One in which all get taken says little.
    pub fn weight(&self, hour: usize) -> f64 {
        1.0 / (1.0 + 2.0 * self.live.rates[hour])
    }

    /// The time since it was last counted lies within one `hour` of the week.
    pub fn count_up_to(&mut self, now: Instant, hour: usize) {
        let hours = now.since(self.live.counted_until.replace(now).unwrap_or(now)).as_hours();
        let (free, rate) = (f64::from(self.live.free), self.live.rates[hour]);
        self.hour.exposure += free * hours;
        self.live.meter += rate * self.weight(hour) * hours;
        let kept = (-hours / RUSH_HOURS).exp();
        self.rush = self.rush.faded(kept);
        self.rush.exposure += free * rate * RUSH_HOURS * (1.0 - kept);
    }

    /// Whether this hour has had far more takings than usual. A cut of the power or the network takes every desktop
    /// at once, and would otherwise read as weeks of logins at that time of day. What recurs is still learned, in a few days.
    pub fn has_had_an_outage(&self, hour: usize) -> bool {
        let desktops = u32::try_from(self.live.desktops.len()).map_or(f64::MAX, f64::from);
        self.hour.taken >= 1.0 + 10.0 * desktops * self.live.rates[hour]
    }

    pub fn count_taking(&mut self) {
        self.hour.taken += 1.0;
        self.rush.taken += 1.0;
    }

    /// `spell` is how many times as busy as usual the campus has been of late.
    pub fn hazard(&self, now: Instant, offset: i64, spell: f64, is_often_off: bool) -> Hazard {
        let (from, step) = (now.rounded_down(Hazard::STEP), Hazard::STEP.as_hours());
        let off = if is_often_off { self.off_rates() } else { [0.0; HOURS_IN_A_WEEK] };
        let (mut rush, mut spell) = (self.rush.at_rate(spell).factor(2.0) - 1.0, spell - 1.0);
        let (rush_kept, spell_kept) = ((-step / RUSH_HOURS).exp(), (-step / SPELL_HOURS).exp());
        // The second week, which repeats, has next to nothing left of either.
        let steps = (0..2 * Hazard::STEPS_IN_A_WEEK as u64).map(|index| {
            let hour = hour_of(from + Duration::from_secs(index * Hazard::STEP.as_secs()), offset);
            let rate = self.live.rates[hour] * (1.0 + rush) * (1.0 + spell) + off[hour];
            (rush, spell) = (rush * rush_kept, spell * spell_kept);
            rate * step
        });
        Hazard::new(from, steps)
    }

    /// An hour in which they are usually off is lost. A power cut leaves no mark.
    fn off_rates(&self) -> Rates {
        self.off.rates().map(|share| WHILE_OFF * (2.0 * share - 1.0).clamp(0.0, 1.0))
    }
}
