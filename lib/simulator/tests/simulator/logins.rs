//! Reading exports of logins.

use gleaner_calendar::Zone;
use gleaner_simulator::{DateOrder, Desktop, LOGINS_LIMIT, Logins};

use crate::span;

const CLEAN: &str = "host,room,login,logout
é1,a,2026-02-13T14:05:00Z,2026-02-13T15:05:00Z
b1,,2026-02-13T14:05:00Z,2026-02-13T14:05:00Z
";
/// The logins in `CLEAN`.
const LOGIN: i64 = 1_770_991_500;

fn read(text: impl AsRef<[u8]>) -> Result<Logins, String> {
    Logins::read(text.as_ref(), None, None).map_err(|error| error.to_string())
}

fn time(cell: &str, zone: Option<&Zone>, order: Option<DateOrder>) -> Result<i64, String> {
    let text = format!("host;login;logout\na;{cell};{cell}");
    let logins = Logins::read(text.as_bytes(), zone, order).map_err(|error| error.to_string())?;
    Ok(logins.desktops[0].sessions[0].from.as_unix())
}

#[test]
fn exports_give_the_clean_result() {
    let desktops = vec![
        Desktop { name: "b1".into(), room: None, sessions: vec![span(LOGIN, LOGIN)] },
        Desktop {
            name: "é1".into(),
            room: Some("a".into()),
            sessions: vec![span(LOGIN, LOGIN + 3600)],
        },
    ];
    let table: [Vec<u8>; _] = [
        CLEAN.into(),
        format!("sep=;\n{}", CLEAN.replace(',', ";")).into(),
        CLEAN.replace(',', "\t").replace('\n', "\r").into(),
        CLEAN.replace(',', " | ").into(),
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")).into(),
        format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        format!("\"Logins, spring\n\n{}", CLEAN.replace('\n', "\n,,,\n\n")).into(),
        CLEAN.replace("host,room,login,logout", "Computer Name,LAB,Log-on,logout_time").into(),
        CLEAN.replace('\n', ",\"a note\non two lines\"\n").replacen("a note\non", "", 1).into(),
        format!("{CLEAN}{}", CLEAN.replace("b1", "B1")).into(),
        format!(
            "Logout,Room,Host,Login\n{half},,é1,{LOGIN}\n{LOGIN},,b1,{LOGIN}\n{},a,é1,{half}\n",
            LOGIN + 3600,
            half = LOGIN + 1800
        )
        .into(),
    ];
    for bytes in table {
        let expected = Ok(Logins { desktops: desktops.clone() });
        assert_eq!(read(&bytes), expected, "{}", String::from_utf8_lossy(&bytes));
    }
}

#[test]
fn common_spellings_give_one_instant() {
    let table = [
        "2026-02-13T15:05:00.250+01:00",
        "2026-02-13 14:05",
        "2026-02-13 09:05:00 -0500",
        "2026-02-13 14:05:00 UTC",
        "20260213T140500",
        "2026/2/13 14:05:00",
        "13.02.2026 14:05",
        "13/02/26 14:05",
        "2/13/2026 2:05:00 PM",
        "13-Feb-26 2:05pm",
        "Friday, February 13th, 2026 at 2:05 p.m.",
        "Fri Feb 13 14:05:00 2026",
        "Fri, 13 Feb 2026 15:05:00 GMT+1",
        "1770991500",
        "1770991500000",
    ];
    for cell in table {
        assert_eq!(time(cell, None, None), Ok(LOGIN), "{cell}");
    }
    assert_eq!(time("2/13/2026 12:05 AM", None, None), Ok(LOGIN - 14 * 3600));
}

