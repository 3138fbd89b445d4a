//! iCalendar (RFC 5545), as far as it says when and where events take place.
//!
//! Bytes become lines, lines become components, components become events, and
//! the events that share a UID are laid out as a series.
//!
//! The published crates are not suitable for a file that decides when a room is open. `calcard` reports no line numbers, skips
//! lines that it cannot read, and guesses a zone from its name instead of reading its VTIMEZONE. Both `calcard` and `rrule`
//! expand every rule from its first occurrence, and bring in a second date library with a second zone database.

mod budget;
mod clock;
mod component;
mod error;
mod event;
mod line;
mod recurrence;
mod rule;
mod series;
mod value;
mod vtimezone;
mod zones;

use std::collections::BTreeMap;

pub use error::{CalendarError, SIZE_LIMIT, WORK_LIMIT};
pub(crate) use event::SEPARATORS;
use gleaner_units::Span;

use self::{budget::Budget, error::Cause, event::Event, series::Layout, zones::Zones};
use crate::{Intervals, Zone};

pub(crate) use value::unescape;

pub(crate) struct Reading {
    /// The busy times of every LOCATION in the file. Events without a LOCATION are under the empty string.
    pub busy: BTreeMap<String, Intervals>,
    pub assumed_utc: Option<usize>,
}

pub(crate) fn read(
    text: &[u8],
    zone: Option<&Zone>,
    window: Span,
) -> Result<Reading, CalendarError> {
    if text.len() > SIZE_LIMIT {
        return Err(Cause::TooLarge.into());
    }
    let text = line::utf16_to_utf8(text);
    let calendars = component::calendars(&text)?;

    let budget = Budget::default();
    let mut zones = Zones::new(zone, window, &budget);
    let mut locations = event::Locations::default();
    let mut events = Vec::new();
    for calendar in &calendars {
        zones.enter(calendar)?;
        for component in calendar.children("VEVENT") {
            events.push(Event::parse(component, &mut zones, &mut locations, &budget)?);
        }
    }

    let mut layout = Layout::new(window, locations.len(), &budget);
    events.sort_by_key(|event| event.uid);
    for series in events.chunk_by(|one, next| one.uid.is_some() && one.uid == next.uid) {
        layout.add(series)?;
    }
    let busy = locations.into_iter().map(|(text, id)| (text, layout.take(id))).collect();
    Ok(Reading { busy, assumed_utc: zones.assumed_utc() })
}
