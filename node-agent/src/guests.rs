//! The job pods on this desktop: letting them in, keeping them going, and putting them out.

use std::collections::{BTreeMap, BTreeSet};

use tracing::{error, info};

use crate::{
    cgroup::{Hierarchy, PodCgroup},
    launcher::Launcher,
};

/// A pod whose launcher and cgroup are in the agent's hands.
struct Guest {
    cgroup: PodCgroup,
    launcher: Launcher,
}

/// Pods are known by their UIDs.
pub struct Guests {
    hierarchy: Hierarchy,
    /// The job pods that the cluster last placed here.
    placed: BTreeSet<String>,
    /// Those of them whose launchers have not been seen yet.
    expected: BTreeSet<String>,
    /// A guest stays here until it has died or been killed, whatever the cluster says of it.
    present: BTreeMap<String, Guest>,
}

impl Guests {
    /// Takes over the guests that an earlier agent let in.
    pub fn resume(hierarchy: Hierarchy, earlier: BTreeSet<String>) -> Self {
        let (placed, present) = Default::default();
        let mut guests = Self { hierarchy, placed, expected: earlier, present };
        guests.receive_arrivals();
        guests.expected.clear();
        guests
    }

    pub fn expect(&mut self, placed: BTreeSet<String>) {
        self.expected.retain(|uid| placed.contains(uid));
        let new = placed.difference(&self.placed).filter(|uid| !self.present.contains_key(*uid));
        self.expected.extend(new.cloned());
        self.placed = placed;
    }

    pub fn are_expected(&self) -> bool {
        !self.expected.is_empty()
    }

    pub fn uids(&self) -> BTreeSet<String> {
        self.present.keys().cloned().collect()
    }

    /// Takes hold of the expected pods whose launchers now listen, and says whether there were any.
    pub fn receive_arrivals(&mut self) -> bool {
        let before = self.present.len();
        self.expected.retain(|uid| {
            let guest = self
                .hierarchy
                .pod(uid)
                .and_then(|cgroup| Some(Guest { launcher: Launcher::find(&cgroup)?, cgroup }));
            let Some(guest) = guest else { return true };
            info!(pod = uid, "a job is here");
            self.present.insert(uid.clone(), guest);
            false
        });
        self.present.len() > before
    }

    /// Says go to every guest, and forgets those that have left.
    pub fn say_go(&mut self) {
        self.present.retain(|_, guest| guest.launcher.say_go().is_ok());
    }

    /// Has every launcher stop its job until the next go.
    pub fn hold(&mut self) {
        self.present.retain(|_, guest| guest.launcher.hold().is_ok());
    }

    /// Freezes every job, and then kills them all. One that cannot be killed stays a guest.
    pub fn vacate(&mut self) {
        for (uid, guest) in &self.present {
            if let Err(cause) = guest.cgroup.freeze() {
                error!(pod = uid, %cause, "cannot freeze a job");
            }
        }
        self.present.retain(|uid, Guest { cgroup, launcher }| {
            // The kubelet cleans up more readily after a thaw. A process that
            // has been sent SIGKILL runs no more of its own code.
            let killed = cgroup.kill().or_else(|_| launcher.kill()).and_then(|()| cgroup.thaw());
            match &killed {
                Ok(()) => info!(pod = uid, "killed a job"),
                Err(cause) => error!(pod = uid, %cause, "cannot kill a job"),
            }
            killed.is_err()
        });
    }
}
