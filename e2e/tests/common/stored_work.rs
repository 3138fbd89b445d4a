//! Files, logs, checkpoints and charges that must outlast an upgrade or a restore.

use gleaner_e2e::{Campus, Job, Laptop, account, each_second, noise, number};
use serde_json::json;

/// Gives the namespace a price, an allowance, a stored file and a finished job. Returns what the namespace has been charged.
pub fn with_a_past(campus: &Campus, laptop: &Laptop<'_>) -> f64 {
    campus.policy("priced", &json!({"price": {"perCpuHour": each_second(1.0)}}));
    campus.access(&json!({"allowance": {"credits": 1_000_000}}));
    laptop.write("data", noise(2));
    laptop.put("data").ok();
    campus.script("past", json!({"outputs": {}}), "sleep 2; echo earlier | tee out").succeeds();
    number(&account(campus, |held, charged| held == 0.0 && charged > 0.0)["charged"])
}

/// Starts a job, and suspends it after its first checkpoint. When the job is resumed, it prints `halfway` and ends.
pub fn suspended_halfway(campus: &Campus) -> Job<'_> {
    let script = "if [ -e state ]; then cat state; exit; fi; echo halfway >state; sleep 1000";
    let job =
        campus.script("long", json!({"checkpoint": {"every": "1s", "paths": ["state"]}}), script);
    job.saves(1, 1);
    job.patch(&json!({"suspend": true})).ok();
    job
}

#[track_caller]
pub fn assert_the_past_is_whole(campus: &Campus, laptop: &Laptop<'_>) {
    laptop.get("data", "copy").ok();
    laptop.fetch(&campus.job("past")).ok();
    assert!(laptop.read("copy") == noise(2));
    assert_eq!([laptop.text("past/out"), campus.job("past").logs()], ["earlier"; 2]);
}
