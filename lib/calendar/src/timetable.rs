//! When a calendar's events take place, looked up by room.

use std::collections::{BTreeMap, BTreeSet};

use gleaner_units::Span;

use crate::{CalendarError, Intervals, Zone, ical};

/// A calendar's events within a window of time.
///
/// A name matches a LOCATION if it equals the whole LOCATION, or one of its parts between `;` or `,`. Letter case, extra white
/// space and escapes are ignored.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Timetable {
    /// The events with no LOCATION.
    everywhere: Intervals,
    /// Sorted by LOCATION.
    located: Vec<(String, Intervals)>,
    /// For each normalised name, the indices in `located` that it matches.
    matches: BTreeMap<String, Vec<usize>>,
    assumed_utc: Option<usize>,
}

impl Timetable {
    /// Reads an iCalendar file. One unreadable event fails the whole file, because skipping it could open a room during a class.
    ///
    /// Dates and floating times are in `zone`, else in the calendar's
    /// `X-WR-TIMEZONE`, else in UTC.
    pub fn read(text: &[u8], zone: Option<&Zone>, window: Span) -> Result<Self, CalendarError> {
        let ical::Reading { mut busy, assumed_utc } = ical::read(text, zone, window)?;
        let everywhere = busy.remove("").unwrap_or_default();
        let mut matches = BTreeMap::<_, Vec<_>>::new();
        for (index, location) in busy.keys().enumerate() {
            let whole = key(location);
            let parts = whole.split(ical::SEPARATORS).map(str::trim);
            let names: BTreeSet<_> = parts.chain([whole.as_str()]).collect();
            for name in names.into_iter().filter(|name| !name.is_empty()) {
                matches.entry(name.to_owned()).or_default().push(index);
            }
        }
        Ok(Self { everywhere, located: busy.into_iter().collect(), matches, assumed_utc })
    }

    /// Every event.
    pub fn all(&self) -> Intervals {
        self.gather(0..self.located.len())
    }

    /// The events whose LOCATION matches one of the names, and those with none.
    pub fn at(&self, names: &[&str]) -> Intervals {
        self.gather(self.matching(names))
    }

    /// Whether any event of the whole file, in the window or not, matches the name.
    pub fn mentions(&self, name: &str) -> bool {
        self.matches.contains_key(&key(name))
    }

    /// The distinct LOCATIONs as their authors wrote them, without escapes, sorted.
    pub fn locations(&self) -> impl Iterator<Item = &str> {
        self.located.iter().map(|(location, _)| location.as_str())
    }

    /// Returns the LOCATIONs that match none of the names.
    pub fn locations_besides(&self, names: &[&str]) -> impl Iterator<Item = &str> {
        let matched = self.matching(names);
        let all = self.locations().enumerate();
        all.filter_map(move |(index, location)| (!matched.contains(&index)).then_some(location))
    }

    /// Returns the first line whose floating time or date was read as UTC for lack of a zone.
    pub fn assumed_utc(&self) -> Option<usize> {
        self.assumed_utc
    }

    fn matching(&self, names: &[&str]) -> BTreeSet<usize> {
        names.iter().filter_map(|name| self.matches.get(&key(name))).flatten().copied().collect()
    }

    fn gather(&self, indices: impl IntoIterator<Item = usize>) -> Intervals {
        let located = indices.into_iter().map(|index| &self.located[index].1);
        located.chain([&self.everywhere]).flat_map(Intervals::spans).copied().collect()
    }
}

/// Normalises a name, so that its different spellings compare equal.
fn key(name: &str) -> String {
    ical::unescape(name).to_lowercase().split_whitespace().collect::<Vec<_>>().join(" ")
}