#[test]
fn the_order_of_dates_comes_from_the_flag_or_any_line() {
    let (third, flag) = (LOGIN - 10 * 86_400, Some(DateOrder::DayFirst));
    assert_eq!(time("03/02/2026 14:05", None, flag), Ok(third));
    assert!(time("02/13/2026 14:05", None, flag).unwrap_err().contains("round from --dates"));
    let text = "host,login,logout\na,2/3/26 14:05,2/3/26 14:05\nb,2/12/26 23:00,2/13/26 1:00\n";
    assert_eq!(read(text).unwrap().desktops[0].sessions, [span(third, third)]);
    let message = read(format!("{text}c,13/2/26 1:00,13/2/26 2:00")).unwrap_err();
    assert!(message.starts_with("line 4:") && message.contains("round from line 3"), "{message}");
}

#[test]
fn the_zone_applies_only_to_times_with_no_offset() {
    let zone: Zone = "Europe/Paris".parse().unwrap();
    let paris = |cell| time(cell, Some(&zone), None);
    assert_eq!(paris("2026-02-13 15:05"), Ok(LOGIN));
    assert_eq!(paris("2026-02-13 14:05Z"), Ok(LOGIN));
    assert!(paris("2026-03-29 02:30").unwrap_err().contains("is skipped"));
    assert!(paris("2026-10-25 02:30").unwrap_err().contains("occurs twice"));
    for cell in ["2026-03-29 01:59", "2026-03-29 03:00", "2026-10-25 01:59", "2026-10-25 03:00"] {
        paris(cell).unwrap();
    }
}

#[test]
fn doubtful_times_are_refused_with_their_value() {
    let table = [
        ("03/02/2026 14:05", "may have the day or the month first"),
        ("2026-02-13", "is not a date and time"),
        ("2026-02-13 14:0", "is not a date and time"),
        ("26-02-13 14:05", "is not a date and time"),
        ("2026-02-13 14:05 CST", "is not a date and time"),
        ("46066.587", "is a bare number"),
        ("2026-02-30 14:05", "is on a day that does not exist"),
        ("1970-01-01 00:00", "is not in the years"),
    ];
    for (cell, fault) in table {
        let message = time(cell, None, None).unwrap_err();
        assert!(message.starts_with(&format!("line 2: login {cell:?} {fault}")), "{message}");
    }
}

#[test]
fn refusals_name_the_line_and_the_cause() {
    let with = |row: &str| format!("Title\n{CLEAN}\n\n{row}\n").replace('\n', "\r\n");
    let table = [
        (String::new(), "none of the first 100 lines names the columns"),
        ("host,login,logout\n".into(), "the file has a header but no session"),
        (CLEAN.replace("logout", "minutes"), "line 1: the header has no column logout"),
        (CLEAN.replace("room", "Host"), "line 1: more than one column could be host"),
        (with("c,a,2026-02-13 14:05"), "line 7: logout is empty"),
        (with(",a,2026-02-13 14:05,2026-02-13 14:05"), "line 7: host is empty"),
        (with("c\0,a,2026-02-13 14:05,2026-02-13 14:05"), "line 7: host \"c\\0\" has control"),
        (
            with("c,a,2026-02-13 14:05,2026-02-13 14:00"),
            "line 7: logout \"2026-02-13 14:00\" is before",
        ),
        (
            with("é1,b,2026-02-13 14:05,2026-02-13 14:05"),
            "line 7: \"é1\" is in room \"b\", but in \"a\" on line 3",
        ),
        (with("c,a,2026-02-13 14:05,2026-02-13 14:05,\"note\nd"), "line 7: a quotation mark opens"),
    ];
    for (text, expected) in table {
        let message = read(text).unwrap_err();
        assert!(message.starts_with(expected), "{message}");
    }
    assert!(read(vec![0; LOGINS_LIMIT + 1]).unwrap_err().contains("larger than 128 MiB"));
}

#[test]
fn an_accent_is_the_same_however_it_is_encoded() {
    let times = "2026-02-13T14:05:00Z,2026-02-13T14:06:00Z";
    let text = format!("host,room,login,logout\nré,é,{times}\nre\u{301},e\u{301},{times}\n");
    assert_eq!(Logins::read(text.as_bytes(), None, None).unwrap().desktops.len(), 1);
}
