//! How long events last, and how dates and overrides change a series.

use crate::{busy, event, read, show, year};

/// Mondays from 4 to 18 January, 09:00 to 10:00 in UTC.
const SERIES: &str = "UID:a|LOCATION:A|DTSTART;TZID=Europe/Paris:20270104T100000|DURATION:PT1H|\
                      RRULE:FREQ=WEEKLY;COUNT=3";

#[test]
fn events_last_as_long_as_they_say() {
    let eve = "DTSTART;TZID=Europe/Paris:20270327T120000";
    for (lines, expected) in [
        ("DTSTART:20270104T090000Z|DTEND:20270104T103000Z|TRANSP:TRANSPARENT", "01-04 09:00-10:30"),
        ("DTSTART:20270104T090000Z|DURATION:PT1H|STATUS:CANCELLED", ""),
        ("DTSTART:20270104T090000Z", ""),
        ("DTSTART;VALUE=DATE:20270104", "01-04 00:00-01-05 00:00"),
        ("DTSTART:20270104|DTEND:20270104", "01-04 00:00-01-05 00:00"),
        ("DTSTART:20270104|DURATION:P1W", "01-04 00:00-01-11 00:00"),
        ("DTSTART:20251201|DTEND:20260103|RRULE:FREQ=YEARLY;COUNT=2", "01-01 00:00-01-03 00:00"),
        (&format!("{eve}|DURATION:P1D"), "03-27 11:00-03-28 10:00"),
        (&format!("{eve}|DURATION:PT24H"), "03-27 11:00-03-28 11:00"),
        (&format!("{eve}|DTEND;TZID=Asia/Tokyo:20270327T210000"), "03-27 11:00-12:00"),
        ("DTSTART;TZID=Europe/Paris:20270328T023000|DTEND:20270328T030000", "03-28 01:30-02:00"),
    ] {
        assert_eq!(busy(&event(lines)), expected, "{lines}");
    }
}

#[test]
fn other_components_are_passed_over() {
    let task = "BEGIN:VTODO|DTSTART:soon|END:VTODO|";
    let class =
        event("DTSTART:20270104T090000Z|BEGIN:VALARM|DURATION:P1D|END:VALARM|DURATION:PT1H");
    assert_eq!(busy(&format!("{task}{class}")), "01-04 09:00-10:00");
}

#[test]
fn dates_are_added_to_a_series_and_taken_from_it() {
    for (lines, expected) in [
        ("EXDATE:20270104T090000Z,20270111T090000Z", ""),
        ("EXDATE;VALUE=DATE:20270104|EXDATE:20270111T100000", ""),
        ("EXDATE:20270104,20270111T100000Z", "01-11 09:00-10:00, "),
        ("EXDATE:20270104,20270111|RDATE:20270105T120000Z", "01-05 12:00-13:00, "),
        ("EXDATE:20270104,20270111|RDATE;VALUE=DATE:20270105", "01-05 09:00-10:00, "),
        ("EXDATE:20270104,20270111|RDATE:20270105T120000Z/PT2H", "01-05 12:00-14:00, "),
        ("EXDATE:20270104,20270111|RDATE:20270105T120000/20270105T121000", "01-05 11:00-11:10, "),
    ] {
        let found = busy(&event(&format!("{SERIES}|{lines}")));
        assert_eq!(found, format!("{expected}01-18 09:00-10:00"), "{lines}");
    }
}

#[test]
fn overrides_replace_occurrences() {
    let (one, future) =
        ("RECURRENCE-ID:20270111T090000Z", "RECURRENCE-ID;RANGE=THISANDFUTURE:20270111T090000Z");
    let (moved, cancelled) = ("DTSTART:20270112T140000Z|DURATION:PT2H", "STATUS:CANCELLED");
    let last = ", 01-18 09:00-10:00";
    let cases: [(&[[&str; 2]], String); 8] = [
        (&[[one, moved]], format!(", 01-12 14:00-16:00{last}")),
        (&[[one, "DTSTART:20270112T140000Z"]], format!(", 01-12 14:00-15:00{last}")),
        (&[[one, cancelled]], last.into()),
        (&[["RECURRENCE-ID;VALUE=DATE:20270111", cancelled]], last.into()),
        (&[[one, "SEQUENCE:2|STATUS:CANCELLED"], [one, moved]], last.into()),
        (&[[future, moved]], ", 01-12 14:00-16:00, 01-19 14:00-16:00".into()),
        (&[[future, cancelled]], String::new()),
        (
            &[[future, moved], ["RECURRENCE-ID:20270118T090000Z", cancelled]],
            ", 01-12 14:00-16:00".into(),
        ),
    ];
    for (overrides, expected) in cases {
        let events = overrides.iter().map(|lines| event(&format!("UID:a|{}", lines.join("|"))));
        let body: String = events.chain([event(SERIES)]).collect();
        assert_eq!(busy(&body), format!("01-04 09:00-10:00{expected}"), "{overrides:?}");
    }
}

#[test]
fn an_override_can_change_the_room() {
    let moved = "UID:a|RECURRENCE-ID;RANGE=THISANDFUTURE:20270111T090000Z|LOCATION:B|\
                 DTSTART:20270111T090000Z";
    let timetable = read(&(event(SERIES) + &event(moved)), year()).unwrap();
    assert_eq!(show(&timetable.at(&["A"])), "01-04 09:00-10:00");
    assert_eq!(show(&timetable.at(&["B"])), "01-11 09:00-10:00, 01-18 09:00-10:00");
}

#[test]
fn an_override_needs_no_parent() {
    let lines = "UID:a|RECURRENCE-ID:20270111T090000Z|DTSTART:20270111T090000Z|DURATION:PT1H";
    assert_eq!(busy(&event(lines)), "01-11 09:00-10:00");
}

#[test]
fn of_events_with_one_uid_all_the_latest_count() {
    let version = |sequence, day| event(&format!("UID:a|SEQUENCE:{sequence}|DTSTART:2027010{day}"));
    let body = [version(1, 1), version(2, 3), version(0, 6), version(2, 4)].concat();
    assert_eq!(busy(&body), "01-03 00:00-01-05 00:00");
}

#[test]
fn the_days_of_an_all_day_series_may_be_written_as_times() {
    let lines = "DTSTART:20270104|RRULE:FREQ=DAILY;UNTIL=20270106T000000Z|\
                 EXDATE;TZID=Asia/Tokyo:20270104T000000";
    let body = format!("X-WR-TIMEZONE:America/New_York|{}", event(lines));
    assert_eq!(busy(&body), "01-05 05:00-01-07 05:00");
}
