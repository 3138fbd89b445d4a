//! The jobs that run during the faults, and the result that each must produce.

use std::collections::BTreeSet;

use gleaner_e2e::{Campus, Laptop, after, count_to, merged};
use serde_json::{Value, json};

use super::recorder::BEAT;

/// The number of unfinished jobs at the start of each round.
const UNFINISHED: usize = 5;
const TASKS: u32 = 12;
const STEPS: u32 = 20;

#[derive(Clone, Copy)]
enum Kind {
    Mpi {
        hosts: u32,
    },
    Sweep,
    /// A job that counts, and resumes from its checkpoints.
    Counter,
    /// An MPI job on two hosts, inside a reservation of its own.
    Class,
}

pub struct Tally {
    pub jobs: usize,
    pub interrupted: usize,
    pub succeeded: usize,
    /// The jobs that succeeded inside a standing cluster.
    pub succeeded_inside: usize,
    /// The jobs that resumed from an earlier attempt's checkpoint.
    pub resumed: usize,
}

pub struct Workload<'a> {
    campus: &'a Campus,
    random: fastrand::Rng,
    jobs: Vec<(String, Kind)>,
}

impl<'a> Workload<'a> {
    pub fn new(campus: &'a Campus, random: fastrand::Rng) -> Self {
        Self { campus, random, jobs: Vec::new() }
    }

    pub fn top_up(&mut self) {
        for _ in unfinished(&self.campus.objects("harvestjobs").list())..UNFINISHED {
            let kind = match self.jobs.len() % 6 {
                1 => Kind::Sweep,
                3 => Kind::Counter,
                0 => Kind::Class,
                _ => Kind::Mpi { hosts: self.random.u32(2..=3) },
            };
            let name = format!("soak-{}", self.jobs.len());
            self.submit(&name, kind);
            self.jobs.push((name, kind));
        }
    }

