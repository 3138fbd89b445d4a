//! The figures, attempts and report of runs small enough to work out on paper.

use std::sync::Arc;

use gleaner_simulator::{Attempt, Desktop, Job, Outcome, Workload};
use gleaner_units::{Duration, Instant};

use crate::span;

const HOUR: i64 = 3_600;

/// One job of two hours on every desktop, interrupted once by a login to each.
fn run(names: &[&str]) -> Outcome {
    let (zero, run_time) = (Instant::from_unix(HOUR), Duration::from_mins(120));
    let hosts = names.len();
    let job = Job { number: 7, user: 1, submitted: zero, hosts, walltime: run_time, run_time };
    let hours = |from, until| span(from * HOUR, until * HOUR);
    let attempt =
        |span, is_finished| Attempt { job: 0, span, hosts: (0..hosts).collect(), is_finished };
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
    }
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
fn the_report_is_small_and_inert_whatever_the_run() {
    let names: Vec<_> = (0..2_000).map(|number| format!("<script>{number}")).collect();
    let mut long = run(&names.iter().map(String::as_str).collect::<Vec<_>>());
    long.attempts[1].span = span(1 << 40, (1 << 40) + 2 * HOUR);
    let mut empty = run(&[]);
    (empty.workload.jobs, empty.attempts) = (Vec::new(), Vec::new());
    for page in [report(&long), report(&empty)] {
        assert!(page.len() < 60_000);
        assert!(!["<script", "NaN", "://"].iter().any(|text| page.contains(text)));
    }
}
