//! Prints the figures of each size side by side, and whether the largest size meets the goals.

use gleaner_e2e::verdict;
use serde::{Deserialize, Serialize};

/// Admitting a job takes four writes: the job, its VirtualCluster, and a status for each.
const WRITES_TO_ADMIT: f64 = 4.0;

/// Times are in seconds.
#[derive(Serialize, Deserialize)]
pub struct Figures {
    pub size: usize,
    pub busy_hosts: usize,
    pub peak_mebibytes: f64,
    /// The operator's CPU time, from the first job on.
    pub cpu_seconds: f64,
    pub write_rate: f64,
    /// The time until `size` more jobs all have a planned start.
    pub queueing: f64,
    pub quiet_writes: f64,
    pub calm_grants: Waits,
    /// The times to a grant during the class change.
    pub rushed_grants: Waits,
    /// What the one real agent has received from the API server, in KiB.
    pub heard_by_agent: f64,
    pub restart: f64,
}

/// How long jobs wait for a grant when hosts are free for them.
#[derive(Debug, Serialize, Deserialize)]
pub struct Waits {
    pub median: f64,
    /// The 99th percentile.
    pub slow: f64,
}

type Figure = fn(&Figures) -> f64;

impl Figures {
    fn admissions(&self) -> f64 {
        float(self.size) / self.queueing
    }

    /// The admission rate, as a share of the rate that the API server's writes would allow.
    fn share(&self) -> f64 {
        self.admissions() * WRITES_TO_ADMIT / self.write_rate
    }
}

pub fn float(count: usize) -> f64 {
    u32::try_from(count).map_or(f64::INFINITY, f64::from)
}

pub fn print(trials: &[Figures]) {
    let (Some(smallest), Some(largest)) = (trials.first(), trials.last()) else { return };
    let rows: [(&str, usize, Figure); 15] = [
        ("Desktops, and waiting jobs", 0, |it| float(it.size)),
        ("Launchers connected", 0, |it| float(it.busy_hosts)),
        ("The operator's peak memory, MiB", 0, |it| it.peak_mebibytes),
        ("Its CPU time, s", 0, |it| it.cpu_seconds),
        ("The API server's writes a second", 0, |it| it.write_rate),
        ("Filling the queue, s", 0, |it| it.queueing),
        ("Admissions a second", 0, Figures::admissions),
        ("As a share of what the writes allow, %", 0, |it| 100.0 * it.share()),
        ("Writes a second at rest, anybody's", 1, |it| it.quiet_writes),
        ("A grant at rest, median s", 2, |it| it.calm_grants.median),
        ("At the 99th percentile, s", 2, |it| it.calm_grants.slow),
        ("A grant in the class change, median s", 2, |it| it.rushed_grants.median),
        ("At the 99th percentile, s", 2, |it| it.rushed_grants.slow),
        ("Heard by the real agent, KiB", 0, |it| it.heard_by_agent),
        ("From a kill to the next grant, s", 1, |it| it.restart),
    ];
    for (name, digits, figure) in rows {
        let cells: Vec<_> = trials.iter().map(|it| format!("{:8.digits$}", figure(it))).collect();
        println!("{name:40}{}", cells.concat());
    }
    let goals = [
        ("512 MiB", largest.peak_mebibytes <= 512.0),
        ("a grant within 1 s at rest", largest.calm_grants.slow <= 1.0),
        ("the same in the class change", largest.rushed_grants.slow <= 1.0),
        ("planning within 30 s of a restart", largest.restart <= 30.0),
        ("under 5 writes a second at rest", largest.quiet_writes < 5.0),
        ("half of the admissions that the writes allow", largest.share() >= 0.5),
    ];
    for (goal, is_met) in goals {
        println!("The goal of {goal} is {}.", verdict(is_met));
    }
    let growing: [(&str, Figure); 3] = [
        ("Memory", |it| it.peak_mebibytes),
        ("CPU time", |it| it.cpu_seconds),
        ("The time to fill the queue", |it| it.queueing),
    ];
    for (name, figure) in growing.into_iter().filter(|_| trials.len() > 1) {
        let (growth, most) =
            (figure(largest) / figure(smallest), 1.2 * float(largest.size) / float(smallest.size));
        println!(
            "{name} has grown {growth:.1} times: the goal of {most:.0} is {}.",
            verdict(growth <= most)
        );
    }
    if trials.len() > 1 {
        // If an agent watched all objects of any kind, its traffic would grow with the number of desktops.
        let growth = largest.heard_by_agent / smallest.heard_by_agent;
        println!(
            "What an agent hears has grown {growth:.1} times: the goal of 2 is {}.",
            verdict(growth <= 2.0)
        );
    }
}
