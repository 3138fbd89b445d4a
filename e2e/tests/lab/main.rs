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
mod dashboard;
mod doctor;
mod faults;
mod files;
mod forecast;
mod gitops;
mod giving_back;
mod guide;
mod hours;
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

use gleaner_e2e::{Campus, Job, Run, eventually, eventually_some, kubectl, on, only};
use jiff::{SignedDuration, Timestamp, Unit};
use serde_json::{Value, json};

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
    eventually(&format!("{} has the event {reason}", job.name), || {
        job.events().contains(&reason.to_owned())
    });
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

/// The price at which one of the lab's desktops costs so many credits a second.
fn each_second(credits: f64) -> f64 {
    let cpus = kubectl("get idlehost desk-1").json()["status"]["card"]["cpus"].as_f64().unwrap();
    credits * 3600.0 / cpus
}

fn number(amount: &Value) -> f64 {
    amount.as_str().map_or(0.0, |text| text.parse().unwrap())
}

/// Waits until the Account has these amounts.
#[track_caller]
fn account(campus: &Campus, holds: impl Fn(f64, f64) -> bool) -> Value {
    eventually_some("the Account has the amounts held and charged", || {
        let status = campus.kubectl("get accounts").items().pop()?["status"].take();
        (status.is_object() && holds(number(&status["held"]), number(&status["charged"])))
            .then_some(status)
    })
}

fn helm(line: &str) -> Run {
    gleaner_e2e::lab(&format!("run helm -n gleaner-system {line}"))
}

fn operators() -> usize {
    on("server", "pidof gleaner-operator || true").ok().split_whitespace().count()
}

fn scale_operator(replicas: u32) -> Run {
    kubectl(&format!("scale -n gleaner-system deployment/gleaner-operator --replicas={replicas}"))
}

/// A new pod starts at once, where a container that has died often would wait.
fn replace_operator() -> Run {
    kubectl("delete pod -n gleaner-system -l app.kubernetes.io/name=gleaner-operator")
}

/// Runs a script on the server while there is no operator, and so no mount of its volume.
fn without_operator(script: &str) -> Run {
    let steps = r#"deployment='--namespace=gleaner-system deployment/gleaner-operator'
        kubectl scale $deployment --replicas=0
        e2e/lab on server timeout 60 sh -c 'while grep -q local-volume/store /proc/mounts; do sleep 0.2; done'
        e2e/lab on server sh -ec "$0"
        kubectl scale $deployment --replicas=1
        kubectl rollout status $deployment"#;
    gleaner_e2e::lab("run sh -ec").arg(steps).arg(script)
}

/// Gives the store a volume of so many MiB until the test is over.
fn shrink_store(campus: &Campus, mebibytes: u32) {
    campus.afterwards(without_operator("umount /srv/store || true"));
    without_operator(&format!("mount -t tmpfs -o size={mebibytes}m,mode=777 small /srv/store"))
        .ok();
}

/// With the file `filler`. It fails unless the store has been shrunk, and never fills the machine's own disk.
fn fill_store() -> Run {
    on("server", "! head --bytes=100M /dev/zero >/srv/store/filler")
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
