//! Computes the times at which a desktop is open from its policies' hours and calendars.

#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use gleaner_calendar::{Intervals, Timetable};
use gleaner_common::{
    clock::time,
    wording::{list, quote},
};
use gleaner_crds::{Calendar, CalendarEffect, Opening, Schedule};
use gleaner_policies::{
    hours::{self, ScheduleError},
    rules,
};
use gleaner_units::Span;

use crate::calendars::{self, Reading};

/// The most openings that an IdleHost's spec lists.
const MOST_OPENINGS: usize = 500;

/// One policy's schedule, worked out for the horizon.
pub struct ResolvedSchedule<'a> {
    schedule: &'a Schedule,
    /// The opening hours. `None` means always open.
    open: Option<Intervals>,
    closed: Intervals,
    calendars: Vec<Events<'a>>,
    pub faults: Vec<ScheduleError>,
    /// Warnings about likely mistakes in the policy.
    pub remarks: Vec<String>,
}

struct Events<'a> {
    calendar: &'a Calendar,
    timetable: &'a Timetable,
    is_campus_wide: bool,
}

impl<'a> ResolvedSchedule<'a> {
    /// Resolves a schedule. Invalid hours, or a calendar with no good version, keep the desktops closed for the whole horizon.
    /// `rooms` lists all rooms of the campus.
    pub fn of(
        schedule: &'a Schedule,
        readings: &'a [Reading],
        rooms: &BTreeSet<&str>,
        horizon: Span,
    ) -> Self {
        let (open, closed, calendars, faults, remarks) = Default::default();
        let mut resolved = Self { schedule, open, closed, calendars, faults, remarks };
        if let Err(ScheduleError { reason, cause }) = resolved.read_hours(horizon) {
            resolved.open = Some(Intervals::default());
            let effect = if has_closings(schedule) {
                resolved.closed = horizon.into();
                "The desktops stay closed."
            } else {
                "The desktops that it governs stay closed."
            };
            resolved.faults.push(ScheduleError { reason, cause: format!("{cause}. {effect}") });
            return resolved;
        }
        for (calendar, Reading { timetable, fault }) in schedule.calendars.iter().zip(readings) {
            let effect = if let Some(timetable) = timetable {
                let is_campus_wide = calendar.locations.is_some()
                    || rooms.iter().any(|room| timetable.mentions(room));
                let events = Events { calendar, timetable, is_campus_wide };
                resolved.remarks.extend(events.remarks(rooms));
                resolved.calendars.push(events);
                "The last good version stays in force."
            } else {
                resolved.closed = horizon.into();
                "The desktops stay closed."
            };
            resolved.faults.extend(fault.as_ref().map(|ScheduleError { reason, cause }| {
                let name = quote(&calendars::name(&calendar.source));
                ScheduleError {
                    reason,
                    cause: format!("Cannot read {name}: {}. {effect}", quote(cause)),
                }
            }));
        }
        resolved
    }

    fn read_hours(&mut self, horizon: Span) -> Result<(), ScheduleError> {
        let zone = hours::zone(self.schedule.time_zone.as_deref())?;
        let read = |field, list: &[_]| hours::intervals(field, list, &zone, horizon);
        rules::tariff(self.schedule, horizon)?;
        self.open = self.schedule.open.as_ref().map(|open| read("open", open)).transpose()?;
        self.closed = read("closed", &self.schedule.closed)?;
        Ok(())
    }

    fn events(
        &self,
        effect: CalendarEffect,
        room: Option<&str>,
    ) -> impl Iterator<Item = Intervals> {
        let calendars =
            self.calendars.iter().filter(move |events| events.calendar.effect == effect);
        calendars.map(move |events| {
            if events.is_campus_wide {
                events.timetable.at(&events.names_of(room))
            } else {
                events.timetable.all()
            }
        })
    }

    /// Whether the schedule has campus-wide calendars, and none of them mentions this room.
    pub fn lacks_room(&self, room: Option<&str>) -> bool {
        let mut campus_wide =
            self.calendars.iter().filter(|events| events.is_campus_wide).peekable();
        let knows = |events: &Events<'_>| {
            events.names_of(room).iter().any(|name| events.timetable.mentions(name))
        };
        campus_wide.peek().is_some() && !campus_wide.any(knows)
    }
}

impl Events<'_> {
    fn remarks(&self, rooms: &BTreeSet<&str>) -> impl Iterator<Item = String> + use<> {
        let name = quote(&calendars::name(&self.calendar.source));
        let names: Vec<_> = rooms.iter().flat_map(|&room| self.names_of(Some(room))).collect();
        let strays: Vec<_> = self.timetable.locations_besides(&names).collect();
        let effect = if self.is_campus_wide {
            "those events apply to no desktop"
        } else {
            "every event applies to all of the policy's desktops"
        };
        let strays = (!strays.is_empty()).then(|| {
            format!(
                "In {name}, no room matches the LOCATION {}, so {effect}.",
                quote(&list(&strays))
            )
        });
        let targets = self.calendar.locations.iter().flatten().map(|(_, room)| room.as_str());
        let unknown: BTreeSet<_> = targets.filter(|room| !rooms.contains(room)).collect();
        let unknown = (!unknown.is_empty()).then(|| {
            format!(
                "`locations` names rooms that have no desktop: {}.",
                quote(&list(&Vec::from_iter(unknown)))
            )
        });
        let zone = self
            .timetable
            .assumed_utc()
            .map(|line| format!("Line {line} of {name} is taken as UTC; set timeZone."));
        [unknown, strays, zone].into_iter().flatten()
    }

    fn names_of<'a>(&'a self, room: Option<&'a str>) -> Vec<&'a str> {
        let aliases =
            self.calendar.locations.iter().flatten().filter(|(_, of)| Some(of.as_str()) == room);
        aliases.map(|(alias, _)| alias.as_str()).chain(room).collect()
    }
}

fn has_closings(schedule: &Schedule) -> bool {
    !schedule.closed.is_empty() || !schedule.calendars.is_empty()
}

/// Returns the openings of a desktop in `room`. The governing policy sets the opening hours and how early the desktop is handed
/// back. Every policy that selects the desktop adds its closings.
pub fn openings(
    governing: &ResolvedSchedule<'_>,
    selecting: &[&ResolvedSchedule<'_>],
    room: Option<&str>,
    horizon: Span,
) -> Vec<Opening> {
    if governing.open.is_none() && !selecting.iter().any(|resolved| has_closings(resolved.schedule))
    {
        return vec![Opening::default()];
    }

    let hours = governing.open.clone().unwrap_or_else(|| horizon.into());
    let mut open =
        governing.events(CalendarEffect::Open, room).fold(hours, |open, more| open.union(&more));
    for resolved in selecting {
        let closings = resolved.events(CalendarEffect::Close, room);
        open = closings.fold(open.minus(&resolved.closed), |open, closed| open.minus(&closed));
    }
    // The end of the horizon counts as a closing, because a real closing may follow right after it.
    let open = open.within(horizon).ending_early(governing.schedule.hand_back.0);
    let opening =
        |span: &Span| Opening { from: Some(time(span.from)), until: Some(time(span.until)) };
    open.spans().iter().take(MOST_OPENINGS).map(opening).collect()
}
