//! `gleaner timetable`, run as a user runs it, with no cluster in reach.

#![cfg(test)]

use std::{fs, process::Command};

const TERM: &str = "BEGIN:VCALENDAR
BEGIN:VEVENT
DTSTART:20270111T090000
DTEND:20270111T110000
RRULE:FREQ=WEEKLY
LOCATION:Lab A
END:VEVENT
BEGIN:VEVENT
DTSTART:20270111T100000Z
DURATION:PT1H
LOCATION:Lab B
END:VEVENT
END:VCALENDAR
";

/// Returns the exit code, the standard output and the standard error.
fn timetable(calendar: &str, options: &[&str]) -> (i32, String, String) {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("term.ics"), calendar).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_gleaner"));
    command.current_dir(&directory).env("KUBECONFIG", "missing");
    let output = command.args(["timetable", "term.ics"]).args(options).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

fn first_day(options: &[&str]) -> (i32, String, String) {
    timetable(TERM, &[&["--from=2027-01-11", "--to=2027-01-12T00:00:00Z"], options].concat())
}

#[test]
fn busy_times_are_merged_and_printed_in_utc_in_each_form() {
    let (start, end) = ("2027-01-11T08:00:00Z", "2027-01-11T11:00:00Z");
    let printed = |format| first_day(&["--zone=Europe/Paris", "-o", format]).1;
    assert_eq!(
        first_day(&["--zone=Europe/Paris"]),
        (0, format!("start,end\n{start},{end}\n"), String::new())
    );
    assert_eq!(printed("table"), format!("START                  END\n{start}   {end}\n"));
    let json: serde_json::Value = serde_json::from_str(&printed("json")).unwrap();
    assert_eq!(json, serde_json::json!([{"start": start, "end": end}]));
    assert!(printed("yaml").contains(&format!("start: \"{start}\"\n")));
}

#[test]
fn a_room_has_its_own_events_and_a_misspelt_one_is_pointed_out() {
    let of = |room| first_day(&["--zone=UTC", "--room", room]);
    assert_eq!(of("lab b").1, "start,end\n2027-01-11T10:00:00Z,2027-01-11T11:00:00Z\n");
    let (_, output, complaint) = of("Lab C");
    assert_eq!(output, "start,end\n");
    assert!(complaint.contains(r#"["Lab A", "Lab B"]"#), "{complaint}");
}

#[test]
fn a_time_with_no_zone_is_pointed_out() {
    assert!(first_day(&[]).2.contains("term.ics: line 3 has no time zone"));
}

#[test]
fn bad_input_is_named_and_prints_nothing() {
    let cases = [
        (
            timetable(&TERM.replace("WEEKLY", "OFTEN"), &["--from=2027-01-11", "--to=2027-01-12"]),
            "term.ics: line 5: ",
        ),
        (
            timetable(TERM, &["--from=monday", "--to=2027-01-12"]),
            "--from: \"monday\" is not a time",
        ),
        (timetable(TERM, &["--from=2027-01-12", "--to=2027-01-11"]), "--to must be later"),
        (first_day(&["--zone=Paris"]), "\"Paris\" is not a time zone"),
    ];
    for ((code, output, complaint), words) in cases {
        assert!(
            code != 0 && output.is_empty() && complaint.contains(words),
            "{words}: {complaint}"
        );
    }
}
