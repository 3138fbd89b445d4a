//! A zone that only its VTIMEZONE defines, such as Outlook's "Customized Time Zone".

use gleaner_units::Instant;

use super::{
    CalendarError,
    budget::Budget,
    component::Component,
    error::Cause,
    line::Line,
    rule::Rule,
    value::{self, Form, Time},
};
use crate::wall::{DAY, Wall};

/// A change of the clocks, between two offsets from UTC.
struct Change {
    at: Instant,
    before: i64,
    after: i64,
}

/// The changes in order. There is at least one.
pub(super) struct DefinedZone(Vec<Change>);

impl DefinedZone {
    /// Works out the changes up to `horizon`.
    pub fn parse(
        definition: &Component<'_>,
        horizon: Wall,
        budget: &Budget,
    ) -> Result<Self, CalendarError> {
        let mut changes = Vec::new();
        for observance in &definition.children {
            let before = offset(observance.required("TZOFFSETFROM")?)?;
            let after = offset(observance.required("TZOFFSETTO")?)?;
            let instant = |time: Time| match time.form {
                Form::Utc => time.wall.instant(0),
                Form::Local | Form::Date => time.wall.instant(before),
            };
            let mut add = |at| changes.push(Change { at, before, after });

            let line = observance.required("DTSTART")?;
            let start = line.time(line.times())?;
            add(instant(start));
            for line in observance.all("RDATE") {
                for text in line.items() {
                    add(instant(line.time(text)?));
                }
            }
            for rule in Rule::all(observance, start, budget)? {
                let end = rule.until.map_or(horizon, |until| match until.form {
                    Form::Date => until.wall + DAY,
                    Form::Local | Form::Utc => Wall::at(instant(until), before) + 1,
                });
                for wall in rule.expand(start.wall, start.wall..end.min(horizon), budget)? {
                    add(wall.instant(before));
                }
            }
        }
        if changes.is_empty() {
            return Err(Cause::Missing("VTIMEZONE", "STANDARD or DAYLIGHT").on(definition.line));
        }
        changes.sort_by_key(|change| change.at);
        Ok(Self(changes))
    }

    /// A time that is skipped or repeated takes the offset from before the change.
    pub fn instant(&self, wall: Wall) -> Instant {
        wall.instant(
            self.offset(|change| wall.instant(change.before.max(change.after)) >= change.at),
        )
    }

    pub fn wall(&self, instant: Instant) -> Wall {
        Wall::at(instant, self.offset(|change| instant >= change.at))
    }

    fn offset(&self, is_past: impl Fn(&Change) -> bool) -> i64 {
        let past = &self.0[..self.0.partition_point(is_past)];
        past.last().map_or(self.0[0].before, |change| change.after)
    }
}

fn offset(line: &Line<'_>) -> Result<i64, CalendarError> {
    let text = line.value()?;
    value::offset(text).ok_or_else(|| line.refuse(text, "an offset such as -0500"))
}
