//! Admits, freezes and kills the job pods on this desktop.

mod job_pod;
mod launcher;
mod memory;
mod shm;
mod weight;

use std::{
    collections::BTreeMap,
    thread,
    time::{Duration, Instant},
};

use gleaner_crds::Handling;
use gleaner_protocol::go;
use serde::{Deserialize, Serialize};
use tracing::{error, info};

use self::{job_pod::JobPod, weight::Weights};
use crate::{allowance::Allowance, cgroup::Cgroup, waiting::any_end};

const JOB_CODE_FREEZE_LIMIT: Duration = Duration::from_millis(10);

/// The job pods on this desktop. Every map is keyed by pod UID.
pub struct JobPods {
    root: Cgroup,
    /// The job pods that the cluster last placed here.
    placed: BTreeMap<String, Allowance>,
    /// The placed pods whose launchers have not been seen yet, each with the time when the wait began.
    expected: BTreeMap<String, Instant>,
    /// The pods whose launchers have been found. A pod stays in this map until it has died or been killed, whatever the cluster
    /// says.
    present: BTreeMap<String, JobPod>,
    /// The pods that the agent has killed. Each is kept until the cluster no longer lists it on this node.
    vacated: BTreeMap<String, Handling>,
    weights: Weights,
    next_go: Option<Instant>,
}

/// The state that a restarted agent needs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Handover {
    /// Every pod that may have been sent the go.
    present: BTreeMap<String, Allowance>,
    weights: Weights,
}

impl JobPods {
    /// Takes over the job pods that an earlier agent admitted.
    pub fn resume(root: Cgroup, Handover { present: placed, weights }: Handover) -> Self {
        let expected = placed.keys().map(|uid| (uid.clone(), Instant::now())).collect();
        let (present, vacated) = Default::default();
        let mut job_pods =
            Self { root, placed, expected, present, vacated, weights, next_go: None };
        job_pods.adopt_new_pods();
        job_pods.expected.clear();
        job_pods
    }

    pub fn handover(&self) -> Handover {
        let present = self.present.iter().map(|(uid, job_pod)| (uid.clone(), job_pod.allowance));
        Handover { present: present.collect(), weights: self.weights.clone() }
    }

    /// Records which job pods the cluster has placed here, and starts looking for the launchers of new pods.
    pub fn set_placed(&mut self, placed: BTreeMap<String, Allowance>) {
        self.expected.retain(|uid, _| placed.contains_key(uid));
        self.vacated.retain(|uid, _| placed.contains_key(uid));
        for (uid, &allowance) in &placed {
            if let Some(job_pod) = self.present.get_mut(uid) {
                job_pod.allowance = allowance;
            } else if !self.placed.contains_key(uid) {
                self.expected.insert(uid.clone(), Instant::now());
            }
        }
        self.placed = placed;
    }

    /// Returns how soon to look again for the launcher of a starting pod. The agent polls because the kubelet would report the
    /// start a second later. The interval grows the longer a pod takes.
    pub fn next_arrival_check(&self) -> Option<Duration> {
        let waited = self.expected.values().max()?.elapsed();
        Some((waited / 100).clamp(Duration::from_millis(25), go::INTERVAL))
    }

    /// Returns as soon as a launcher has exited, while its cgroups still exist and can show why.
    pub async fn launcher_exit(&self) {
        any_end(self.present.values().map(JobPod::launcher)).await;
    }

    pub fn are_present(&self) -> bool {
        !self.present.is_empty()
    }

    pub fn count(&self) -> usize {
        self.present.len()
    }

    pub fn running(&self) -> Vec<Cgroup> {
        let running = self.present.values().filter(|job_pod| !job_pod.is_frozen);
        running.map(|it| it.pod.clone()).collect()
    }

    pub fn are_running(&self) -> bool {
        self.present.values().any(|job_pod| !job_pod.is_frozen)
    }

    /// Whether the guard has periodic work: repeating the go and the limits, or retrying to restore the weights.
    pub fn need_upkeep(&self) -> bool {
        self.are_present() || self.weights.are_saved()
    }

    /// How soon the next go is due, while the job pods run.
    pub fn next_go(&self) -> Option<Duration> {
        self.next_go?.checked_duration_since(Instant::now())
    }

    pub fn handlings(&self) -> BTreeMap<String, Handling> {
        let handling =
            |job_pod: &JobPod| if job_pod.is_frozen { Handling::Paused } else { Handling::RunsOn };
        let present = self.present.iter().map(|(uid, job_pod)| (uid.clone(), handling(job_pod)));
        present.chain(self.vacated.clone()).collect()
    }

