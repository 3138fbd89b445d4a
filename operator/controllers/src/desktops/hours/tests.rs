use std::sync::Arc;

use gleaner_units::Instant;
use jiff::Timestamp;
use serde_json::{Value, from_value, json};

use super::*;

/// From Friday 26 to Monday 29 March 2027. Paris moves its clocks on the Sunday.
fn horizon() -> Span {
    let at = |text: &str| Instant::from_unix(text.parse::<Timestamp>().unwrap().as_second());
    Span { from: at("2027-03-26T00:00:00Z"), until: at("2027-03-30T00:00:00Z") }
}

/// A calendar with an event from 10:00 to 12:00 UTC on each of these days, at these places.
fn calendar(events: &[(u8, &str)]) -> Reading {
    let event = |(day, place): &(u8, &str)| {
        let times = format!("DTSTART:202703{day}T100000Z\nDTEND:202703{day}T120000Z");
        format!("BEGIN:VEVENT\nUID:{day}\n{times}\nLOCATION:{place}\nEND:VEVENT\n")
    };
    let events: Vec<_> = events.iter().map(event).collect();
    let text = format!("BEGIN:VCALENDAR\n{}END:VCALENDAR\n", events.concat());
    let timetable = Timetable::read(text.as_bytes(), None, horizon()).unwrap();
    Reading { timetable: Some(Arc::new(timetable)), fault: None }
}

fn resolved<'a>(schedule: &'a Schedule, readings: &'a [Reading]) -> ResolvedSchedule<'a> {
    ResolvedSchedule::of(schedule, readings, &["a", "b"].into(), horizon())
}

fn schedule(mut written: Value) -> Schedule {
    written.as_object_mut().unwrap().entry("handBack").or_insert(json!("0s"));
    from_value(written).unwrap()
}

/// The openings under these policies, of which the first governs, as UTC days and times.
fn open(policies: &[Value], readings: &[Reading], room: &str) -> Vec<String> {
    let schedules: Vec<_> = policies.iter().cloned().map(schedule).collect();
    let schedules: Vec<_> = schedules.iter().map(|schedule| resolved(schedule, readings)).collect();
    let words = |Opening { from, until }| match from.zip(until) {
        Some((from, until)) => {
            format!("{} to {}", from.0.strftime("%a %R"), until.0.strftime("%a %R"))
        }
        None => "always".to_owned(),
    };
    let selecting: Vec<_> = schedules.iter().collect();
    openings(&schedules[0], &selecting, Some(room), horizon()).into_iter().map(words).collect()
}

#[test]
fn with_no_hours_a_desktop_is_open_for_good() {
    assert_eq!(open(&[json!({})], &[], "a"), ["always"]);
    assert_eq!(open(&[json!({"open": []})], &[], "a"), [""; 0]);
}

#[test]
fn nights_join_the_weekend_across_a_change_of_the_clocks_and_end_early() {
    let hours = json!([{"days": "Mon-Fri", "from": "19:00", "to": "07:30"}, {"days": "Sat-Sun"}]);
    assert_eq!(
        open(&[json!({"timeZone": "Europe/Paris", "open": hours, "handBack": "15m"})], &[], "a"),
        ["Fri 00:00 to Fri 06:15", "Fri 18:00 to Sun 21:45", "Mon 17:00 to Mon 23:45"]
    );
}

#[test]
fn closings_add_up_and_only_the_governing_policy_opens() {
    let governing =
        json!({"timeZone": "UTC", "open": [{"days": "Fri-Sun"}], "closed": [{"days": "Fri"}]});
    let exams =
        json!({"timeZone": "UTC", "closed": [{"start": "2027-03-28", "end": "2027-03-28"}]});
    let overruled = json!({"timeZone": "UTC", "open": [{"days": "Mon"}]});
    assert_eq!(open(&[governing, exams, overruled], &[], "a"), ["Sat 00:00 to Sun 00:00"]);
}

fn with_calendar(mut calendar: Value) -> Value {
    calendar["url"] = json!("http://timetable");
    json!({"open": [], "calendars": [calendar]})
}

