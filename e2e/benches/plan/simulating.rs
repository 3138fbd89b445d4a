//! Replaying workloads to their ends.

use std::{fs::File, time::Duration};

use fastrand::Rng;
use gleaner_e2e::{checkout, verdict};
use gleaner_simulator::{Backfill, Campus, Job, Settings, Workload, replay};
use gleaner_units::Instant;

use crate::{campus, median, timed};

const USERS: i64 = 20;

/// All are submitted at once, and each runs for anything from a tenth of its walltime to all of it.
fn queue(jobs: usize) -> Workload {
    let (mut random, zero) = (Rng::with_seed(3), Instant::from_unix(0));
    let job = |(number, request): (i64, gleaner_planner::Request)| {
        let (walltime, seconds) = (request.duration, request.duration.as_secs());
        let run_time = gleaner_units::Duration::from_secs(random.u64(seconds / 10..=seconds));
        Job {
            number,
            user: number % USERS,
            submitted: zero,
            hosts: *request.hosts.start(),
            walltime,
            run_time,
        }
    };
    Workload {
        zero,
        jobs: (0..).zip(campus::requests(false)).take(jobs).map(job).collect(),
        unusable: 0,
    }
}

fn simulate(
    workload: &Workload,
    hosts: usize,
    backfill: Option<Backfill>,
    rounds: usize,
) -> Duration {
    let settings = Settings { backfill, ..Settings::default() };
    let round =
        |_| timed(|| replay(workload.clone(), Campus::unattended(hosts), &settings, |_, _| ())).0;
    median((0..rounds).map(round).collect())
}

pub fn growth() {
    compare("the chart's bound on promises", None, 5);
}

pub fn unbounded_growth() {
    compare("every job promised", Some(Backfill::Conservative), 1);
}

fn compare(name: &str, backfill: Option<Backfill>, rounds: usize) {
    let [small, large] = [1000, 10_000].map(|size| simulate(&queue(size), size, backfill, rounds));
    let ratio = large.div_duration_f64(small);
    println!("\nThe CPU time of simulating a queue to its end, with {name}");
    println!(
        "  1,000 on 1,000 {small:.1?}, 10,000 on 10,000 {large:.1?}: {ratio:.0} times.  goal 40: {}",
        verdict(ratio <= 40.0)
    );
}

pub fn kth() {
    let log = File::open(checkout().join("../shared/data/logs/KTH-SP2-1996-2.swf.gz"));
    let log = log.expect("the KTH log should be beside the checkout");
    let (reading, workload) = timed(|| Workload::read(log).expect("it is a workload"));
    let time = reading + simulate(&workload, 100, Some(Backfill::Conservative), 3);
    println!(
        "\nThe KTH log under conservative backfill {time:.2?}  goal 5 s: {}",
        verdict(time.as_secs_f64() <= 5.0)
    );
}
