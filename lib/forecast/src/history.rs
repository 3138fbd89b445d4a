//! The reclaim counts of the whole campus, updated as time advances.

use std::collections::BTreeMap;

use gleaner_units::{Duration, Hazard, Instant, Percent, Span};
use serde::{Deserialize, Serialize};

use crate::{
    desktop::{Desktop, Presence},
    room::Room,
    tally::Tally,
    week::{HOURS_IN_A_WEEK, Week, hour_of},
};

/// For how many hours an unusually busy or quiet period on the whole campus counts as evidence.
const SPELL_EVIDENCE_HOURS: f64 = 12.0;
/// A desktop or a room is forgotten when it has been away for so many hours: half a year.
const FORGET_AFTER_HOURS: u32 = 26 * 7 * 24;

/// The observed history of all desktops. Only the counts are serialized, so after loading every desktop is [`Presence::Unseen`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct History {
    rooms: BTreeMap<String, Room>,
    desktops: BTreeMap<String, Desktop>,
    /// The campus's reclaims in about the last day, against the usual number.
    spell: Tally,
    /// The number of hours in which any desktop was free.
    hours_watched: u32,
    /// The stored form of `clock`, in seconds.
    counted_until: Option<(i64, i64)>,
    /// The time, and how many seconds the campus's clocks are ahead of UTC.
    #[serde(skip)]
    clock: Option<(Instant, i64)>,
    /// A version number that rises whenever a forecast changes.
    #[serde(skip)]
    edition: u64,
}

/// The forecast for the desktops of one room that share a hazard.
pub struct Forecast<'a> {
    pub hazard: Hazard,
    /// Each desktop's name, with its multiplier for `hazard`.
    pub scales: Vec<(&'a str, f64)>,
}

impl History {
    /// Advances the time. Call it before reporting any observation. `offset` is how many seconds the campus's clocks are ahead of
    /// UTC.
    pub fn advance(&mut self, now: Instant, offset: i64) {
        let stored = self.counted_until.replace((now.as_unix(), offset));
        let Some((mut time, before)) = self.clock else {
            self.clock = Some((now, offset));
            return self
                .restore(stored.map(|(time, offset)| (Instant::from_unix(time), offset)), now);
        };
        while time.next(Hazard::STEP) <= now {
            let hour = hour_of(time, before);
            time = time.next(Hazard::STEP);
            self.edition += 1;
            for room in self.rooms.values_mut() {
                room.count_up_to(time, hour);
                room.live.edition = self.edition;
            }
            if hour_of(time, before) != hour {
                self.end_hour(hour);
            }
        }
        self.clock = Some((time.max(now), offset));
    }

    /// Records a desktop's current state. Returns whether the desktop was reclaimed: it was free, and is now in use or off.
    pub fn observe(&mut self, name: &str, room: &str, presence: Presence) -> bool {
        self.observe_all([(name, room, presence)])
    }

