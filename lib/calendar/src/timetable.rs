//! When a calendar's events take place, looked up by room.

use std::collections::{BTreeMap, BTreeSet};

use gleaner_units::Span;

use crate::{CalendarError, Intervals, Zone, ical};

/// What a calendar says of a window of time.
///
/// A name matches a LOCATION if it equals the whole of it, or one of its parts
/// between `;` or `,`. Letter case, spare white space and escapes do not count.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Timetable {
    /// The events with no LOCATION.
    everywhere: Intervals,
    /// Sorted by LOCATION.
    located: Vec<(String, Intervals)>,
    /// For the key of each name that matches, where in `located` it does.
    matches: BTreeMap<String, Vec<usize>>,
    assumed_utc: Option<usize>,
}

impl Timetable {
    /// Reads an iCalendar file. An event that cannot be read fails the whole
    /// of it, since to pass over one would open a room during a class.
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

    /// Those of them that none of the names matches.
    pub fn locations_besides(&self, names: &[&str]) -> impl Iterator<Item = &str> {
        let matched = self.matching(names);
        self.locations()
            .enumerate()
            .filter(move |(index, _)| !matched.contains(index))
            .map(|(_, location)| location)
    }

    /// The first line with a floating time or date that had no zone to be read in.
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

/// What all the spellings of a name have in common.
fn key(name: &str) -> String {
    ical::unescape(name).to_lowercase().split_whitespace().collect::<Vec<_>>().join(" ")
}