    fn submit(&self, name: &str, kind: Kind) {
        // Each rank appends 300 lines to one shared file, and then the first host counts them.
        let mpi = r#"mpirun bash -ec "$BEAT; for _ in {1..6}; do beat 5; seq 50 | while read -r n; do echo \$n >>lines; done; done"
            { mpirun mpi-hello; wc -l <lines; } >soak-result"#;
        let (spec, script) = match kind {
            Kind::Mpi { hosts } => (json!({"hosts": hosts}), mpi.to_owned()),
            Kind::Sweep => (
                json!({"sweep": count_to(TASKS), "hosts": 3}),
                "beat 5; expr $N '*' $N >soak-result".to_owned(),
            ),
            Kind::Counter => (
                json!({"checkpoint": {"every": "2s", "grace": "1s"}}),
                format!(
                    "touch soak-result; while read -r done < <(wc -l <soak-result); [ $done -lt {STEPS} ]; do beat 5; echo $GLEANER_ATTEMPT $done >>soak-result; done"
                ),
            ),
            Kind::Class => (
                json!({"hosts": 2, "virtualCluster": self.reserve(name), "walltime": "25s"}),
                mpi.to_owned(),
            ),
        };
        let env = json!([
            {"name": "WORK", "value": name},
            {"name": "BEAT", "value": BEAT},
        ]);
        let command = json!(["bash", "-ec", format!(r#"eval "$BEAT"; {script}"#)]);
        let common = json!({"image": "lab.local/openmpi:1", "command": command, "env": env, "walltime": "3m", "outputs": {}});
        self.campus.apply(name, &merged(common, &spec));
    }

    /// Reserves hosts for a job, and returns the reservation's name. If that is refused, it queues a standing cluster instead.
    fn reserve(&self, job: &str) -> String {
        let (reserved, queued) = (format!("reserved-for-{job}"), format!("queued-for-{job}"));
        let spec = json!({"hosts": 2, "walltime": "50s"});
        let soon = merged(json!({"startAt": after(10).to_string()}), &spec);
        if self.campus.virtual_cluster(&reserved, &soon)["phase"] != "Refused" {
            return reserved;
        }
        self.campus.virtual_cluster(&queued, &spec);
        queued
    }

    pub fn await_end(&self) {
        let jobs = self.campus.objects("harvestjobs");
        for left in (0..unfinished(&jobs.list())).rev() {
            jobs.until(&format!("{left} jobs are left"), |all| {
                (unfinished(all) <= left).then_some(())
            });
        }
        let is_over =
            |it: &Value| it["status"]["phase"] == "Ended" || it["status"]["phase"] == "Refused";
        self.campus.objects("virtualclusters").until_all("every cluster is over", is_over);
    }

    /// Counts the jobs' outcomes. Their results must have been fetched already.
    pub fn tally(&self, laptop: &Laptop<'_>) -> Tally {
        let has_resumed = |(name, _): &&(String, Kind)| {
            let steps = laptop.text(&format!("{name}/soak-result"));
            let attempts = steps.lines().filter_map(|line| line.split(' ').next());
            attempts.collect::<BTreeSet<_>>().len() > 1
        };
        let counters = self.jobs.iter().filter(|(_, kind)| matches!(kind, Kind::Counter));
        let jobs = self.campus.kubectl("get harvestjobs").items();
        let count = |holds: &dyn Fn(&Value) -> bool| jobs.iter().filter(|job| holds(job)).count();
        let has_succeeded = |job: &Value| job["status"]["phase"] == "Succeeded";
        Tally {
            interrupted: count(&|job| job["status"]["interruptions"].as_u64() > Some(0)),
            succeeded: count(&has_succeeded),
            succeeded_inside: count(&|job| {
                has_succeeded(job) && job["spec"]["virtualCluster"].is_string()
            }),
            resumed: counters.filter(has_resumed).count(),
            jobs: jobs.len(),
        }
    }

    pub fn wrong_results(&self, laptop: &Laptop<'_>) -> Vec<String> {
        let wrong = |(name, kind): &(String, Kind)| {
            let job = self.campus.job(name);
            let status = job.status();
            if status["phase"] != "Succeeded" {
                // A standing cluster's time is fixed, and faults may use it up.
                let is_out_of_time = matches!(kind, Kind::Class)
                    && ["VirtualClusterEnded", "NotEnoughTimeLeft"]
                        .iter()
                        .any(|&it| status["reason"] == it);
                return (!is_out_of_time)
                    .then(|| format!("{name} has failed: {}", status["message"]));
            }
            laptop.fetch(&job).ok();
            let (found, right) = results(*kind, |path| laptop.text(&format!("{name}/{path}")));
            (found != right).then(|| format!("{name} gave {found:?}, and not {right:?}"))
        };
        self.jobs.iter().filter_map(wrong).collect()
    }
}

fn unfinished(jobs: &[Value]) -> usize {
    jobs.iter().filter(|job| job["status"]["completionTime"].is_null()).count()
}

/// Returns the results that a job has produced, and the expected results.
fn results(kind: Kind, read: impl Fn(&str) -> String) -> (Vec<String>, Vec<String>) {
    let last_word = |line: &str| line.rsplit(' ').next().unwrap().to_owned();
    let last_words = || read("soak-result").lines().map(last_word).collect::<Vec<_>>();
    match kind {
        Kind::Class => results(Kind::Mpi { hosts: 2 }, read),
        Kind::Mpi { hosts } => {
            let sums = (0..hosts).map(|_| (0..hosts).sum::<u32>());
            (last_words(), sums.chain([hosts * 300]).map(|it| it.to_string()).collect())
        }
        Kind::Sweep => (0..TASKS)
            .map(|task| (read(&format!("tasks/{task}/soak-result")), (task + 1).pow(2).to_string()))
            .unzip(),
        Kind::Counter => (last_words(), (0..STEPS).map(|step| step.to_string()).collect()),
    }
}
