//! `gleaner simulate`, as a user runs it.

#![cfg(test)]

use std::{
    fs,
    path::Path,
    process::{Command, Output},
};

use serde_json::Value;

const EXAMPLE: &str =
    "--workload manifests/simulation/workload.swf --sessions manifests/simulation/logins.csv";

fn checkout() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/.."))
}

fn run(program: impl AsRef<Path>, line: &str) -> Output {
    Command::new(program.as_ref())
        .args(line.split_whitespace())
        .current_dir(checkout())
        .output()
        .unwrap()
}

fn simulate(line: &str) -> Output {
    run(env!("CARGO_BIN_EXE_gleaner"), &format!("simulate {line}"))
}

fn figures(Output { status, stdout, stderr }: Output) -> Value {
    assert!(status.success(), "{}", String::from_utf8_lossy(&stderr));
    serde_json::from_slice(&stdout).unwrap()
}

#[test]
fn the_example_runs_and_its_timetable_saves_work() {
    let directory = tempfile::tempdir().unwrap();
    let report = directory.path().join("report.html");
    let blind = figures(simulate(&format!("{EXAMPLE} --forecast off")));
    let told = figures(simulate(&format!(
        "{EXAMPLE} --forecast off --timetable manifests/simulation/timetable.ics --report {}",
        report.display()
    )));
    assert_eq!(blind["jobs"], told["jobs"]);
    assert!(told["wastedPercent"].as_f64() < blind["wastedPercent"].as_f64(), "{told} {blind}");
    assert!(fs::read_to_string(report).unwrap().contains("<svg"));
}

#[test]
fn the_less_risk_jobs_accept_the_fewer_are_interrupted() {
    let interruptions =
        |options| figures(simulate(&format!("{EXAMPLE} {options}")))["interruptions"].as_u64();
    let counts = ["--max-risk 5%", "", "--forecast off"].map(interruptions);
    assert!(counts.is_sorted_by(|fewer, more| fewer < more), "{counts:?}");
}

#[test]
fn what_cannot_be_run_is_refused_with_its_cause_and_no_input_is_overwritten() {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("jobs.swf");
    let job = "1 0 -1 60 2 -1 -1 2 60 -1 1 1 1 -1 -1 -1 -1 -1\n";
    let cases = [
        (job, "--hosts 1".to_owned(), "needs more hosts than the pool's 1"),
        (&job[..20], "--hosts 2".to_owned(), "jobs.swf: line 1"),
        (job, "--hosts 2 --max-risk 0.2".to_owned(), "not a percentage"),
        (job, "--hosts 0".to_owned(), "--hosts"),
        (job, format!("--hosts 2 --attempts {}", file.display()), "would be overwritten"),
    ];
    for (text, options, words) in cases {
        fs::write(&file, text).unwrap();
        let Output { status, stdout, stderr } =
            simulate(&format!("--workload {} {options}", file.display()));
        let complaint = String::from_utf8_lossy(&stderr);
        assert!(!status.success() && stdout.is_empty() && complaint.contains(words), "{complaint}");
        assert_eq!(fs::read_to_string(&file).unwrap(), text);
    }
}

/// These tests need the workload logs, the logins and the program `judge`, which are kept beside the checkout.
mod outside_data {
    use super::*;

    /// Runs a simulation, and has `judge` recompute the figures from its attempts. The two must agree.
    fn judged(pool: &str, options: &str) -> Value {
        let judge = checkout().join("../shared/judge");
        let directory = tempfile::tempdir().unwrap();
        let line = format!("{pool} --attempts {}/attempts.csv", directory.path().display());
        let ours = figures(simulate(&format!("{line} {options}")));
        assert_eq!(figures(run(judge, &line)), ours);
        ours
    }

    #[test]
    #[ignore = "needs outside data"]
    fn the_kth_log_gives_the_published_answers() {
        let answers = [
            ("none", 353_776.41, 6814.97, 1e-6),
            ("easy", 6836.87, 92.58, 0.01),
            ("conservative", 7310.55, 89.0, 0.01),
        ];
        for (rule, wait, slowdown, tolerance) in answers {
            let pool = "--workload ../shared/data/logs/KTH-SP2-1996-2.swf.gz --hosts 100";
            let figures = judged(pool, &format!("--backfill {rule}"));
            assert_eq!(figures["jobs"], 28_481);
            for (name, expected) in [("meanWait", wait), ("meanBoundedSlowdown", slowdown)] {
                assert!(
                    (figures[name].as_f64().unwrap() / expected - 1.0).abs() <= tolerance,
                    "{rule}: {figures}"
                );
            }
        }
    }

    #[test]
    #[ignore = "needs outside data"]
    fn on_real_logins_the_defaults_waste_little_and_wait_about_as_long_as_blind_harvesting() {
        let blind = [
            ("autumn", [17.56, 5182.0, 14_040.0, 204_941.0]),
            ("winter", [17.71, 4440.0, 13_894.0, 273_118.0]),
        ];
        let bounds = [
            ("wastedPercent", 0.2),
            ("interruptions", 0.25),
            ("meanTurnaround", 1.1),
            ("maxWait", 1.0),
        ];
        for (term, blind) in blind {
            let data = format!("../shared/data/campus-{term}");
            let pool = format!("--workload {data}/workload.swf --sessions {data}/sessions.csv");
            let figures = judged(&pool, "");
            for ((name, bound), blind) in bounds.into_iter().zip(blind) {
                assert!(figures[name].as_f64().unwrap() <= bound * blind, "{term}: {figures}");
            }
        }
    }

    #[test]
    #[ignore = "needs outside data"]
    fn a_schedule_around_logins_and_classes_is_valid() {
        judged(EXAMPLE, "--timetable manifests/simulation/timetable.ics");
    }
}
