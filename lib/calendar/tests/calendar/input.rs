//! Files that are untidy but clear, and files that are wrong.

use gleaner_calendar::{CalendarError, Timetable};
use proptest::{prelude::*, sample::Index, test_runner::RngSeed};

use crate::{calendar, event, refusal, year};

fn clean() -> String {
    calendar(&event(
        "LOCATION:cœur é|DTSTART;TZID=Europe/Paris:20270104T100000|DURATION:PT1H|\
         RRULE:FREQ=MONTHLY;BYDAY=1MO;UNTIL=20270601T000000Z|EXDATE:20270201",
    ))
}

fn read(bytes: &[u8]) -> Result<Timetable, CalendarError> {
    Timetable::read(bytes, None, year())
}

#[test]
fn untidy_files_read_the_same_as_a_clean_one() {
    let clean = clean();
    let marked = format!("\u{feff}{clean}");
    let fold_everywhere = |byte| match byte {
        b'\r' | b'\n' => vec![byte],
        _ => vec![byte, b'\n', b'\t'],
    };
    for (what, bytes) in [
        ("UTF-8 with a mark", marked.clone().into_bytes()),
        ("UTF-16LE", marked.encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("UTF-16BE", marked.encode_utf16().flat_map(u16::to_be_bytes).collect()),
        ("LF", clean.replace('\r', "").into()),
        ("CR", clean.replace('\n', "").into()),
        ("lower case", clean.to_lowercase().into()),
        ("blank lines", format!("\n \n{}", clean.replace('\n', "\n\n")).into()),
        ("no last newline", clean.trim_end().into()),
        ("folds", clean.bytes().flat_map(fold_everywhere).collect()),
    ] {
        assert_eq!(read(&bytes), Ok(read(clean.as_bytes()).unwrap()), "{what}");
    }
}

#[test]
fn what_is_no_calendar_is_refused() {
    for (text, expected) in [
        ("", "line 1: the file is empty"),
        ("\n<!DOCTYPE html>\n<title>Sign in", r#"line 2: "<!DOCTYPE html>" is not iCalendar"#),
        ("BEGIN:VCALENDAR\nBEGIN:VEVENT\nDTST", "line 3: the file is cut short"),
        ("BEGIN:VCALENDAR\nBEGIN:VEVENT\nEND:VCALENDAR", r#"line 3: "END:VCALENDAR" does not"#),
    ] {
        let error = read(text.as_bytes()).unwrap_err().to_string();
        assert!(error.starts_with(expected), "{error}");
    }
}

#[test]
fn a_file_that_is_cut_anywhere_is_refused() {
    let clean = clean();
    for length in 0..clean.trim_end().len() {
        assert!(read(&clean.as_bytes()[..length]).is_err(), "{length}");
    }
}

#[test]
fn a_fault_is_reported_with_its_physical_line() {
    for (line, expected) in [
        ("DTEND:20270230", r#""20270230" is not a date"#),
        ("DTEND:20270104T250000", "is not a date"),
        ("DTEND:20270104T080000Z", "ends before it starts"),
        ("DURATION:-PT1H", "ends before it starts"),
        ("DURATION:1h", "is not a duration"),
        ("DTEND;TZID=Mars/Olympus:20270105T080000", r#""Mars/Olympus" is not an IANA"#),
        ("DTSTART:20270105", "DTSTART is given twice"),
        ("RDATE:20270105T090000Z/20270104T090000Z", "ends before it starts"),
        ("EXDATE:20270105,soon", r#""soon" is not a date"#),
        ("RRULE:COUNT=2", "RRULE has no FREQ"),
        ("RRULE:FREQ=OFTEN", r#""FREQ=OFTEN" in the RRULE"#),
        ("RRULE:FREQ=DAILY;INTERVAL=0", "1 or more"),
        ("RRULE:FREQ=DAILY;BYMONTH=13", "from 1 to 12"),
        ("RRULE:FREQ=DAILY;FREQ=WEEKLY", "the only part of its kind"),
        ("RRULE:FREQ=WEEKLY;BYDAY=2MO", "MONTHLY or YEARLY"),
        ("RRULE:FREQ=YEARLY;RSCALE=HEBREW", "RFC 5545"),
        ("RRULE FREQ=DAILY", "NAME:value"),
        ("RRULE=FREQ=DAILY:", "NAME:value"),
        ("EXRULE:FREQ=DAILY", "not supported"),
        ("RECURRENCE-ID;RANGE=THISANDPRIOR:20270104", "THISANDFUTURE"),
        ("SEQUENCE:first", "a whole number"),
        ("BEGIN:VEVENT", "does not belong inside"),
    ] {
        let error = refusal(&event(&format!("DTSTART:20270104| T090000Z||{line}")));
        assert!(error.starts_with("line 6: ") && error.contains(expected), "{line}: {error}");
    }
    assert_eq!(refusal(&event("SUMMARY:Algebra")), "line 2: VEVENT has no DTSTART");
}

#[test]
fn a_message_quotes_little_and_escapes_it() {
    let error = refusal(&event(&format!("DTSTART:\x1b[2J{}", "é".repeat(10_000))));
    assert!(error.contains(r"\u{1b}[2J") && error.len() < 250, "{error}");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn damage_gives_a_timetable_or_a_line(place: Index, damage in "[-0-9:;=,\"\n éTZ]{0,3}") {
        let mut bytes = clean().into_bytes();
        let place = place.index(bytes.len());
        bytes.splice(place..=place, damage.bytes());
        if let Err(error) = read(&bytes) {
            prop_assert!(error.to_string().starts_with("line "));
        }
    }
}
