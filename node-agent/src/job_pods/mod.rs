//! The job pods on this desktop: letting them in, keeping them going, and putting them out.

mod job_pod;
mod launcher;
mod memory;
mod shm;
mod weight;

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use gleaner_crds::Handling;
use gleaner_protocol::go;
use serde::{Deserialize, Serialize};
use tracing::{error, info};

use self::{job_pod::JobPod, weight::Weights};
use crate::{allowance::Allowance, cgroup::Cgroup, waiting::any_end};

/// Pods are known by their UIDs.
pub struct JobPods {
    root: Cgroup,
    /// The job pods that the cluster last placed here.
    placed: BTreeMap<String, Allowance>,
    /// Those of them whose launchers have not been seen yet, and since when.
    expected: BTreeMap<String, Instant>,
    /// A job pod stays here until it has died or been killed, whatever the cluster says of it.
    present: BTreeMap<String, JobPod>,
    /// Those that were killed, for as long as the cluster has them here.
    vacated: BTreeMap<String, Handling>,
    weights: Weights,
    next_go: Option<Instant>,
}

/// What a successor must know.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Handover {
    /// Every pod that may have been told to go.
    present: BTreeMap<String, Allowance>,
    weights: Weights,
}

impl JobPods {
    /// Takes over the job pods that an earlier agent let in.
    pub fn resume(root: Cgroup, Handover { present: placed, weights }: Handover) -> Self {
        let (expected, present, vacated) = (
            placed.keys().map(|uid| (uid.clone(), Instant::now())).collect(),
            BTreeMap::new(),
            BTreeMap::new(),
        );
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

    pub fn expect(&mut self, placed: BTreeMap<String, Allowance>) {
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

    /// How soon to look for the launcher of a pod that is starting. The kubelet would
    /// tell of it only a second later. One that is slow to come is looked for less often.
    pub fn next_arrival_check(&self) -> Option<Duration> {
        let waited = self.expected.values().max()?.elapsed();
        Some((waited / 100).clamp(Duration::from_millis(25), go::INTERVAL))
    }

    /// Returns when a launcher has ended, while its cgroups can still tell why.
    pub async fn departure(&self) {
        any_end(self.present.values().map(JobPod::launcher)).await;
    }

    pub fn are_present(&self) -> bool {
        !self.present.is_empty()
    }

    pub fn count(&self) -> usize {
        self.present.len()
    }

    pub fn running(&self) -> Vec<Cgroup> {
        self.present
            .values()
            .filter(|job_pod| !job_pod.is_frozen)
            .map(|it| it.pod.clone())
            .collect()
    }

    pub fn are_running(&self) -> bool {
        self.present.values().any(|job_pod| !job_pod.is_frozen)
    }

    /// Whether there is anything to do again from time to time, or to try again.
    pub fn need_upkeep(&self) -> bool {
        self.are_present() || self.weights.are_noted()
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

    /// Takes hold of the expected pods whose launchers now listen.
    pub fn adopt_new_pods(&mut self) {
        self.expected.retain(|uid, _| {
            let Some(job_pod) = JobPod::find(&self.root, uid, self.placed[uid]) else {
                return true;
            };
            info!(pod = uid, "a job is here");
            self.present.insert(uid.clone(), job_pod);
            self.next_go = None;
            false
        });
    }

    /// Makes ready for [`Self::let_run`]: only job pods that are here and fit their allowance stay.
    pub fn remove_unfit(&mut self) {
        self.sort_out();
        if self.are_present() {
            self.weights.note(&self.root);
        } else {
            self.weights.restore(&self.root);
        }
    }

    /// Confines the job pods and says go. Both are repeated, since systemd undoes
    /// settings when it reloads, and a launcher stops its job when the gos do.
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

    /// Has every launcher stop its job until the next go.
    pub fn hold(&mut self) {
        self.present.retain(|_, job_pod| job_pod.hold().is_ok());
        self.weights.restore(&self.root);
    }

    /// A frozen job would keep its video memory, so one with a GPU is killed, as
    /// is one that will not freeze.
    pub fn pause(&mut self) {
        self.freeze();
        self.sort_out();
        self.kill(|job_pod| {
            (job_pod.allowance.holds_gpu || !job_pod.is_frozen).then_some(Handling::GivenBack)
        });
    }

    pub fn vacate(&mut self, handling: Handling) {
        self.freeze();
        self.kill(|_| Some(handling));
        self.sort_out();
    }

    fn sort_out(&mut self) {
        self.kill(JobPod::forced_removal);
        self.present.retain(|_, job_pod| job_pod.is_here());
    }

    /// Freezes them until they are let run, with none of the consequences of a pause.
    /// The weight comes back at once: a process needs the CPU even to freeze or to die.
    pub fn freeze(&mut self) {
        for (uid, job_pod) in &mut self.present {
            if let Err(cause) = job_pod.freeze() {
                error!(pod = uid, %cause, "cannot freeze a job");
            }
        }
        self.weights.restore(&self.root);
        self.next_go = None;
    }

    /// One that cannot be killed stays a job pod.
    fn kill(&mut self, forced_removal: impl Fn(&JobPod) -> Option<Handling>) {
        self.present.retain(|uid, job_pod| {
            let Some(handling) = forced_removal(job_pod) else { return true };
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
