//! Walltimes, and how much of them is used.

use gleaner_forecast::Runs;
use gleaner_units::{Duration, Percent};

const HOUR: Duration = Duration::from_hours(1);

fn usage(runs: &Runs, namespace: &str, walltime: Duration) -> String {
    runs.usage::<4>(namespace, walltime).map(|share: Percent| share.to_string()).join(" ")
}

#[test]
fn a_job_is_taken_at_its_word_until_its_like_have_shown_otherwise() {
    let mut runs = Runs::default();
    assert_eq!(usage(&runs, "a", HOUR), "100% 100% 100% 100%");
    for minutes in [5, 5, 30, 600].repeat(10) {
        runs.record("a", HOUR, Duration::from_mins(minutes));
    }
    assert_eq!(usage(&runs, "a", HOUR), "10% 10% 50% 100%");
    assert_eq!(usage(&runs, "a", Duration::from_hours(8)), "100% 100% 100% 100%");
    assert_eq!(usage(&runs, "b", HOUR), "100% 100% 100% 100%");
}

#[test]
fn old_jobs_fade_and_namespaces_that_have_long_been_quiet_are_forgotten() {
    let mut runs = Runs::default();
    for minutes in [[5; 1000], [40; 1000]].concat() {
        runs.record("a", HOUR, Duration::from_mins(minutes));
    }
    assert_eq!(usage(&runs, "a", HOUR), "70% 70% 70% 70%");
    for namespace in 0..2000 {
        runs.record(&namespace.to_string(), HOUR, HOUR);
    }
    assert_eq!(usage(&runs, "a", HOUR), "100% 100% 100% 100%");
}
