//! The figures, attempts and report of runs small enough to work out on paper.

use std::{array, sync::Arc};

use gleaner_simulator::{Attempt, Desktop, Job, Outcome, RoomWeek, Workload};
use gleaner_units::{Duration, Instant, Percent};

use crate::span;

const HOUR: i64 = 3_600;

/// One job of two hours on every desktop, interrupted once by a login to each.
fn run(names: &[&str]) -> Outcome {
    let (zero, run_time) = (Instant::from_unix(HOUR), Duration::from_mins(120));
    let hosts = names.len();
    let job = Job { number: 7, user: 1, submitted: zero, hosts, walltime: run_time, run_time };
    let hours = |from, until| span(from * HOUR, until * HOUR);
    let attempt = |span, is_finished| Attempt {
        job: 0,
        span,
        hosts: (0..hosts).collect(),
        risk: Percent::default(),
        is_finished,
    };
    let desktop = |&name: &&str| Desktop {
        name: name.into(),
        room: Some(name.into()),
        sessions: vec![hours(2, 5)],
    };
    Outcome {
        workload: Workload { zero, jobs: vec![job], unusable: 0 },
        too_large: 0,
        desktops: names.iter().map(desktop).collect(),
        open: vec![Arc::from([hours(0, 4), span(9 * HOUR, i64::MAX)]); hosts],
        attempts: vec![attempt(hours(1, 2), false), attempt(hours(19, 21), true)],
        weeks: Vec::new(),
    }
}

/// A room with a chance, in per cent, for each hour of the week.
fn week(room: &str, chance: impl Fn(usize) -> u8) -> RoomWeek {
    let chances = array::from_fn(|hour| Percent::from_whole(chance(hour)));
    RoomWeek { room: Some(room.into()), chances }
}

/// From groups of a risk, the attempts started at it, and how many of those were interrupted.
fn forecast(groups: &[(&str, usize, usize)]) -> Outcome {
    let mut outcome = run(&["a"]);
    let model = outcome.attempts.remove(1);
    outcome.attempts.clear();
    for &(risk, attempts, interrupted) in groups {
        let risk = risk.parse().unwrap();
        let attempt = |index| Attempt { risk, is_finished: index >= interrupted, ..model.clone() };
        outcome.attempts.extend((0..attempts).map(attempt));
    }
    Outcome { weeks: vec![week("a", |_| 0)], ..outcome }
}

fn report(outcome: &Outcome) -> String {
    let mut page = Vec::new();
    outcome.write_report(&[("<script>", "<script>".repeat(100_000))], &mut page).unwrap();
    String::from_utf8(page).unwrap()
}

#[test]
fn figures_count_an_interrupted_attempt_as_wait_and_waste() {
    let expected = concat!(
        r#"{"jobs":1,"meanWait":64800.0,"maxWait":64800,"meanTurnaround":72000.0,"#,
        r#""meanBoundedSlowdown":10.0,"wastedPercent":33.33,"interruptions":1}"#
    );
    assert_eq!(serde_json::to_string(&run(&["a", "b"]).figures()).unwrap(), expected);
}

#[test]
fn attempts_name_hosts_apart_and_hold_no_formula() {
    let mut table = Vec::new();
    run(&["=1", "a b", "a\tb", "a_b", "c;@d"]).write_attempts(&mut table).unwrap();
    let hosts = "_=1 a_b_2 a_b_3 a_b c;_@d";
    let expected = format!(
        "job,start,end,hosts,outcome\n7,0,3600,{hosts},interrupted\n7,64800,72000,{hosts},finished\n"
    );
    assert_eq!(String::from_utf8(table).unwrap(), expected);
}

#[test]
fn the_report_accounts_for_every_host_hour_once() {
    let page = report(&run(&["a", "b"]));
    let totals = [
        "Useful work <small>4.0 (10.0%)",
        "Wasted work <small>2.0 (5.0%)",
        "In use by people <small>6.0 (15.0%)",
        "Closed <small>8.0 (20.0%)",
        "Idle <small>20.0 (50.0%)",
    ];
    for total in totals {
        assert!(page.contains(total), "{total}");
    }
}

