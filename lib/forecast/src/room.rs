//! One room's weekly pattern of reclaims, and its current activity.

use std::collections::BTreeSet;

use gleaner_units::{Duration, Hazard, Instant};
use serde::{Deserialize, Serialize};

use crate::{
    tally::Tally,
    week::{HOURS_IN_A_WEEK, Rates, Week, hour_of},
};

/// For how many hours an unusually busy or quiet period in a room counts as evidence, and is expected to last.
const RUSH_HOURS: f64 = 2.0;
/// For how many hours an unusually busy or quiet period on the whole campus is expected to last.
const SPELL_DURATION_HOURS: f64 = 48.0;
/// The reclaims per hour that are assumed for a desktop that is certain to be switched off.
const RATE_WHILE_OFF: f64 = 4.0;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Room {
    /// For each hour of the week, the reclaims and the free desktop-hours.
    pub week: Week,
    /// The reclaims and the free desktop-hours of the current hour.
    pub hour: Tally,
    /// For the desktops that are often off: the hours that they were off, against all their observed hours.
    pub off: Week,
    /// The reclaims of the last few hours, against the usual number.
    rush: Tally,
    /// For how many consecutive hours the room has had no desktop.
    pub hours_empty: u32,
    #[serde(skip)]
    pub live: LiveState,
}

/// State that is not stored. After a restart it is derived from the counts, or observed again.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct LiveState {
    pub desktops: BTreeSet<String>,
    pub free: u32,
    pub rates: Rates,
    /// The running total of reclaims expected of the room's typical desktop, weighted by [`Room::weight`].
    pub expected_reclaims: f64,
    counted_until: Option<Instant>,
    /// The edition in which the room's forecast last changed.
    pub edition: u64,
}

impl Default for LiveState {
    fn default() -> Self {
        let (desktops, free, expected_reclaims, counted_until, edition) = Default::default();
        Self {
            desktops,
            free,
            rates: [0.0; HOURS_IN_A_WEEK],
            expected_reclaims,
            counted_until,
            edition,
        }
    }
}

impl Room {
    /// Returns how much an hour reveals about which desktops people prefer. An hour in which all get reclaimed reveals little.
    pub fn weight(&self, hour: usize) -> f64 {
        1.0 / (1.0 + 2.0 * self.live.rates[hour])
    }

    /// Adds the exposure since the last call. That whole period must lie within the given `hour` of the week.
    pub fn count_up_to(&mut self, now: Instant, hour: usize) {
        let hours = now.since(self.live.counted_until.replace(now).unwrap_or(now)).as_hours();
        let (free, rate) = (f64::from(self.live.free), self.live.rates[hour]);
        self.hour.exposure += free * hours;
        self.live.expected_reclaims += rate * self.weight(hour) * hours;
        let kept = (-hours / RUSH_HOURS).exp();
        self.rush = self.rush.decayed(kept);
        self.rush.exposure += free * rate * RUSH_HOURS * (1.0 - kept);
    }

    /// Whether this hour has had far more reclaims than usual. A power or network outage takes every desktop at once, and would
    /// otherwise look like weeks of logins at that time of day. A recurring event is still learned within a few days.
    pub fn has_had_an_outage(&self, hour: usize) -> bool {
        let desktops = u32::try_from(self.live.desktops.len()).map_or(f64::MAX, f64::from);
        self.hour.taken >= 1.0 + 10.0 * desktops * self.live.rates[hour]
    }

    pub fn count_reclaim(&mut self) {
        self.hour.taken += 1.0;
        self.rush.taken += 1.0;
    }

    /// Returns the room's hazard from `now` on. `spell` is the campus's recent activity as a multiple of its usual activity.
    pub fn hazard(&self, now: Instant, offset: i64, spell: f64, is_often_off: bool) -> Hazard {
        let (from, step) = (now.rounded_down(Hazard::STEP), Hazard::STEP.as_hours());
        let off = if is_often_off { self.off_rates() } else { [0.0; HOURS_IN_A_WEEK] };
        let (mut rush, mut spell) = (self.rush.at_rate(spell).factor(2.0) - 1.0, spell - 1.0);
        let (rush_kept, spell_kept) =
            ((-step / RUSH_HOURS).exp(), (-step / SPELL_DURATION_HOURS).exp());
        // The hazard repeats its second week, by which time `rush` and `spell` have decayed to almost nothing.
        let steps = (0..2 * Hazard::STEPS_IN_A_WEEK as u64).map(|index| {
            let hour = hour_of(from + Duration::from_secs(index * Hazard::STEP.as_secs()), offset);
            let rate = self.live.rates[hour] * (1.0 + rush) * (1.0 + spell) + off[hour];
            (rush, spell) = (rush * rush_kept, spell * spell_kept);
            rate * step
        });
        Hazard::new(from, steps)
    }

    /// Returns the extra rates for desktops that are often off. Only hours in which they are usually off count, so one power cut
    /// has no effect.
    fn off_rates(&self) -> Rates {
        self.off.rates().map(|share| RATE_WHILE_OFF * (2.0 * share - 1.0).clamp(0.0, 1.0))
    }
}
