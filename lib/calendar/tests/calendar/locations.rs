//! Which events a room's name finds.

use gleaner_calendar::Timetable;

use crate::{event, read, show, year};

fn timetable() -> Timetable {
    let events = [
        r"DTSTART:20270101T010000Z|LOCATION:Lab  A\, Étage 2",
        r#"DTSTART:20270101T020000Z|LOCATION;ALTREP="cid:b":Lab B\; Lab C"#,
        "DTSTART:20270101T030000Z|LOCATION: ",
        "DTSTART:20200101T040000Z|LOCATION:Attic",
    ];
    read(&events.map(|lines| event(&format!("{lines}|DURATION:PT1M"))).concat(), year()).unwrap()
}

#[test]
fn a_name_matches_a_whole_location_or_a_part() {
    let cases: [(&[&str], &str); 6] = [
        (&[" lab a,  éTAGE 2"], "01-01 01:00-01:01, "),
        (&[r"Lab A\, Étage 2"], "01-01 01:00-01:01, "),
        (&["LAB C"], "01-01 02:00-02:01, "),
        (&["Lab A", "Lab B"], "01-01 01:00-01:01, 01-01 02:00-02:01, "),
        (&["Lab", ""], ""),
        (&[], ""),
    ];
    for (names, located) in cases {
        assert_eq!(
            show(&timetable().at(names)),
            format!("{located}01-01 03:00-03:01"),
            "{names:?}"
        );
    }
}

#[test]
fn rooms_are_known_even_with_no_event_in_the_window() {
    let timetable = timetable();
    assert!(timetable.mentions("attic") && !timetable.mentions("Cellar"));
    assert!(timetable.locations().eq(["Attic", "Lab  A, Étage 2", "Lab B; Lab C"]));
}