    /// Takes control of the expected pods whose launchers now listen for the go.
    pub fn adopt_new_pods(&mut self) {
        self.expected.retain(|uid, _| {
            let Some(job_pod) = JobPod::find(&self.root, uid, self.placed[uid]) else {
                return true;
            };
            info!(pod = uid, "found a job's launcher");
            job_pod.start_setup();
            self.present.insert(uid.clone(), job_pod);
            self.next_go = None;
            false
        });
    }

    /// Prepares for [`Self::let_run`]: keeps only the job pods that are alive and fit their allowance.
    pub fn remove_unfit(&mut self) {
        self.prune();
        if self.are_present() {
            self.weights.save(&self.root);
        } else {
            self.weights.restore(&self.root);
        }
    }

    /// Applies the job pods' limits and sends the go. Both are repeated: systemd undoes the settings when it reloads, and a
    /// launcher stops its job when the go signals stop.
    pub fn let_run(&mut self) {
        if !self.are_present() || self.next_go().is_some() {
            return;
        }
        self.next_go = Some(Instant::now() + go::INTERVAL);
        if let Err(cause) = self.weights.lower(&self.root) {
            return error!(%cause, "cannot lower the pods' weight, so no job may run");
        }
        for (uid, job_pod) in &mut self.present {
            if let Err(cause) = job_pod.let_run() {
                error!(pod = uid, %cause, "cannot let a job run");
            }
        }
    }

    /// Tells every launcher to stop its job until the next go.
    pub fn hold(&mut self) {
        self.present.retain(|_, job_pod| job_pod.hold().is_ok());
        self.weights.restore(&self.root);
    }

    /// Freezes the job pods. A pod with a GPU is killed, since it would keep its video memory while frozen. A pod that cannot be
    /// frozen is killed too.
    pub fn pause(&mut self) {
        self.freeze_job_code();
        self.freeze();
        self.prune();
        self.kill(|job_pod| {
            (job_pod.allowance.holds_gpu || !job_pod.is_frozen).then_some(Handling::GivenBack)
        });
    }

    pub fn vacate(&mut self, handling: Handling) {
        self.freeze();
        self.kill(|_| Some(handling));
        self.prune();
    }

    /// Kills the pods that must be removed whatever the verdict, and forgets the pods whose launchers have exited.
    fn prune(&mut self) {
        self.kill(JobPod::forced_removal);
        self.present.retain(|_, job_pod| job_pod.is_alive());
    }

    /// Freezes the job pods until [`Self::let_run`]. Unlike [`Self::pause`], this kills none. The pods' weight is restored at
    /// once, because a process needs the CPU even to freeze or to die.
    pub fn freeze(&mut self) {
        for (uid, job_pod) in &mut self.present {
            if let Err(cause) = job_pod.freeze() {
                error!(pod = uid, %cause, "cannot freeze a job");
            }
        }
        self.weights.restore(&self.root);
        self.next_go = None;
    }

    /// A call on a shared directory can freeze only once the file service has answered it. So the job's code is frozen a moment
    /// before the rest of its pod.
    fn freeze_job_code(&mut self) {
        let running = || self.present.values().filter(|it| !it.is_frozen).map(|it| &it.job_code);
        // If this fails, freezing the pod still stops the job.
        running().for_each(|job_code| job_code.freeze().unwrap_or_default());
        self.weights.restore(&self.root);
        let began = Instant::now();
        while running().any(Cgroup::has_unfrozen_process) && began.elapsed() < JOB_CODE_FREEZE_LIMIT
        {
            thread::sleep(JOB_CODE_FREEZE_LIMIT / 20);
        }
    }

    /// Kills each pod for which `handling_of` returns a handling. A pod that cannot be killed stays in `present`.
    fn kill(&mut self, handling_of: impl Fn(&JobPod) -> Option<Handling>) {
        self.present.retain(|uid, job_pod| {
            let Some(handling) = handling_of(job_pod) else { return true };
            let killed = job_pod.kill();
            match &killed {
                Ok(()) => {
                    info!(pod = uid, "killed a job");
                    self.vacated.insert(uid.clone(), handling);
                }
                Err(cause) => error!(pod = uid, %cause, "cannot kill a job"),
            }
            killed.is_err()
        });
    }
}
