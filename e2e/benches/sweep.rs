//! Compares sweeps with HyperQueue's Python interface and with xargs, on equally many slots. docs/figures.md has the method.
//!
//! Arguments choose among the parts: empty, busy, start and million.

use std::{
    io::Write,
    process::{Command, Stdio},
    time::{Instant, SystemTime},
};

use gleaner_e2e::{
    Campus, Job, Laptop, count_to, eventually_some, hyperqueue, median, on, peak_on, run_sections,
    verdict,
};
use serde_json::{Value, json};

const SLOTS: u32 = 2;
const ROUNDS: usize = 3;
/// This image has Debian's programs, like the machine on which HyperQueue and xargs run.
const IMAGE: &str = "lab.local/openmpi:1";

fn main() {
    run_sections(&[("empty", empty), ("busy", busy), ("start", start), ("million", million)]);
}

fn on_one_host(tasks: u32, command: &[&str]) -> Value {
    json!({"image": IMAGE, "command": command, "sweep": count_to(tasks), "hosts": 1, "slotsPerHost": SLOTS})
}

/// Runs a sweep, and returns it with the seconds from applying it until its success.
fn sweep<'a>(campus: &'a Campus, spec: &Value) -> (Job<'a>, f64) {
    campus.await_idle();
    let (began, sweep) = (Instant::now(), campus.apply("sweep", spec));
    campus.kubectl("wait harvestjob/sweep --for=condition=Complete --timeout=1h").ok();
    (sweep, began.elapsed().as_secs_f64())
}

/// The seconds that HyperQueue takes to run the tasks.
fn queued(slots: u32, tasks: u32, command: &[&str]) -> f64 {
    let run = command.iter().fold(hyperqueue(&format!("{slots} {tasks}")), gleaner_e2e::Run::arg);
    run.ok().lines().last().and_then(|line| line.parse().ok()).expect("it ends with a number")
}

/// The seconds that xargs takes to run the tasks.
fn xargs(slots: u32, tasks: u32, command: &[&str]) -> f64 {
    let mut xargs = Command::new("xargs");
    xargs
        .args(["-n1", &format!("-P{slots}")])
        .args(command)
        .env_clear()
        .stdin(Stdio::piped())
        .stdout(Stdio::null());
    let (began, mut child) = (Instant::now(), xargs.spawn().expect("xargs is installed"));
    let lines = "1\n".repeat(tasks as usize);
    child.stdin.take().expect("it is piped").write_all(lines.as_bytes()).expect("it reads them");
    assert!(child.wait().expect("it is our child").success());
    began.elapsed().as_secs_f64()
}

fn empty() {
    const TASKS: u32 = 40_000;
    // Driven from Python, HyperQueue has a several times lower rate with a large job than with a small job.
    const QUEUED_TASKS: u32 = 2000;
    let (campus, command) = (Campus::exclusive(), ["/bin/true"]);
    let round = |_| {
        let (sweep, seconds) = sweep(&campus, &on_one_host(TASKS, &command));
        sweep.delete();
        campus.await_idle();
        let rate = |tasks, time: fn(u32, u32, &[&str]) -> f64| {
            f64::from(tasks) / time(SLOTS, tasks, &command)
        };
        [f64::from(TASKS) / seconds, rate(QUEUED_TASKS, queued), rate(TASKS, xargs)]
    };
    let rounds: Vec<_> = (0..ROUNDS).map(round).collect();
    let [own, queued, bare] =
        std::array::from_fn(|who| median(rounds.iter().map(|round| round[who]).collect()));
    println!("\nEmpty tasks a second, over {TASKS} on {SLOTS} slots");
    println!("  Gleaner, with its start {own:5.0}");
    println!(
        "  HyperQueue, over {QUEUED_TASKS}   {queued:5.0}  ratio {:.2}, goal 2: {}",
        own / queued,
        verdict(own >= 2.0 * queued)
    );
    println!(
        "  xargs                   {bare:5.0}  ratio {:.2}, goal 0.5: {}",
        own / bare,
        verdict(own >= 0.5 * bare)
    );
}