#[test]
fn a_calendar_that_names_rooms_concerns_each_by_its_location() {
    let opens = |calendar: Value, events, room| {
        open(&[with_calendar(calendar)], &[self::calendar(events)], room)
    };
    let (friday, saturday) = ("Fri 10:00 to Fri 12:00", "Sat 10:00 to Sat 12:00");
    let plain = || json!({"effect": "Open"});
    let mapped = || json!({"effect": "Open", "locations": {"Lab 1": "b"}});
    assert_eq!(opens(plain(), &[(26, "Lab 1"), (27, "Lab 2")], "b"), [friday, saturday]);
    assert_eq!(opens(plain(), &[(26, "A"), (27, "Lab 2")], "a"), [friday]);
    assert_eq!(opens(plain(), &[(26, "A"), (27, "")], "b"), [saturday]);
    assert_eq!(opens(mapped(), &[(26, "Lab 1"), (27, "Lab 2")], "b"), [friday]);
    assert_eq!(opens(mapped(), &[(26, "Lab 1"), (27, "Lab 2")], "a"), [""; 0]);
}

#[test]
fn a_room_that_no_event_names_is_noticed() {
    let schedule = schedule(with_calendar(json!({"locations": {"Lab 1": "b"}})));
    let readings = [calendar(&[(11, "Lab 1")])];
    assert_eq!(
        [Some("a"), Some("b"), None].map(|room| resolved(&schedule, &readings).lacks_room(room)),
        [true, false, true]
    );
}

#[test]
fn a_broken_calendar_stays_as_it_was_and_with_no_good_version_closes() {
    let policy = [json!({"calendars": [{"url": "http://timetable"}]})];
    let fault = Some(ScheduleError { reason: "CalendarInvalid", cause: "line 3: bad".into() });
    let stale = [Reading { fault: fault.clone(), ..calendar(&[(26, "a")]) }];
    assert_eq!(open(&policy, &stale, "a"), ["Fri 00:00 to Fri 10:00", "Fri 12:00 to Tue 00:00"]);
    assert_eq!(
        resolved(&schedule(policy[0].clone()), &stale).faults[0].cause,
        "Cannot read http://timetable: line 3: bad. The last good version stays in force."
    );
    assert_eq!(open(&policy, &[Reading { timetable: None, fault }], "a"), [""; 0]);
}

#[test]
fn hours_that_cannot_be_understood_close_and_are_named() {
    let backwards = json!([{}, {"start": "2027-02-01", "end": "2027-01-01"}]);
    let cases = [
        (json!({"timeZone": "Europe/Pariss", "closed": [{"days": "Mon"}]}), "timeZone: "),
        (json!({"timeZone": "UTC", "closed": backwards}), "closed[1].end: "),
    ];
    for (policy, field) in cases {
        let cause = resolved(&schedule(policy.clone()), &[]).faults.remove(0).cause;
        assert!(cause.starts_with(field), "{cause}");
        assert_eq!(open(&[json!({}), policy], &[], "a"), [""; 0]);
    }
}

#[test]
fn a_faulty_policy_with_no_closings_closes_only_what_it_governs() {
    let faulty = json!({"timeZone": "Paris"});
    assert_eq!(open(&[json!({}), faulty.clone()], &[], "a"), ["always"]);
    assert_eq!(open(&[faulty, json!({})], &[], "a"), [""; 0]);
}

#[test]
fn a_location_or_an_alias_that_leads_to_no_room_is_remarked_on() {
    let remarks = |calendar: Value, events| {
        resolved(&schedule(with_calendar(calendar)), &[self::calendar(events)]).remarks
    };
    assert_eq!(
        remarks(json!({"locations": {"Lab B": "bb"}}), &[(26, "Lab B"), (27, "B")]),
        [
            "`locations` names rooms that have no desktop: bb.",
            "In http://timetable, no room matches the LOCATION Lab B, so those events apply to no desktop.",
        ]
    );
    assert!(
        remarks(json!({}), &[(26, "Lab Z")])[0]
            .ends_with("applies to all of the policy's desktops.")
    );
    assert_eq!(remarks(json!({"locations": {"Lab B": "b"}}), &[(26, "Lab B"), (27, "A")]), [""; 0]);
}
