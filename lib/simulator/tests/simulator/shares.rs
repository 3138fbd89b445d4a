//! Fair share between users.

use gleaner_simulator::{Campus, Job, Outcome, Settings, Workload, replay};
use gleaner_units::{Duration, Instant};

const HOSTS: usize = 32;

/// Jobs of up to so many hosts and two hours, which use a tenth to all of that.
fn jobs(user: i64, count: usize, most_hosts: usize, second: i64) -> impl Iterator<Item = Job> {
    let mut random = fastrand::Rng::with_seed(user.cast_unsigned());
    (0..count).map(move |_| {
        let walltime = random.u64(1200..7200);
        Job {
            number: 0,
            user,
            submitted: Instant::from_unix(second),
            hosts: random.usize(1..=most_hosts),
            walltime: Duration::from_secs(walltime),
            run_time: Duration::from_secs(random.u64(walltime / 10..=walltime)),
        }
    })
}

fn run(jobs: impl Iterator<Item = Job>, weight_of_first: f64) -> Outcome {
    let workload = Workload { zero: Instant::from_unix(0), jobs: jobs.collect(), unusable: 0 };
    let settings = Settings { weights: [(1, weight_of_first)].into(), ..Settings::default() };
    replay(workload, Campus::unattended(HOSTS), &settings, |_, _| {})
}

#[test]
fn weights_of_two_and_one_give_host_hours_in_that_ratio_whatever_the_jobs_sizes() {
    for (first, second) in [(4, 4), (8, 1), (1, 8), (16, 3)] {
        let outcome =
            run(jobs(1, 6000 / first, first, 0).chain(jobs(2, 6000 / second, second, 0)), 2.0);
        let of = |user| {
            let outcome = &outcome;
            outcome.attempts.iter().filter(move |it| outcome.workload.jobs[it.job].user == user)
        };
        // Demand is endless for as long as both have jobs with no promise.
        let last_start = |user| of(user).map(|it| it.span.from).max().unwrap().as_unix();
        let end = Instant::from_unix(last_start(1).min(last_start(2)) * 4 / 5);
        let hours = |user| -> f64 {
            let hours = |it: &gleaner_simulator::Attempt| {
                it.hosts
                    .iter()
                    .map(|_| it.span.until.min(end).since(it.span.from).as_hours())
                    .sum::<f64>()
            };
            of(user).map(hours).sum()
        };
        let ratio = hours(1) / hours(2);
        println!("jobs of up to {first} and {second} hosts: {ratio:.3}");
        assert!((1.9..=2.1).contains(&ratio));
    }
}

#[test]
fn a_newcomer_behind_a_thousand_jobs_waits_only_for_those_that_hold_promises() {
    let hour = Duration::from_hours(1);
    let alike = |job| Job { hosts: HOSTS / 4, walltime: hour, run_time: hour, ..job };
    let outcome = run(jobs(1, 1000, 1, 0).chain(jobs(2, 1, 1, 10)).map(alike), 1.0);
    // Four run, and six more have the 50 host-hours of promises. So it starts beside the last two of those.
    let newcomer = outcome.attempts.iter().find(|it| it.job == 1000).unwrap();
    assert_eq!(newcomer.span.from, Instant::from_unix(2 * 3600));
}
