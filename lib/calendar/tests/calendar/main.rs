//! The crate as its callers see it, and the shorthand that its tests share.

#![cfg(test)]

mod events;
mod hours;
mod input;
mod limits;
mod locations;
mod outside_data;
mod rules;
mod zones;

use gleaner_calendar::{CalendarError, Intervals, Timetable};
use gleaner_units::{Instant, Span};
use jiff::Timestamp;

/// From the start of one date in UTC to the start of another.
fn dates(from: &str, until: &str) -> Span {
    Span { from: instant(&format!("{from}T00:00Z")), until: instant(&format!("{until}T00:00Z")) }
}

fn instant(text: &str) -> Instant {
    Instant::from_unix(text.parse::<Timestamp>().unwrap().as_second())
}

/// In this year, Paris changes its clocks on 28 March and 31 October.
fn year() -> Span {
    dates("2027-01-01", "2028-01-01")
}

fn print(instant: Instant, format: &str) -> String {
    Timestamp::from_second(instant.as_unix()).unwrap().strftime(format).to_string()
}

/// Formats intervals in UTC, such as `01-04 09:00-10:00, 01-05 23:00-01-06 01:00`.
fn show(intervals: &Intervals) -> String {
    let show = |span: &Span| {
        let is_one_day = print(span.from, "%F") == print(span.until, "%F");
        let until = print(span.until, if is_one_day { "%R" } else { "%m-%d %R" });
        format!("{}-{until}", print(span.from, "%m-%d %R"))
    };
    intervals.spans().iter().map(show).collect::<Vec<_>>().join(", ")
}

/// Wraps `body` in a calendar. `|` separates the lines of `body`, whose first line becomes line 2.
fn calendar(body: &str) -> String {
    format!("BEGIN:VCALENDAR|{body}END:VCALENDAR|").replace('|', "\r\n")
}

fn event(lines: &str) -> String {
    format!("BEGIN:VEVENT|{lines}|END:VEVENT|")
}

fn read(body: &str, window: Span) -> Result<Timetable, CalendarError> {
    Timetable::read(calendar(body).as_bytes(), None, window)
}

/// The calendar's busy times in [`year`].
fn busy(body: &str) -> String {
    show(&read(body, year()).unwrap().all())
}

fn refusal(body: &str) -> String {
    read(body, year()).unwrap_err().to_string()
}
