//! One VEVENT, with its times parsed.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    CalendarError,
    budget::{Budget, Work},
    clock::{Mark, Moment, Stamp, Start},
    component::Component,
    error::Cause,
    line::Line,
    rule::Rule,
    value::{Form, Length, unescape},
    zones::Zones,
};
use crate::wall::DAY;

/// The separators in a LOCATION that names several rooms.
pub(crate) const SEPARATORS: [char; 2] = [';', ','];

/// Numbers the distinct LOCATIONs from 0.
#[derive(Clone, Copy)]
pub(super) struct LocationId(pub usize);

pub(super) type Locations = BTreeMap<String, LocationId>;

pub(super) struct Event<'a> {
    pub line: usize,
    pub uid: Option<&'a str>,
    pub sequence: i64,
    pub is_cancelled: bool,
    pub location: LocationId,
    pub start: Start,
    /// `None` if the event has neither DTEND nor DURATION.
    pub length: Option<Length>,
    pub rules: Box<[Rule]>,
    /// The RDATEs, with a length for those that are periods.
    pub extras: Vec<(Moment, Option<Length>)>,
    pub exclusions: BTreeSet<Mark>,
    pub replaces: Option<Replaced>,
}

/// A RECURRENCE-ID.
pub(super) struct Replaced {
    pub occurrence: Stamp,
    pub and_future: bool,
}

impl<'a> Event<'a> {
    pub fn parse(
        component: &'a Component<'a>,
        zones: &mut Zones<'a>,
        locations: &mut Locations,
        budget: &Budget,
    ) -> Result<Self, CalendarError> {
        if let Some(line) = component.all("EXRULE").next() {
            return Err(Cause::ExceptionRule.on(line.number));
        }
        let text = |name| component.optional(name)?.map_or(Ok(""), Line::value);
        let is_cancelled = text("STATUS")?.eq_ignore_ascii_case("CANCELLED");
        let recurrence_id = component.optional("RECURRENCE-ID")?;
        let start = zones.start(match (component.optional("DTSTART")?, recurrence_id) {
            // A cancelled occurrence needs only a RECURRENCE-ID, and no DTSTART.
            (None, Some(line)) if is_cancelled => line,
            _ => component.required("DTSTART")?,
        })?;

        let location = unescape(text("LOCATION")?).trim().to_owned();
        if !locations.contains_key(&location) {
            budget.spend(Work::Definition, location.split(SEPARATORS).count(), component.line)?;
        }
        let unused = LocationId(locations.len());

        Ok(Self {
            line: component.line,
            uid: Some(text("UID")?).filter(|uid| !uid.is_empty()),
            sequence: component.optional("SEQUENCE")?.map_or(Ok(0), sequence)?,
            is_cancelled,
            location: *locations.entry(location).or_insert(unused),
            length: length(component, &start, zones)?,
            rules: Rule::all(component, start.time, budget)?,
            extras: extras(component, &start, zones)?,
            exclusions: exclusions(component, &start, zones)?,
            replaces: recurrence_id.map(|line| replaced(line, zones)).transpose()?,
            start,
        })
    }

    /// Returns the event's length. `parent` is the event that this one overrides, if any.
    pub fn length(&self, parent: Option<&Self>) -> Length {
        let is_date = self.start.is_date();
        let inherited = parent.filter(|parent| parent.start.is_date() == is_date);
        let length = self.length.or(inherited.and_then(|parent| parent.length)).unwrap_or_default();
        // Holiday calendars often end an all-day event on the date on which it starts.
        if is_date && length.nominal() == 0 { Length { days: 1, seconds: 0 } } else { length }
    }
}

fn sequence(line: &Line<'_>) -> Result<i64, CalendarError> {
    match line.value()? {
        "" => Ok(0),
        text => text.parse().map_err(|_| line.refuse(text, "a whole number")),
    }
}

fn length<'a>(
    component: &'a Component<'a>,
    start: &Start,
    zones: &mut Zones<'a>,
) -> Result<Option<Length>, CalendarError> {
    let Some(line) = component.optional("DTEND")? else {
        let line = component.optional("DURATION")?;
        return line.map(|line| duration(line, line.times())).transpose();
    };
    let end = zones.stamp(line)?;
    let length = if start.is_date() && end.time.form == Form::Date {
        let days = (end.time.wall - start.time.wall) / DAY;
        (days >= 0).then_some(Length { days, seconds: 0 })
    } else {
        start.first().length_to(start.read(&end))
    };
    length.map(Some).ok_or_else(|| Cause::Backwards.on(line.number))
}

fn duration(line: &Line<'_>, text: &str) -> Result<Length, CalendarError> {
    let length = Length::parse(text).ok_or_else(|| line.refuse(text, Length::EXPECTED))?;
    if length.nominal() < 0 { Err(Cause::Backwards.on(line.number)) } else { Ok(length) }
}

fn extras<'a>(
    component: &'a Component<'a>,
    start: &Start,
    zones: &mut Zones<'a>,
) -> Result<Vec<(Moment, Option<Length>)>, CalendarError> {
    let mut extras = Vec::new();
    for line in component.all("RDATE") {
        let stamp = zones.stamps(line)?;
        for item in line.items() {
            let Some((from, end)) = item.split_once('/') else {
                extras.push((start.occurrence(&stamp(item)?), None));
                continue;
            };
            let from = start.read(&stamp(from)?);
            let length = if end.contains(['P', 'p']) {
                duration(line, end)?
            } else {
                let until = start.read(&stamp(end)?);
                from.length_to(until).ok_or_else(|| Cause::Backwards.on(line.number))?
            };
            extras.push((from, Some(length)));
        }
    }
    Ok(extras)
}

fn exclusions<'a>(
    component: &'a Component<'a>,
    start: &Start,
    zones: &mut Zones<'a>,
) -> Result<BTreeSet<Mark>, CalendarError> {
    let mut marks = BTreeSet::new();
    for line in component.all("EXDATE") {
        let stamp = zones.stamps(line)?;
        for item in line.items() {
            marks.insert(start.mark(&stamp(item)?));
        }
    }
    Ok(marks)
}

fn replaced<'a>(line: &'a Line<'a>, zones: &mut Zones<'a>) -> Result<Replaced, CalendarError> {
    let range = line.parameter("RANGE");
    if let Some(range) = range.filter(|range| !range.eq_ignore_ascii_case("THISANDFUTURE")) {
        return Err(line.refuse(range, "THISANDFUTURE, the only valid RANGE"));
    }
    Ok(Replaced { occurrence: zones.stamp(line)?, and_future: range.is_some() })
}
