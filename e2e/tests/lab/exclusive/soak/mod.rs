//! Runs jobs, sweeps and reservations under seeded random faults, and checks the results from outside the product.

mod checker;
mod faults;
mod witness;
mod work;

use std::{env, thread, time::Duration};

use gleaner_e2e::{Campus, DESKS, Laptop, each_second};
use serde_json::json;

use self::{
    faults::{Fault, Journal},
    witness::Witness,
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
    let (witness, mut journal) = (Witness::begin(&campus), Journal::default());
    let mut random = fastrand::Rng::with_seed(seed);
    let mut workload = Workload::new(&campus, random.fork());

    let mut deck = faults::Deck::default();
    while journal.faults < faults {
        workload.top_up();
        pause(&mut random, 2..6);
        let round: Vec<Fault> = deck.deal(&mut random);
        eprintln!("{} faults so far; now {round:?}", journal.faults);
        let mut wounds = Vec::new();
        for fault in round {
            wounds.push(fault.inflict(&campus, &mut random, &mut journal));
            pause(&mut random, 0..1);
        }
        // One round in ten lasts long enough for Kubernetes to mark a node as not ready.
        let lasts = if random.u8(..10) == 0 { 55..60 } else { 2..14 };
        pause(&mut random, lasts);
        while let Some(wound) = wounds.pop() {
            wound.heal(&mut journal);
        }
        faults::await_recovery();
    }

    workload.await_end();
    let testimony = witness.end();
    let laptop = Laptop::of(&campus);
    let mut breaches = workload.wrong_results(&laptop);
    breaches.extend(checker::trespasses(&testimony.beats, &journal));
    breaches.extend(checker::overlaps(&testimony.beats));
    breaches.extend(checker::double_grants(&testimony.grants));
    breaches.extend(checker::wrong_charges(&campus, &testimony.grants, &journal));
    assert!(breaches.is_empty(), "with SOAK_SEED={seed}:\n{}", breaches.join("\n"));
    let give_backs = checker::give_backs(&testimony.beats, &journal);
    let Tally { jobs, interrupted, succeeded, succeeded_inside, resumed } = workload.tally(&laptop);
    eprintln!("{} faults, of which {give_backs} were logins on running code.", journal.faults);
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
