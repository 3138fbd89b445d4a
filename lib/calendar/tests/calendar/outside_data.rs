//! Real calendars, kept beside the checkout, against answers worked out elsewhere.

use std::{
    fs,
    path::{Path, PathBuf},
};

use gleaner_calendar::Timetable;
use gleaner_units::Span;

use crate::{dates, instant};

fn data(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/data").join(path)
}

fn rows(path: &Path) -> Vec<Vec<String>> {
    let text = fs::read_to_string(path).unwrap();
    text.lines().skip(1).map(|row| row.split(',').map(String::from).collect()).collect()
}

fn span(fields: &[String]) -> Span {
    Span { from: instant(&fields[0]), until: instant(&fields[1]) }
}

#[test]
#[ignore = "needs outside data"]
fn exported_calendars_give_the_expected_intervals() {
    let folder = data("formats/calendars");
    for row in rows(&folder.join("windows.csv")) {
        let (file, window, zone) = (folder.join(&row[0]), span(&row[1..]), row[3].parse().unwrap());
        let timetable = Timetable::read(&fs::read(&file).unwrap(), Some(&zone), window).unwrap();
        let expected = rows(&file.with_extension("expected.csv"));
        let expected: Vec<_> = expected.iter().map(|row| span(row)).collect();
        assert_eq!(timetable.all().spans(), expected, "{}", row[0]);
    }
}

#[test]
#[ignore = "needs outside data"]
fn every_room_of_the_campus_timetables_has_classes() {
    for file in ["campus-autumn/timetable.ics", "campus-winter/timetable.ics"] {
        let file = data(file);
        let window = dates("2010-01-01", "2030-01-01");
        let timetable = Timetable::read(&fs::read(file).unwrap(), None, window).unwrap();
        assert_ne!(timetable.locations().count(), 0);
        assert!(timetable.locations().all(|room| !timetable.at(&[room]).spans().is_empty()));
    }
}
