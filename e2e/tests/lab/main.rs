//! End-to-end tests, in a running lab of six desktops: `make test`.

#![cfg(test)]

mod access;
mod bad_input;
mod cgroups;
mod chart;
mod checkpoints;
mod clusters;
mod container;
mod credentials;
mod credits;
mod dashboard;
mod doctor;
mod faults;
mod files;
mod forecast;
mod gitops;
mod giving_back;
mod guide;
mod hours;
mod installation;
mod limits;
mod logs;
mod looking;
mod money;
mod monitoring;
mod mpi;
mod network;
mod packages;
mod pausing;
mod pipelines;
mod power;
mod presence;
mod promises;
mod queue;
mod real_sbatch;
mod released;
mod sbatch;
mod science;
mod scripts;
mod sessions;
mod shares;
mod soak;
mod store;
mod submit;
mod sweeps;
mod upgrades;
mod vm;

use gleaner_e2e::{Campus, Job, eventually, only};
use jiff::{SignedDuration, Timestamp, Unit};
use serde_json::{Value, json};

use self::{
    credits::{account, each_second, number},
    installation::{
        damage, fill_store, helm, operators, replace_operator, scale_operator, shrink_store,
        stop_operator, without_operator,
    },
};

/// A job that runs on this desktop until it is told to finish.
fn settle<'a>(campus: &'a Campus, desk: &str) -> Job<'a> {
    let job = campus.script(desk, json!({"placement": only(&[desk])}), Job::WAIT);
    job.runs(1);
    job
}

/// The name of the Secret with the credentials of a job's first host.
fn secret_of(job: &Job<'_>) -> String {
    let pod = job.pod(0);
    let own =
        pod["spec"]["volumes"].as_array().unwrap().iter().find(|it| it["name"] == "credentials");
    own.unwrap()["secret"]["secretName"].as_str().unwrap().to_owned()
}

/// Waits until a job's first attempt has been interrupted for this reason, and has left `desk`.
#[track_caller]
fn await_vacated(job: &Job<'_>, desk: &str, reason: &str) {
    job.has_event(reason);
    job.reaches(&json!({"interruptions": 1, "failures": 0}));
    eventually("the job is gone", || Campus::job_processes(desk).is_empty());
}

/// Applies a VirtualCluster, and gives its status once it has an answer.
fn cluster(campus: &Campus, name: &str, spec: &Value) -> Value {
    let manifest = json!({"apiVersion": "gleaner.dev/v1", "kind": "VirtualCluster", "metadata": {"name": name}, "spec": spec});
    campus.kubectl("apply -f -").input(&manifest).ok();
    campus.kubectl(&format!("wait virtualcluster/{name} --for=jsonpath={{.status.phase}}")).ok();
    campus.kubectl(&format!("get virtualcluster {name}")).json()["status"].take()
}

/// So many seconds from now, in whole ones.
fn after(seconds: i64) -> Timestamp {
    Timestamp::from_second(Timestamp::now().as_second() + seconds).unwrap()
}

/// Hours that begin at a whole minute in two hours, and last for three. Also gives that minute.
fn night() -> (Value, Timestamp) {
    let dusk = after(2 * 3600).round(Unit::Minute).unwrap();
    let clock = |hours| (dusk + SignedDuration::from_hours(hours)).strftime("%R").to_string();
    (json!([{"from": clock(0), "to": clock(3)}]), dusk)
}

/// Bytes of which no two chunks are alike.
fn noise(mebibytes: usize) -> Vec<u8> {
    let mut bytes = vec![0; mebibytes << 20];
    fastrand::Rng::with_seed(mebibytes as u64).fill(&mut bytes);
    bytes
}

/// The lines that begin with `prefix`, sorted.
fn lines<'a>(text: &'a str, prefix: &str) -> Vec<&'a str> {
    let mut lines: Vec<_> = text.lines().filter(|line| line.starts_with(prefix)).collect();
    lines.sort_unstable();
    lines
}

/// Open MPI sets a remote shell's process group on both sides of the fork, and
/// warns when the child wins that race. It does no harm.
fn without_fork_warning(output: &str) -> String {
    let is_warning = |line: &str| line.contains("Warning: setpgid(") && line.contains("in parent");
    output.lines().filter(|line| !is_warning(line)).collect::<Vec<_>>().join("\n")
}
