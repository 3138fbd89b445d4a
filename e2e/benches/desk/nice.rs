//! How much a job under `Nice` slows the owner's own work.

use std::{thread, time::Duration};

use gleaner_e2e::{Campus, await_host, lab, median, only, verdict};
use serde_json::json;

use crate::machine::{SPIN, as_owner};

const ROUNDS: usize = 7;
const SAMPLES_A_ROUND: usize = 5;
const DESK: &str = "desk-1";
/// In per cent.
const GOAL: f64 = 3.0;
const WIDTHS: [(&str, &str); 2] = [("One process", "1"), ("A process on every core", "$(nproc)")];
/// The kubelet and the control plane share the cores, and stay busy for some seconds after a pod starts or ends.
const SETTLING: Duration = Duration::from_secs(5);

/// The times of the owner's slowest process, in seconds.
#[derive(Clone, Copy)]
struct Sample {
    /// The time spent running. It grows when work on another core slows this core down.
    running: f64,
    /// The time spent waiting for a core.
    waiting: f64,
}

impl Sample {
    fn total(self) -> f64 {
        self.running + self.waiting
    }
}

pub fn slowdown() {
    let campus = Campus::exclusive();
    campus.policy("nice", &json!({"onActivity": "Nice"}));
    let script = format!("for core in $(seq $(nproc)); do {SPIN} & done; echo up; wait");
    let (mut alone, mut beside) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        let job = campus.script("nice", json!({"placement": only(&[DESK])}), &script);
        job.prints("up");
        campus.login(DESK);
        await_host(DESK, "LoggedIn");
        beside.extend(samples());
        job.reaches(&json!({"phase": "Running", "attempts": 1}));

        job.delete();
        campus.objects("pods").until_gone();
        alone.extend(samples());
        lab(&format!("logout {DESK}")).ok();
    }

    let title = format!("The owner's task, median of {}, in ms", alone.len());
    println!(
        "\n{title:<40}{:>8}{:>9}{:>14}{:>9}{:>9}",
        "alone", "waiting", "beside a job", "waiting", "slower"
    );
    for (index, (name, _)) in WIDTHS.into_iter().enumerate() {
        let [[alone, waits_alone], [beside, waits_beside]] = [&alone, &beside].map(|samples| {
            [Sample::total, |sample: Sample| sample.waiting].map(|time| {
                median(samples.iter().map(|widths| time(widths[index])).collect()) * 1000.0
            })
        });
        let slower = (beside / alone - 1.0) * 100.0;
        println!(
            "{name:<40}{alone:>8.1}{waits_alone:>9.1}{beside:>14.1}{waits_beside:>9.1}{slower:>+8.1}%  goal {GOAL}%: {}",
            verdict(slower <= GOAL)
        );
    }
}

fn samples() -> [[Sample; 2]; SAMPLES_A_ROUND] {
    thread::sleep(SETTLING);
    [(); SAMPLES_A_ROUND].map(|()| WIDTHS.map(|(_, width)| work(width)))
}

/// Runs `width` processes that each count to half a million.
fn work(width: &str) -> Sample {
    let count = "i=0; while [ $((i += 1)) -lt 500000 ]; do :; done";
    let report = "read times </proc/self/schedstat; echo $times";
    let script = format!("for core in $(seq {width}); do {{ {count}; {report}; }} & done; wait");
    let sample = |line: &str| {
        let mut seconds = line.split(' ').map(|count| count.parse::<f64>().ok().map(|ns| ns / 1e9));
        Some(Sample { running: seconds.next()??, waiting: seconds.next()?? })
    };
    let reports = as_owner(DESK, "--pipe", &script).ok();
    let samples = reports.lines().map(|line| sample(line).expect("the kernel gives two times"));
    samples.max_by(|a, b| a.total().total_cmp(&b.total())).expect("a process has reported")
}
