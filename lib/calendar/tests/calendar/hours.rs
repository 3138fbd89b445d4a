//! Weekly windows.

use gleaner_calendar::{Hours, Written};
use gleaner_units::Span;

use crate::{dates, show};

/// Splits `days|from|to|start|end` into its fields. An empty field is unset.
fn written(text: &str) -> Written<'_> {
    let field = |index| text.split('|').nth(index).filter(|field| !field.is_empty());
    Written { days: field(0), from: field(1), to: field(2), start: field(3), end: field(4) }
}

fn hours(text: &str, zone: &str, window: Span) -> String {
    show(&Hours::parse(written(text)).unwrap().intervals(&zone.parse().unwrap(), window))
}

#[test]
fn a_window_belongs_to_the_day_that_it_starts_on() {
    let monday_to_sunday = dates("2027-01-04", "2027-01-11");
    for (text, expected) in [
        ("", "01-04 00:00-01-11 00:00"),
        ("mon-WED, Friday", "01-04 00:00-01-07 00:00, 01-08 00:00-01-09 00:00"),
        ("Fri-Mon", "01-04 00:00-01-05 00:00, 01-08 00:00-01-11 00:00"),
        ("Tue|9:00|24:00", "01-05 09:00-01-06 00:00"),
        ("Tue|09:00|09:00", "01-05 09:00-01-06 09:00"),
        ("Sun|19:00|07:30", "01-04 00:00-07:30, 01-10 19:00-01-11 00:00"),
        ("|||2027-01-05|2027-01-06", "01-05 00:00-01-07 00:00"),
        ("|22:00|02:00||2027-01-03", "01-04 00:00-02:00"),
        ("|||9999-12-31", ""),
    ] {
        assert_eq!(hours(text, "UTC", monday_to_sunday), expected, "{text}");
    }
}

#[test]
fn an_edge_comes_when_the_clock_first_reaches_it() {
    let (spring, autumn) = (dates("2027-03-27", "2027-03-29"), dates("2027-10-30", "2027-11-01"));
    for (text, window, expected) in [
        ("Sat|19:00|07:30", spring, "03-27 18:00-03-28 05:30"),
        ("Sun|02:30|04:00", spring, "03-28 01:00-02:00"),
        ("Sun|01:00|02:30", spring, "03-28 00:00-01:00"),
        ("Sun|02:10|02:50", spring, ""),
        ("Sat|19:00|07:30", autumn, "10-30 17:00-10-31 06:30"),
        ("Sun|02:30|03:00", autumn, "10-31 00:30-02:00"),
    ] {
        assert_eq!(hours(text, "Europe/Paris", window), expected, "{text}");
    }
}

#[test]
fn an_error_begins_with_its_field() {
    for (text, expected) in [
        ("Mo", r#"days: "Mo" is not a list of days"#),
        ("Mon,", "days: "),
        ("Mon-Tue-Wed", "days: "),
        ("|24:00", "from: "),
        ("|9", "from: "),
        ("|+9:00", "from: "),
        ("||24:01", "to: "),
        ("||9:60", "to: "),
        ("|||2027-02-30", "start: "),
        ("|||2027-02-03T10:00", "start: "),
        ("||||20270203", "end: "),
        ("|||2027-02-03|2027-02-02", r#"end: "2027-02-02" is not on or after the start"#),
    ] {
        let error = Hours::parse(written(text)).unwrap_err().to_string();
        assert!(error.starts_with(expected), "{text}: {error}");
    }
}