fn busy() {
    let (campus, command) =
        (Campus::exclusive(), ["/bin/bash", "-c", "echo $EPOCHREALTIME; exec sleep 1"]);
    println!("\nThe share of the slots' time in which tasks of one second sleep, over 60 s");
    for hosts in [1, 6] {
        let (laptop, slots) = (Laptop::of(&campus), hosts * SLOTS);
        let mut spec = on_one_host(60 * slots, &command);
        spec["hosts"] = json!(hosts);
        let (sweep, _) = sweep(&campus, &spec);
        let rows = laptop.results(&sweep);
        // Each host counts from its first task's start to its last one's end.
        let mut spans = std::collections::HashMap::new();
        for row in &rows {
            let began: f64 = laptop
                .text(&format!("sweep/tasks/{}/gleaner.log", row["task"]))
                .parse()
                .expect("it is a time");
            let (first, last) = spans.entry(&row["host"]).or_insert((began, began));
            (*first, *last) = (began.min(*first), began.max(*last));
        }
        let held: f64 = spans.values().map(|(first, last)| last + 1.0 - first).sum();
        sweep.delete();
        let [queued, bare] = [queued, xargs].map(|time| 6000.0 / time(slots, 60 * slots, &command));
        let own = 6000.0 * f64::from(hosts) / held;
        println!(
            "  {slots:2} slots: Gleaner {own:.1}%, HyperQueue {queued:.1}%, xargs {bare:.1}%  goal 98%: {}",
            verdict(own >= 98.0)
        );
    }
}

fn start() {
    let (campus, command) = (
        Campus::exclusive(),
        ["/bin/bash", "-c", "echo $EPOCHREALTIME; sleep $((N > 1 ? 1000 : 0))"],
    );
    let time = |tasks| {
        campus.await_idle();
        let began = SystemTime::UNIX_EPOCH.elapsed().expect("it is past 1970").as_secs_f64();
        let sweep = campus.apply("sweep", &on_one_host(tasks, &command));
        campus
            .kubectl(
                "wait harvestjob/sweep --for=jsonpath={.status.tasks.succeeded}=1 --timeout=5m",
            )
            .ok();
        let first: f64 = campus.gleaner("logs sweep --task 0").ok().parse().expect("it is a time");
        sweep.delete();
        first - began
    };
    let (few, many): (Vec<_>, Vec<_>) = (0..7).map(|_| (time(10), time(1_000_000))).unzip();
    let (slowest, few, many) = (few.iter().copied().fold(0.0, f64::max), median(few), median(many));
    println!("\nFrom applying a sweep to its first task, the median of 7");
    println!(
        "  ten tasks {few:.2} s, and at worst {slowest:.2} s; a million {many:.2} s  goal no slower: {}",
        verdict(many <= slowest)
    );
}

fn million() {
    const TASKS: u32 = 1_000_000;
    let campus = Campus::exclusive();
    // Restarts the operator, so that earlier work does not count in its peak memory.
    on("server", "kill $(pidof gleaner-operator)").ok();
    sweep(&campus, &json!({"sweep": count_to(10)})).0.delete();
    let peak = || eventually_some("the operator runs", || peak_on("server", "gleaner-operator"));
    let before = peak();
    let (_sweep, seconds) = sweep(
        &campus,
        &json!({"command": ["echo", "$(N)"], "sweep": count_to(TASKS), "slotsPerHost": SLOTS}),
    );
    let added = peak() - before;
    let objects =
        on("server", &format!("find /srv/store/namespaces/{} -type f | wc -l", campus.namespace))
            .ok();
    println!("\nA million tasks that each print a line, on six hosts, in {seconds:.0} s");
    println!(
        "  the operator's peak grows from {before:.1} by {added:.1} MiB  goal 64: {}",
        verdict(added <= 64.0)
    );
    println!("  the store has {objects} objects for them");
}
