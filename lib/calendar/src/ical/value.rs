//! The values that properties have: times, durations, offsets and text.

use jiff::civil::Date;

use crate::wall::{DAY, HOUR, MINUTE, Wall, digits};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Form {
    Date,
    /// In the zone that its line names, or else floating.
    Local,
    Utc,
}

/// A date or time as it is written.
#[derive(Clone, Copy, Debug)]
pub(super) struct Time {
    pub wall: Wall,
    pub form: Form,
}

impl Time {
    pub const EXPECTED: &str = "a date or time such as 20270111 or 20270111T093000";

    /// Infers the form from the text, because `VALUE=DATE` is often omitted.
    pub fn parse(text: &str) -> Option<Self> {
        let (date, time) = text.split_at_checked(8)?;
        let (year, month, day) = (date.get(..4)?, date.get(4..6)?, date.get(6..)?);
        let midnight = Wall::from(Date::new(digits(year)?, digits(month)?, digits(day)?).ok()?);
        if time.is_empty() {
            return Some(Self { wall: midnight, form: Form::Date });
        }
        let time = time.strip_prefix(['T', 't'])?;
        let (time, form) =
            time.strip_suffix(['Z', 'z']).map_or((time, Form::Local), |time| (time, Form::Utc));
        (time.len() == 6).then_some(Self { wall: midnight + time_of_day(time)?, form })
    }
}

/// Parses `HHMM` or `HHMMSS` into seconds. A leap second becomes the next minute's first second.
fn time_of_day(text: &str) -> Option<i64> {
    let field = |text, most| digits(text).filter(|&number: &i64| number <= most);
    let second = if text.len() == 4 { 0 } else { field(text.get(4..)?, 60)? };
    Some(field(text.get(..2)?, 23)? * HOUR + field(text.get(2..4)?, 59)? * MINUTE + second)
}

/// Parses an offset such as `-0500` into seconds ahead of UTC.
pub(super) fn offset(text: &str) -> Option<i64> {
    match text.split_at_checked(1).filter(|(_, time)| matches!(time.len(), 4 | 6))? {
        ("+", time) => time_of_day(time),
        ("-", time) => time_of_day(time).map(|seconds| -seconds),
        _ => None,
    }
}

/// How long an event lasts.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Length {
    /// Calendar days, some of which have 23 or 25 hours.
    pub days: i64,
    /// Elapsed time, added after the days.
    pub seconds: i64,
}

impl Length {
    pub const EXPECTED: &str = "a duration such as PT1H30M or P1D";

    pub fn parse(text: &str) -> Option<Self> {
        let sign = if text.starts_with('-') { -1 } else { 1 };
        let text = text.strip_prefix(['+', '-']).unwrap_or(text).to_ascii_uppercase();
        let text = text.strip_prefix('P').filter(|text| !matches!(*text, "" | "T"))?;
        let (days, time) = text.split_once('T').unwrap_or((text, ""));
        Some(Self {
            days: sign * sum(days, &[('W', 7), ('D', 1)])?,
            seconds: sign * sum(time, &[('H', HOUR), ('M', MINUTE), ('S', 1)])?,
        })
    }

    /// Returns the length in seconds, assuming that the clocks do not change.
    pub fn nominal(self) -> i64 {
        self.days * DAY + self.seconds
    }
}

fn sum(mut rest: &str, units: &[(char, i64)]) -> Option<i64> {
    let mut total = 0;
    for &(unit, size) in units {
        let Some((count, after)) = rest.split_once(unit) else { continue };
        // Limiting counts to 32 bits keeps every later sum far from overflow.
        total += size * i64::from(digits::<u32>(count)?);
        rest = after;
    }
    rest.is_empty().then_some(total)
}

/// Unescapes a text value. A backslash that escapes nothing is kept.
pub(crate) fn unescape(value: &str) -> String {
    let mut characters = value.chars().peekable();
    let mut text = String::with_capacity(value.len());
    while let Some(character) = characters.next() {
        let escaped = characters.next_if(|&next| character == '\\' && r"\;,nN".contains(next));
        text.push(match escaped {
            Some('n' | 'N') => '\n',
            _ => escaped.unwrap_or(character),
        });
    }
    text
}
