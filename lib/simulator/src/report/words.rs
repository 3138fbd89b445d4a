//! Formats numbers, times and names for the report.

pub(super) use gleaner_text::words::{grouped as count, shortened};
use gleaner_units::{Instant, Percent};
use jiff::Timestamp;

pub(super) fn hours(seconds: f64) -> String {
    let hours = seconds / 3_600.0;
    if hours > 0.0 && hours < 100.0 { format!("{hours:.1}") } else { count(hours) }
}

pub(super) fn length(seconds: f64) -> String {
    match seconds {
        ..60.0 => format!("{seconds:.0} s"),
        ..3_600.0 => format!("{:.0} min", seconds / 60.0),
        ..86_400.0 => format!("{:.1} h", seconds / 3_600.0).replace(".0", ""),
        _ => format!("{:.1} d", seconds / 86_400.0).replace(".0", ""),
    }
}

/// Formats a percentage, with one decimal below 10%.
pub(super) fn percent(fraction: f64) -> String {
    match 100.0 * fraction {
        percent @ ..9.95 => format!("{percent:.1}%"),
        percent => format!("{percent:.0}%"),
    }
}

pub(super) fn between(from: Percent, until: Percent) -> String {
    format!("{}–{until}", from.to_string().trim_end_matches('%'))
}

/// Formats an instant in UTC.
pub(super) fn moment(instant: Instant, format: &str) -> String {
    let time = Timestamp::from_second(instant.as_unix());
    time.map_or_else(|_| "a far date".to_owned(), |time| time.strftime(format).to_string())
}
