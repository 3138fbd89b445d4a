//! Times an MPI program that only communicates, on hosts that Gleaner picks and on random hosts. docs/figures.md has the method.

use std::time::Instant;

use gleaner_e2e::{Campus, DESKS, median, only, verdict};
use serde_json::{Value, json};

const HOSTS: usize = 3;
const ROUNDS: usize = 5;
const GOAL: f64 = 2.0;

fn main() {
    let campus = Campus::exclusive();
    campus.rewire();
    let began = Instant::now();
    campus.measure();
    println!("Both rooms were recovered {:.0?} after measuring was turned on.", began.elapsed());

    let (mut lot, mut picked, mut drawn) = (fastrand::Rng::with_seed(1), Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        picked.push(exchange(&campus, "picked", &json!({})));
        drawn.push(exchange(&campus, "drawn", &only(&lot.choose_multiple(DESKS, HOSTS))));
    }
    println!("{}", campus.gleaner("hosts --network").ok());
    let (picked, drawn) = (median(picked), median(drawn));
    let ratio = drawn / picked;
    println!(
        "The medians are {picked:.2} s and {drawn:.2} s; ratio {ratio:.1}, goal {GOAL}: {}.",
        verdict(ratio >= GOAL)
    );
}

/// Runs the program, and returns the seconds that the program itself reports.
fn exchange(campus: &Campus, name: &str, placement: &Value) -> f64 {
    campus.await_idle();
    let spec = json!({"image": "lab.local/openmpi:1", "command": ["mpirun", "mpi-exchange"], "hosts": HOSTS, "placement": placement});
    let job = campus.apply(name, &spec);
    let seconds = job
        .succeeds()
        .lines()
        .last()
        .and_then(|line| line.parse().ok())
        .expect("it prints its time");
    println!("{name:7}{seconds:6.2} s on {}", job.status()["hostNames"]);
    job.delete();
    seconds
}
