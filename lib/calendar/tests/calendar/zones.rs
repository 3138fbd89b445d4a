//! Which zone a time is read in.

use gleaner_calendar::{Timetable, Zone};

use crate::{busy, calendar, event, show, year};

/// The clocks of Paris, as Outlook describes them.
fn definition(name: &str) -> String {
    format!(
        "BEGIN:VTIMEZONE|TZID:{name}|\
         BEGIN:STANDARD|DTSTART:16010101T030000|TZOFFSETFROM:+0200|TZOFFSETTO:+0100|\
         RRULE:FREQ=YEARLY;BYDAY=-1SU;BYMONTH=10|END:STANDARD|\
         BEGIN:DAYLIGHT|DTSTART:16010101T020000|TZOFFSETFROM:+0100|TZOFFSETTO:+0200|\
         RRULE:FREQ=YEARLY;BYDAY=-1SU;BYMONTH=3|END:DAYLIGHT|END:VTIMEZONE|"
    )
}

fn nightly(zone: &str) -> String {
    event(&format!(
        "DTSTART;TZID={zone}:20270101T023000|DURATION:PT1M|RRULE:FREQ=DAILY;BYHOUR=1,2,3"
    ))
}

#[test]
fn a_zone_is_the_same_however_it_is_given() {
    let paris = busy(&nightly("Europe/Paris"));
    assert!(paris.contains("03-28 00:30-00:31, 03-28 01:30-01:31, 03-28 23:30"), "the gap");
    assert!(paris.contains("10-30 23:30-23:31, 10-31 00:30-00:31, 10-31 02:30"), "the fold");
    for body in [
        nightly("EUROPE/paris"),
        nightly("\"Romance Standard Time\""),
        nightly("/mozilla.org/20070129_1/Europe/Paris"),
        nightly("Campus") + &definition("campus"),
        definition("EST") + &nightly("EST"),
        definition(r"(UTC+01:00) Madrid\, Paris") + &nightly("(UTC+01:00) Madrid, Paris"),
        definition("a;b") + &nightly("\"a;b\""),
        definition("Europe/Paris").replace("+0200", "+0500") + &nightly("Europe/Paris"),
    ] {
        assert!(busy(&body) == paris, "{body}");
    }
}

#[test]
fn a_defined_zone_can_give_up_summer_time() {
    let zone = definition("Campus").replace("BYMONTH=3", "BYMONTH=3;UNTIL=20260329T010000Z");
    let class = event("DTSTART;TZID=Campus:20270701T100000|DURATION:PT1H");
    assert_eq!(busy(&(zone + &class)), "07-01 09:00-10:00");
}

#[test]
fn floating_times_take_the_first_zone_that_there_is() {
    let tokyo: Zone = "Asia/Tokyo".parse().unwrap();
    for (zone, header, expected, assumed) in [
        (Some(&tokyo), "X-WR-TIMEZONE:Nowhere|", "01-04 01:00-02:00", None),
        (None, "X-WR-TIMEZONE:Europe/Paris|", "01-04 09:00-10:00", None),
        (None, "", "01-04 10:00-11:00", Some(3)),
    ] {
        let text = calendar(&format!("{header}{}", event("DTSTART:20270104T100000|DURATION:PT1H")));
        let timetable = Timetable::read(text.as_bytes(), zone, year()).unwrap();
        assert_eq!((show(&timetable.all()).as_str(), timetable.assumed_utc()), (expected, assumed));
    }
}

#[test]
fn each_calendar_of_a_file_has_its_own_zones() {
    let class = event("DTSTART;TZID=Campus:20270104T100000|DURATION:PT30M");
    let one = definition("Campus") + &class;
    let other = one.replace("+0100", "+0000");
    let found = busy(&format!("{one}END:VCALENDAR|\u{feff}BEGIN:VCALENDAR|{other}"));
    assert_eq!(found, "01-04 09:00-09:30, 01-04 10:00-10:30");
}
