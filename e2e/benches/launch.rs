//! Measures the time from `kubectl apply` until a command runs on four hosts, for a HarvestJob and for four plain pods.
//!
//! On each host the command prints the time, from the clock that the lab's nodes share. The latest of the four times counts. The
//! plain pods have an init container, but are otherwise as quick as pods can be: they are bound to their nodes, and have no token
//! and no volume.

use std::time::{SystemTime, UNIX_EPOCH};

use gleaner_e2e::{Campus, Run, eventually};
use serde_json::{Value, json};

const ROUNDS: usize = 21;
const HOSTS: usize = 4;
/// A job may take this many seconds longer than the plain pods.
const GOAL: f64 = 1.0;
/// This image's `date` prints fractions of a second.
const IMAGE: &str = "lab.local/openmpi:1";
const STAMP: &str = "date +%s.%N";

fn main() {
    let campus = Campus::exclusive();
    // Only a trusted namespace can put plain pods on the desktops.
    campus.configure(&format!("trustedNamespaces={}", json!([campus.namespace])));
    eventually("the API server admits the plain pods", || {
        let mut dry_run = campus.kubectl("apply --dry-run=server -f -").input(&plain_pod_list());
        dry_run.output().status.success()
    });
    let (mut pods, mut jobs) = (Vec::new(), Vec::new());
    // Round 0 only warms the caches, and is not counted.
    for round in 0..=ROUNDS {
        let (pod, job) = (plain_pods(&campus), harvest_job(&campus));
        eprintln!("round {round}: plain pods {pod:.2} s, HarvestJob {job:.2} s");
        if round > 0 {
            pods.push(pod);
            jobs.push(job);
        }
    }

    println!("From kubectl apply to a command on {HOSTS} hosts, {ROUNDS} rounds, in seconds");
    println!("{:<34}{:>8}{:>8}{:>8}", "", "min", "median", "max");
    let extra =
        -summarize("Plain pods with an init container", pods) + summarize("HarvestJob", jobs);
    let verdict = if extra <= GOAL { "met" } else { "missed" };
    println!("The medians differ by {extra:+.2} s. The goal of at most {GOAL:+.0} s is {verdict}.");
}

/// Prints a row of the table, and returns the median.
fn summarize(name: &str, mut seconds: Vec<f64>) -> f64 {
    seconds.sort_by(f64::total_cmp);
    let (min, median, max) = (seconds[0], seconds[ROUNDS / 2], seconds[ROUNDS - 1]);
    println!("{name:<34}{min:>8.2}{median:>8.2}{max:>8.2}");
    median
}

fn plain_pods(campus: &Campus) -> f64 {
    measure(campus, &plain_pod_list(), campus.kubectl("logs -l app=plain -c main"))
}

fn plain_pod_list() -> Value {
    let container = |name, command: Value| {
        let restricted =
            json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
        json!([{"name": name, "image": IMAGE, "command": command, "securityContext": restricted}])
    };
    let pod = |desk| {
        json!({
            "apiVersion": "v1", "kind": "Pod",
            "metadata": {"name": format!("plain-{desk}"), "labels": {"app": "plain"}},
            "spec": {
                "nodeName": format!("desk-{desk}"),
                "restartPolicy": "Never",
                "automountServiceAccountToken": false,
                "securityContext": {"runAsNonRoot": true, "runAsUser": 1000, "seccompProfile": {"type": "RuntimeDefault"}},
                "initContainers": container("init", json!(["true"])),
                "containers": container("main", json!(["sh", "-c", STAMP])),
            },
        })
    };
    json!({"apiVersion": "v1", "kind": "List", "items": (1..=HOSTS).map(pod).collect::<Vec<_>>()})
}

fn harvest_job(campus: &Campus) -> f64 {
    let on_each =
        format!("for host in $(cat $GLEANER_HOSTFILE); do gleaner-rsh $host {STAMP} & done; wait");
    let spec = json!({"image": IMAGE, "hosts": HOSTS, "command": ["sh", "-c", on_each]});
    measure(campus, &Campus::manifest("launch", &spec), campus.gleaner("logs launch"))
}

fn measure(campus: &Campus, manifest: &Value, stamps: Run) -> f64 {
    campus.await_idle();
    let start =
        SystemTime::now().duration_since(UNIX_EPOCH).expect("it is after 1970").as_secs_f64();
    campus.kubectl("apply -f -").input(manifest).ok();
    campus
        .kubectl("wait --for=jsonpath={.status.phase}=Succeeded --timeout=2m -f -")
        .input(manifest)
        .ok();
    let stamps: Vec<f64> = stamps.ok().lines().map(|line| line.parse().expect("a time")).collect();
    assert_eq!(stamps.len(), HOSTS);
    campus.kubectl("delete -f -").input(manifest).ok();
    stamps.into_iter().fold(0.0, f64::max) - start
}
