//! Compares MPI's bandwidth on the job's private network with that on the pods' own.

use gleaner_e2e::{Campus, lab, median, only, verdict};
use serde_json::json;

const ROUNDS: usize = 5;
/// How much slower the private network may be, in percent.
const GOAL: f64 = 5.0;
/// `mpi-exchange` sends this many blocks of this size each way.
const BLOCKS: u32 = 20;
const BLOCK_BYTES: u32 = 16 << 20;

pub fn compare() {
    let campus = Campus::exclusive();
    campus.afterwards(lab("shape off"));
    campus.afterwards(lab("room b off"));
    lab("shape 1000").ok();
    lab("room b 1000 0.3").ok();

    let script = format!(
        "for _ in $(seq {ROUNDS}); do for interface in job0 eth0; do
           echo $interface $(mpirun --mca btl_tcp_if_include $interface mpi-exchange {BLOCK_BYTES}); done; done"
    );
    let spec = json!({"image": "lab.local/openmpi:1", "hosts": 2, "placement": only(&["desk-1", "desk-5"])});
    let output = campus.script("bandwidth", spec, &script).succeeds();
    let [private, plain] = ["job0 ", "eth0 "].map(|interface| {
        let times =
            output.lines().filter_map(|line| line.strip_prefix(interface)?.parse::<f64>().ok());
        f64::from(BLOCKS * BLOCK_BYTES) * 8e-6 / median(times.collect())
    });
    let loss = 100.0 * (1.0 - private / plain);
    println!(
        "\nMPI between two hosts, each way, the median of {ROUNDS}: {private:.0} Mbit/s on the private network, \
        {plain:.0} on the pods' own; {loss:.1}% less, goal {GOAL}%: {}",
        verdict(loss <= GOAL)
    );
}
