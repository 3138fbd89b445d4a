//! Calendars that are huge, or whose rules have no bound.

use gleaner_calendar::{SIZE_LIMIT, Timetable};
use gleaner_units::{Instant, Span};

use crate::{dates, event, read, refusal, show, year};

const TOO_MUCH: &str = "expanding the calendar exceeds the limit of 100 million steps";

fn since_1601(rule: &str) -> String {
    event(&format!("DTSTART:16010101T090000Z|DURATION:PT1H|RRULE:FREQ={rule}"))
}

#[test]
fn an_oversized_file_is_refused_unread() {
    let error = Timetable::read(&vec![0; SIZE_LIMIT + 1], None, year()).unwrap_err();
    assert_eq!(error.to_string(), "the calendar is larger than the limit of 16 MiB");
}

#[test]
fn the_past_of_a_rule_is_skipped() {
    let day = dates("2027-01-04", "2027-01-05");
    for (rule, copies, expected) in [
        ("DAILY", 1_000, "01-04 09:00-10:00"),
        ("DAILY;COUNT=200000", 1_000, "01-04 09:00-10:00"),
        ("DAILY;BYDAY=MO;COUNT=4000000000", 1_000, "01-04 09:00-10:00"),
        ("DAILY;BYMONTH=2;BYMONTHDAY=30", 1_000, ""),
        ("YEARLY;INTERVAL=4000000000", 1, ""),
        ("SECONDLY;COUNT=4000000000", 1, ""),
        ("SECONDLY;BYMONTH=2;BYMONTHDAY=30;COUNT=1", 1, ""),
        ("SECONDLY", 1, "01-04 00:00-01-05 00:00"),
    ] {
        let timetable = read(&since_1601(rule).repeat(copies), day).unwrap();
        assert_eq!(show(&timetable.all()), expected, "{rule}");
    }
}

/// A rule that recurs every second of every weekday. It exceeds the budget before any occurrence is listed.
fn flood() -> String {
    let up_to = |end: u8| (0..end).map(|n| n.to_string()).collect::<Vec<_>>().join(",");
    let (hours, sixty) = (up_to(24), up_to(60));
    format!("YEARLY;BYDAY=MO,TU,WE,TH,FR;BYHOUR={hours};BYMINUTE={sixty};BYSECOND={sixty}")
}

#[test]
fn too_much_work_is_refused_with_the_line_and_the_limit() {
    let error = refusal(&since_1601(&flood()));
    assert!(error.starts_with(&format!("line 5: {TOO_MUCH}")), "{error}");
}

#[test]
fn the_rules_of_a_zone_draw_on_the_same_budget() {
    let error = refusal(&format!(
        "BEGIN:VTIMEZONE|TZID:Campus|BEGIN:STANDARD|RRULE:FREQ={}|DTSTART:16010101T000000|\
         TZOFFSETFROM:+0000|TZOFFSETTO:+0100|END:STANDARD|END:VTIMEZONE|{}",
        flood(),
        event("DTSTART;TZID=Campus:20270104T090000"),
    ));
    assert!(error.starts_with(&format!("line 5: {TOO_MUCH}")), "{error}");
}

#[test]
fn nothing_overflows_at_the_ends_of_time() {
    let always = Span { from: Instant::from_unix(i64::MIN), until: Instant::NEVER };
    for (lines, spans) in [
        ("DTSTART:00000101|RRULE:FREQ=YEARLY;UNTIL=99991231T235959Z", 10_000),
        ("DTSTART;TZID=Asia/Tokyo:99991229T235959|DURATION:P4000000000W|RRULE:FREQ=DAILY", 1),
        ("DTSTART:99991201|RRULE:FREQ=MONTHLY;INTERVAL=4000000000", 1),
    ] {
        assert_eq!(read(&event(lines), always).unwrap().all().spans().len(), spans, "{lines}");
    }
}

#[test]
fn a_campus_of_fifty_thousand_weekly_classes_fits() {
    let class = |n: usize| {
        let (room, day, hour) = (n / 25, 4 + n % 5, 10 + n / 5 % 5);
        event(&format!(
            "UID:{n}|LOCATION:R{room}|DTSTART;TZID=Europe/Paris:2027010{day}T{hour}0000|\
             DURATION:PT50M|RRULE:FREQ=WEEKLY;COUNT=30"
        ))
    };
    let body: String = (0..50_000).map(class).collect();
    let timetable = read(&body, dates("2027-03-01", "2027-03-15")).unwrap();
    assert_eq!(timetable.at(&["R1999"]).spans().len(), 50);
}