    /// Records the states of several desktops, each with its room. Returns whether any was reclaimed.
    pub fn observe_all<'a>(
        &mut self,
        desktops: impl IntoIterator<Item = (&'a str, &'a str, Presence)>,
    ) -> bool {
        let mut is_reclaimed = false;
        for (name, room, presence) in desktops {
            let known = self.desktops.get(name).map(|it| (it.room.as_str(), it.presence));
            if known != Some((room, presence)) {
                if known.is_none_or(|(before, _)| before != room) {
                    self.move_to(name, room);
                }
                is_reclaimed |= self.change(name, presence) == Some(true);
            }
        }
        if is_reclaimed && !self.has_enough_data() {
            self.fit();
        }
        is_reclaimed
    }

    /// Marks the desktops that `is_there` rejects as unseen. Their counts are kept, since they may come back.
    pub fn retain_desktops(&mut self, is_there: impl Fn(&str) -> bool) {
        let seen = self.desktops.iter().filter(|(_, desktop)| desktop.presence != Presence::Unseen);
        for name in
            seen.map(|(name, _)| name).filter(|name| !is_there(name)).cloned().collect::<Vec<_>>()
        {
            self.change(&name, Presence::Unseen);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.desktops.is_empty()
    }

    /// Whether at least 24 hours have been observed, which is enough to tell safer times from riskier ones.
    pub fn has_enough_data(&self) -> bool {
        self.hours_watched >= 24
    }

    /// Whether a desktop is often switched off. Such a desktop has a different hazard from the rest of its room.
    pub fn is_often_off(&self, name: &str) -> bool {
        self.desktops.get(name).is_some_and(Desktop::is_often_off)
    }

    /// Returns the forecasts that have changed since `edition`, and sets `edition` to the latest. Pass 0 to get all forecasts.
    pub fn changed_forecasts(
        &self,
        edition: &mut u64,
    ) -> impl Iterator<Item = Forecast<'_>> + use<'_> {
        let known = std::mem::replace(edition, self.edition);
        let rooms = self.rooms.values().filter(move |room| room.live.edition > known);
        rooms.flat_map(|room| self.forecasts_in(room))
    }

    /// Returns, for each desktop, the chance of being reclaimed in the time `within`, assuming that it is free now.
    pub fn risks(&self, within: Duration) -> impl Iterator<Item = (&str, Percent)> {
        let from = self.clock.map_or(Instant::NEVER, |(now, _)| now);
        self.changed_forecasts(&mut 0).flat_map(move |Forecast { hazard, scales }| {
            let reclaims = hazard.over(Span { from, until: from + within });
            scales.into_iter().map(move |(name, scale)| {
                (name, Percent::from_fraction(Hazard::chance(scale * reclaims)))
            })
        })
    }

    /// Returns the chance that a free desktop is reclaimed, for each room and each hour of the week from Monday 00:00.
    pub fn weeks(&self) -> impl Iterator<Item = (&str, [Percent; HOURS_IN_A_WEEK])> {
        let chance = |rate| Percent::from_fraction(Hazard::chance(rate));
        self.rooms.iter().map(move |(name, room)| (name.as_str(), room.live.rates.map(chance)))
    }

    /// Resumes from counts that were saved at the time `stored`. If the hour then in progress is over, its counts go to that
    /// hour.
    fn restore(&mut self, stored: Option<(Instant, i64)>, now: Instant) {
        for (name, desktop) in &self.desktops {
            self.rooms.entry(desktop.room.clone()).or_default().live.desktops.insert(name.clone());
        }
        self.fit();
        let Some((then, offset)) = stored else { return };
        let (hour, gap) = (hour_of(then, offset), now.since(then).as_hours());
        for room in self.rooms.values_mut() {
            room.count_up_to(then, hour);
            room.count_up_to(now, hour);
        }
        if gap >= 1.0 || hour_of(now, offset) != hour {
            self.end_hour(hour);
            self.spell = self.spell.decayed((-gap / SPELL_EVIDENCE_HOURS).exp());
        }
    }

    fn forecasts_in<'a>(&'a self, room: &'a Room) -> impl Iterator<Item = Forecast<'a>> {
        [false, true].into_iter().filter_map(move |is_often_off| {
            let desktops =
                room.live.desktops.iter().map(|name| (name.as_str(), &self.desktops[name]));
            let alike = desktops.filter(|(_, desktop)| desktop.is_often_off() == is_often_off);
            let scales: Vec<_> = alike.map(|(name, desktop)| (name, desktop.scale())).collect();
            let (now, offset) = self.clock.filter(|_| !scales.is_empty())?;
            Some(Forecast {
                hazard: room.hazard(now, offset, self.spell.factor(3.0), is_often_off),
                scales,
            })
        })
    }

    /// Moves a desktop to a room. The desktop keeps its own counts, since it may only have lost its labels for a while.
    fn move_to(&mut self, name: &str, room: &str) {
        self.change(name, Presence::Unseen);
        let desktop = self.desktops.entry(name.to_owned()).or_default();
        if let Some(before) =
            self.rooms.get_mut(&std::mem::replace(&mut desktop.room, room.to_owned()))
        {
            before.live.desktops.remove(name);
        }
        let live = &mut self.rooms.entry(room.to_owned()).or_default().live;
        live.desktops.insert(name.to_owned());
        self.edition += 1;
        live.edition = self.edition;
    }

    /// Sets a desktop's presence. Returns whether the change counts as a reclaim, or `None` for an unknown desktop.
    fn change(&mut self, name: &str, presence: Presence) -> Option<bool> {
        let ((now, offset), desktop) = (self.clock?, self.desktops.get_mut(name)?);
        let (room, hour) = (self.rooms.get_mut(&desktop.room)?, hour_of(now, offset));
        room.count_up_to(now, hour);
        desktop.count_up_to(room.live.expected_reclaims);
        let was_free = std::mem::replace(&mut desktop.presence, presence) == Presence::Free;
        room.live.free =
            room.live.free + u32::from(presence == Presence::Free) - u32::from(was_free);
        let counts = presence == Presence::InUse
            || (presence == Presence::Off && !room.has_had_an_outage(hour));
        if was_free && counts {
            desktop.tally.taken += room.weight(hour);
            room.count_reclaim();
            self.edition += 1;
            room.live.edition = self.edition;
        }
        Some(was_free && counts)
    }

    fn end_hour(&mut self, hour: usize) {
        let (mut all, desktops) = (Tally::default(), &mut self.desktops);
        self.spell = self.spell.decayed((-1.0 / SPELL_EVIDENCE_HOURS).exp());
        self.rooms.retain(|_, room| {
            let (seen, mut off) = (std::mem::take(&mut room.hour), Tally::default());
            room.live.desktops.retain(|name| {
                let Some(desktop) = desktops.get_mut(name) else { return false };
                desktop.count_up_to(room.live.expected_reclaims);
                off += desktop.end_hour();
                desktop.hours_away < FORGET_AFTER_HOURS || desktops.remove(name).is_none()
            });
            room.week.record(hour, seen);
            room.off.record(hour, off);
            self.spell += seen.at_rate(room.live.rates[hour]);
            all += seen;
            room.hours_empty = if room.live.desktops.is_empty() { room.hours_empty + 1 } else { 0 };
            room.hours_empty < FORGET_AFTER_HOURS
        });
        self.hours_watched = self.hours_watched.saturating_add(u32::from(all.exposure > 0.0));
        self.fit();
    }

    /// Recomputes each room's rates. It starts from the campus's rates, and corrects them with the room's own counts.
    fn fit(&mut self) {
        // The current hour enters the rates only while data is scarce. After that it affects only the short-term `rush` factor.
        let open_hour = self
            .clock
            .filter(|_| !self.has_enough_data())
            .map(|(now, offset)| hour_of(now, offset));
        let week = |room: &Room| {
            let mut week = room.week.clone();
            open_hour.inspect(|&hour| week.record(hour, room.hour));
            week
        };
        let (weeks, mut campus): (Vec<_>, _) =
            (self.rooms.values().map(week).collect(), Week::default());
        for week in &weeks {
            campus.include(week);
        }
        let rates = campus.rates();
        self.edition += 1;
        for (room, week) in self.rooms.values_mut().zip(weeks) {
            (room.live.rates, room.live.edition) = (week.correct(rates), self.edition);
        }
    }
}