#[test]
fn calibration_puts_each_attempt_in_one_band() {
    let groups = [("0%", 4, 0), ("15%", 3, 1), ("24.99%", 1, 1), ("25%", 2, 0), ("100%", 1, 1)];
    let bands = forecast(&groups).calibration().into_iter().map(|band| {
        let (from, until, mean) = (band.from, band.until, band.mean_risk);
        format!("{from} to {until}: {} of {} at {mean}", band.interrupted, band.attempts)
    });
    let expected = [
        "0% to 1%: 0 of 4 at 0%",
        "15% to 25%: 2 of 4 at 17.5%",
        "25% to 50%: 0 of 2 at 25%",
        "50% to 100%: 1 of 1 at 100%",
    ];
    assert_eq!(bands.collect::<Vec<_>>(), expected);
}

#[test]
fn the_caption_quotes_the_band_around_a_fifth_or_else_the_fullest() {
    let cases = [
        (("20%", 1_234, 259), "Of the 1,234 attempts started at a risk of about 20%, 21% were"),
        (("20%", 3, 1), "Too few attempts started at a risk of about 20% to judge by: 1 of 3"),
        (("60%", 3, 1), "Of the 2,000 attempts started at a risk of about 3.0%, 2.5% were"),
    ];
    for (group, caption) in cases {
        assert!(report(&forecast(&[("3%", 2_000, 50), group])).contains(caption), "{caption}");
    }
}

#[test]
fn a_band_of_few_attempts_is_hollow_and_has_a_wide_range() {
    let page = report(&forecast(&[("3%", 2, 0), ("20%", 100, 20)]));
    assert!(page.contains("<td>2</td><td>3.0%</td><td>0.0%</td><td>0.0–66%</td>"));
    assert!(page.contains("<td>100</td><td>20%</td><td>20%</td><td>13–29%</td>"));
    assert_eq!(page.matches(r##"<circle fill="#fff""##).count(), 1);
}

#[test]
fn a_week_is_drawn_with_days_down_and_hours_across() {
    let class = |hour| if (24 + 9..24 + 11).contains(&hour) { 40 } else { 0 };
    let page = report(&Outcome { weeks: vec![week("ada", class)], ..run(&["ada"]) });
    assert!(page.contains(r##"<path stroke="#0b2c57" d="M9 1h2"/>"##));
    assert!(page.contains("peak: 40% on Tue at 09:00"));
    assert!(!page.contains("busiest"));
}

#[test]
fn only_the_busiest_rooms_have_their_weeks_drawn() {
    let weeks = (1..=15).map(|chance| week(&format!("room {chance}"), |_| chance)).collect();
    let page = report(&Outcome { weeks, ..run(&["a"]) });
    assert!(page.contains("the 12 busiest rooms, with 3 more left out"));
    assert!(page.contains(">room 4<") && !page.contains(">room 3<"));
}

#[test]
fn with_no_logins_the_report_says_nothing_of_a_forecast() {
    let (with, without) = (report(&forecast(&[("0%", 1, 0)])), report(&run(&["a"])));
    for title in ["<h2>Forecast risk", "<h2>Each room's week"] {
        assert!(with.contains(title) && !without.contains(title), "{title}");
    }
}

#[test]
fn the_report_is_small_and_inert_whatever_the_run() {
    let names: Vec<_> = (0..2_000).map(|number| format!("<script>{number}")).collect();
    let mut long = run(&names.iter().map(String::as_str).collect::<Vec<_>>());
    long.attempts[1].span = span(1 << 40, (1 << 40) + 2 * HOUR);
    // No two neighbouring hours have the same shade.
    let chequered = |hour| [0, 1, 5, 10, 20, 100][hour % 6];
    long.weeks = names.iter().map(|name| week(&name.repeat(20), chequered)).collect();
    let extremes = forecast(&[("0%", 7, 0), ("100%", 7, 7)]);
    let mut empty = run(&[]);
    (empty.workload.jobs, empty.attempts) = (Vec::new(), Vec::new());
    for page in [report(&long), report(&extremes), report(&empty)] {
        assert!(page.len() < 70_000, "{} bytes", page.len());
        assert!(!["<script", "NaN", "://"].iter().any(|text| page.contains(text)));
    }
}
