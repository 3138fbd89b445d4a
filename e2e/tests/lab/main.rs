//! End-to-end tests, in a running lab of six desktops: `make test`.

#![cfg(test)]

mod access;
mod bad_input;
mod cgroups;
mod checkpoints;
mod clusters;
mod container;
mod faults;
mod files;
mod forecast;
mod giving_back;
mod hours;
mod limits;
mod logs;
mod mpi;
mod pausing;
mod pipelines;
mod presence;
mod promises;
mod queue;
mod science;
mod scripts;
mod store;
mod sweeps;
mod vm;

use gleaner_e2e::{Campus, Job, Run, eventually, kubectl, on, only};
use serde_json::json;

/// A job that runs on this desktop until it is told to finish.
fn settle<'a>(campus: &'a Campus, desk: &str) -> Job<'a> {
    let job = campus.script(desk, json!({"placement": only(&[desk])}), Job::WAIT);
    job.runs(1);
    job
}

/// Waits until a job's first attempt has been interrupted for this reason, and has left `desk`.
#[track_caller]
fn await_vacated(job: &Job<'_>, desk: &str, reason: &str) {
    eventually(&format!("{} has the event {reason}", job.name), || {
        job.events().contains(&reason.to_owned())
    });
    job.reaches(&json!({"interruptions": 1, "failures": 0}));
    eventually("the job is gone", || Campus::job_processes(desk).is_empty());
}

fn operators() -> usize {
    on("server", "pidof gleaner-operator || true").ok().split_whitespace().count()
}

fn scale_operator(replicas: u32) -> Run {
    kubectl(&format!("scale -n gleaner-system deployment/gleaner-operator --replicas={replicas}"))
}

/// Bytes of which no two chunks are alike.
fn noise(mebibytes: usize) -> Vec<u8> {
    let mut bytes = vec![0; mebibytes << 20];
    fastrand::Rng::with_seed(mebibytes as u64).fill(&mut bytes);
    bytes
}

/// Changes the chunk that has these bytes, in the store's volume.
fn damage(campus: &Campus, bytes: &[u8]) {
    let digest = gleaner_files::Digest::of(bytes).to_string();
    let path =
        format!("/srv/store/namespaces/{}/chunks/{}/{digest}", campus.namespace, &digest[..2]);
    on("server", &format!("printf '?' | dd of={path} conv=notrunc,nocreat")).ok();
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
