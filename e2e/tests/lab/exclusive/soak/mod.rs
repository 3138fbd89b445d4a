//! Runs jobs, sweeps and reservations under seeded random faults, and checks the results from outside the product.

mod checker;
mod faults;
mod recorder;
mod work;

use std::{env, thread, time::Duration};

use gleaner_e2e::{Campus, DESKS, Laptop, each_second};
use serde_json::json;

use self::{
    faults::{Fault, FaultLog},
    recorder::Recorder,
    work::{Tally, Workload},
};
use super::installation::shrink_store;

/// Twelve faults include at least one of each kind.
#[test]
fn a_dozen_faults_lose_nothing() {
    soak(1, 12);
}

#[test]
#[ignore = "long"]
fn two_hundred_faults_lose_nothing() {
    let setting = |name| env::var(name).ok().map(|text| text.parse().expect("it is a number"));
    let seed = setting("SOAK_SEED").unwrap_or_else(|| fastrand::u64(..1_000_000));
    soak(seed, setting("SOAK_FAULTS").unwrap_or(200));
}

/// The seed fixes the faults and the order of the jobs, but not their timing relative to each other.
fn soak(seed: u64, faults: u64) {
    eprintln!("To repeat this soak, set SOAK_SEED={seed} SOAK_FAULTS={faults}.");
    let campus = Campus::exclusive();
    shrink_store(&campus, 48);
    campus.policy("priced", &json!({"price": {"perCpuHour": each_second(1.0)}}));
    campus.access(&json!({"allowance": {"credits": 100_000_000}}));
    let (recorder, mut fault_log) = (Recorder::begin(&campus), FaultLog::default());
    let mut random = fastrand::Rng::with_seed(seed);
    let mut workload = Workload::new(&campus, random.fork());

    let mut queue = faults::FaultQueue::default();
    while fault_log.faults < faults {
        workload.top_up();
        pause(&mut random, 2..6);
        let round: Vec<Fault> = queue.next_round(&mut random);
        eprintln!("{} faults so far; now {round:?}", fault_log.faults);
        let mut active = Vec::new();
        for fault in round {
            active.push(fault.inject(&campus, &mut random, &mut fault_log));
            pause(&mut random, 0..1);
        }
        // One round in ten lasts long enough for Kubernetes to mark a node as not ready.
        let lasts = if random.u8(..10) == 0 { 55..60 } else { 2..14 };
        pause(&mut random, lasts);
        while let Some(injected) = active.pop() {
            injected.undo(&mut fault_log);
        }
        faults::await_recovery();
    }

    workload.await_end();
    let recording = recorder.end();
    let laptop = Laptop::of(&campus);
    let mut violations = workload.wrong_results(&laptop);
    violations.extend(checker::ran_during_logins(&recording.beats, &fault_log));
    violations.extend(checker::overlaps(&recording.beats));
    violations.extend(checker::double_grants(&recording.grants));
    violations.extend(checker::wrong_charges(&campus, &recording.grants, &fault_log));
    assert!(violations.is_empty(), "with SOAK_SEED={seed}:\n{}", violations.join("\n"));
    let give_backs = checker::give_backs(&recording.beats, &fault_log);
    let Tally { jobs, interrupted, succeeded, succeeded_inside, resumed } = workload.tally(&laptop);
    eprintln!("{} faults, of which {give_backs} were logins on running code.", fault_log.faults);
    eprintln!(
        "{jobs} jobs: {interrupted} were interrupted, and {succeeded} succeeded, {succeeded_inside} of them inside clusters and {resumed} from a checkpoint."
    );
    // With 200 faults, each check must have had something to check.
    assert!(
        faults < 200
            || [give_backs, interrupted, succeeded_inside, resumed].iter().all(|&count| count > 0)
    );
    checker::assert_nothing_is_left(&campus);
}

fn pause(random: &mut fastrand::Rng, seconds: std::ops::Range<u64>) {
    thread::sleep(Duration::from_millis(random.u64(seconds.start * 1000..seconds.end * 1000)));
}

/// In seconds since 1970, on the one clock that the whole lab shares.
fn now() -> f64 {
    jiff::Timestamp::now().as_duration().as_secs_f64()
}
