//! Compares `gleaner queue` with `kubectl get`, on 10,000 waiting jobs.

use std::time::Instant;

use gleaner_e2e::{Campus, Run, eventually, kubectl, median, verdict};
use serde_json::json;

const JOBS: usize = 10_000;
const ROUNDS: usize = 11;

fn main() {
    let campus = Campus::exclusive();
    let all = json!({"apiVersion": "gleaner.dev/v1", "kind": "VirtualCluster", "metadata": {"name": "all"}, "spec": {"hosts": 6, "walltime": "10h"}});
    campus.kubectl("create -f -").input(&all).ok();
    let jobs: Vec<_> = (0..JOBS)
        .map(|job| Campus::manifest(&format!("job-{job}"), &json!({"walltime": "5m"})))
        .collect();
    campus
        .kubectl("create -f - -o name")
        .input(&json!({"apiVersion": "v1", "kind": "List", "items": jobs}))
        .ok();
    let (mut planned, began) = (0, Instant::now());
    while planned < JOBS {
        eventually("more jobs are planned", || {
            let now = campus.gleaner("queue -o json").ok().matches("\"plannedStart\": \"").count();
            std::mem::replace(&mut planned, now) < now
        });
        eprintln!("{planned} jobs have a planned start after {:.0?}", began.elapsed());
    }

    let seconds = |run: Run| {
        let began = Instant::now();
        assert_eq!(run.ok().lines().count(), JOBS + 1);
        began.elapsed().as_secs_f64()
    };
    let round = |_| (seconds(campus.kubectl("get harvestjobs")), seconds(campus.gleaner("queue")));
    let (theirs, ours): (Vec<_>, Vec<_>) = (0..ROUNDS).map(round).unzip();
    let (theirs, ours) = (median(theirs), median(ours));
    println!(
        "Listing {JOBS} jobs, as the median of {ROUNDS}: kubectl get {theirs:.2} s, gleaner queue {ours:.2} s."
    );
    println!("The goal of taking no longer is {}.", verdict(ours <= theirs));
    // Deleting the whole collection is much quicker than deleting each job.
    kubectl(&format!(
        "delete --raw /apis/gleaner.dev/v1/namespaces/{}/harvestjobs",
        campus.namespace
    ))
    .output();
}
