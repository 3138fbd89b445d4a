//! Formats times and numbers for the pages.

use gleaner_common::clock;
use gleaner_text::words::grouped;
use gleaner_units::{Duration, Instant};
use jiff::{Timestamp, civil::DateTime};

use crate::Scene;

impl Scene<'_> {
    /// Converts a time to the campus's time zone.
    pub(crate) fn local(&self, time: Instant) -> DateTime {
        clock::local(time, self.zone)
    }

    /// Formats a time as `19:00` if it is today, and otherwise as `Mon 1 Mar 19:00`.
    pub(crate) fn format_time(&self, time: Instant) -> String {
        let local = self.local(time);
        let is_today = local.date() == self.local(self.now).date();
        local.strftime(if is_today { "%R" } else { "%a %-d %b %R" }).to_string()
    }

    /// Rewrites the timestamps in a status message in the pages' format.
    pub(crate) fn with_local_times(&self, message: &str) -> String {
        let localize = |word: &str| {
            let time = word.trim_end_matches([' ', '.', ',', ';']);
            time.parse::<Timestamp>().map_or_else(
                |_| word.to_owned(),
                |it| self.format_time(Instant::from_unix(it.as_second())) + &word[time.len()..],
            )
        };
        message.split_inclusive(' ').map(localize).collect()
    }
}

/// Formats a number with thousands separators, such as `12,345`.
pub fn number(value: impl TryInto<u64>) -> String {
    grouped(value.try_into().unwrap_or(0))
}

pub fn count(amount: usize, noun: &str) -> String {
    format!("{} {noun}{}", number(amount), if amount == 1 { "" } else { "s" })
}

/// Formats a number of hours, with decimals only below 10.
pub fn hours(hours: f64) -> String {
    match hours {
        ..=0.0 => "0".to_owned(),
        ..0.01 => "< 0.01".to_owned(),
        ..10.0 => format!("{hours:.2}"),
        _ => grouped(hours),
    }
}

pub fn in_hours(seconds: u64) -> String {
    hours(Duration::from_secs(seconds).as_hours())
}

/// Returns a rounded percentage of at most 100, or 0 if `whole` is 0.
pub fn percent(part: u64, whole: u64) -> u64 {
    part.saturating_mul(100).saturating_add(whole / 2).checked_div(whole).unwrap_or(0).min(100)
}

pub fn room(name: &str) -> &str {
    if name.is_empty() { "No room label" } else { name }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_as_exact_as_a_reader_needs() {
        assert_eq!([0.0, 0.004, 1.5, 12_345.6].map(hours), ["0", "< 0.01", "1.50", "12,346"]);
        assert_eq!([percent(2, 3), percent(1, 0), percent(u64::MAX, 1)], [67, 0, 100]);
    }
}
