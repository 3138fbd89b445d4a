//! Weekly windows such as "Mon-Fri, 19:00 to 07:30".

use std::{iter, ops::RangeInclusive};

use gleaner_units::Span;
use jiff::civil::Date;

use crate::{
    Intervals, Zone,
    excerpt::Excerpt,
    intervals::clip,
    wall::{DAY, HOUR, MINUTE, Wall, digits},
};

const DAY_NAMES: [&str; 7] =
    ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];

/// The unparsed fields of a window, as written in a manifest.
#[derive(Clone, Copy, Debug, Default)]
pub struct Written<'a> {
    /// Such as `Mon`, `Fri-Mon` or `Mon-Wed, Fri`. Every day if unset.
    pub days: Option<&'a str>,
    /// `H:MM` or `HH:MM`. 00:00 if unset.
    pub from: Option<&'a str>,
    /// 24:00 if unset, and on the next day if it is not after `from`.
    pub to: Option<&'a str>,
    /// The first date on which a window may start, as `YYYY-MM-DD`.
    pub start: Option<&'a str>,
    /// The last date on which a window may start.
    pub end: Option<&'a str>,
}

/// A weekly window, optionally limited to dates.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hours {
    /// A bit for each day on which a window starts, with Monday's the lowest.
    days: u8,
    /// `from` and `to` are seconds after that day's midnight.
    from: i64,
    to: i64,
    dates: RangeInclusive<Wall>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field}: {text} is not {expected}")]
pub struct HoursError {
    field: &'static str,
    text: Excerpt,
    expected: &'static str,
}

impl Hours {
    pub fn parse(written: Written<'_>) -> Result<Self, HoursError> {
        let Written { days, from, to, start, end } = written;
        let days = field("days", days, "a list of days such as Mon-Fri or Sat,Sun", weekdays)?;
        let from = field("from", from, "a time from 00:00 to 23:59", |text| {
            time(text).filter(|&time| time < DAY)
        })?;
        let to = field("to", to, "a time from 00:00 to 24:00", time)?;
        let first = field("start", start, "a date such as 2027-01-11", date)?;
        let first = first.unwrap_or(Wall::FIRST);
        let last = field("end", end, "a date such as 2027-01-22", date)?.unwrap_or(Wall::LAST);
        if let Some(end) = end.filter(|_| last < first) {
            let expected = "on or after the start";
            return Err(HoursError { field: "end", text: end.into(), expected });
        }

        let (from, to) = (from.unwrap_or(0), to.unwrap_or(DAY));
        let to = if to > from { to } else { to + DAY };
        Ok(Self { days: days.unwrap_or(0x7f), from, to, dates: first..=last })
    }

    /// Returns the open intervals within `window`. The cost grows with the number of days in `window`.
    ///
    /// Each edge is the first instant at which the local clock shows that time or a later one. So hours that are adjacent in
    /// local time stay adjacent on the nights when the clocks change.
    pub fn intervals(&self, zone: &Zone, window: Span) -> Intervals {
        let walls = Wall::around(window);
        // The hours of the day before may run past midnight.
        let first = (walls.start.floor(DAY) - DAY).max(*self.dates.start());
        let last = walls.end.min(*self.dates.end());
        let on = |day: Wall| Span {
            from: zone.reaching(day + self.from),
            until: zone.reaching(day + self.to),
        };
        iter::successors(Some(first), |&day| Some(day + DAY))
            .take_while(|&day| day <= last)
            .filter(|day| self.days & (1 << day.weekday()) != 0)
            .map(|day| clip(on(day), window))
            .collect()
    }
}

fn field<T>(
    field: &'static str,
    text: Option<&str>,
    expected: &'static str,
    parse: impl Fn(&str) -> Option<T>,
) -> Result<Option<T>, HoursError> {
    let malformed = |text: &str| HoursError { field, text: text.into(), expected };
    text.map(|text| parse(text.trim()).ok_or_else(|| malformed(text))).transpose()
}

fn weekdays(text: &str) -> Option<u8> {
    text.split(',').try_fold(0, |days, run| {
        let (first, last) = run.split_once('-').unwrap_or((run, run));
        let (first, last) = (weekday(first.trim())?, weekday(last.trim())?);
        let last = if last < first { last + 7 } else { last };
        Some((first..=last).fold(days, |days, day| days | 1 << (day % 7)))
    })
}

fn weekday(text: &str) -> Option<usize> {
    let is = |name: &str| name.eq_ignore_ascii_case(text);
    DAY_NAMES.iter().position(|name| is(name) || is(&name[..3]))
}

fn time(text: &str) -> Option<i64> {
    let (hour, minute) = text.split_once(':').filter(|(h, m)| h.len() <= 2 && m.len() == 2)?;
    let (hour, minute): (i64, i64) = (digits(hour)?, digits(minute)?);
    Some(hour * HOUR + minute * MINUTE).filter(|&time| minute < 60 && time <= DAY)
}

fn date(text: &str) -> Option<Wall> {
    let date: Date = text.parse().ok()?;
    // `jiff` also accepts other forms, and would silently drop a time of day.
    (date.year() >= 0 && date.to_string() == text).then(|| date.into())
}
