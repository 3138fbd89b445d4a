//! The pods' CPU and I/O weight, relative to the user's session.
//!
//! Pods and sessions compete at the top of the cgroup tree. So the weight is lowered there, for all pods, and only while a job
//! runs.

use std::{collections::BTreeMap, io};

use serde::{Deserialize, Serialize};
use tracing::error;

use crate::cgroup::Cgroup;

/// Available since Linux 5.15. An idle cgroup ranks below every weight, and yields the CPU as soon as anything else wakes.
const IDLE: (&str, &str) = ("cpu.idle", "1");
/// The lowest CPU weights. While a cgroup is idle, the kernel refuses writes to these files and forgets their earlier values.
const LOWEST_CPU: [(&str, &str); 2] = [("cpu.weight", "1"), ("cpu.shares", "2")];
const LOWEST_IO: [(&str, &str); 4] = [
    ("io.weight", "default 1"),
    ("io.bfq.weight", "default 1"),
    ("blkio.weight", "10"),
    ("blkio.bfq.weight", "1"),
];

/// The original settings of each cgroup, in the order in which they must be restored.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Weights(BTreeMap<String, Vec<(String, String)>>);

impl Weights {
    pub fn are_saved(&self) -> bool {
        !self.0.is_empty()
    }

    /// Saves the settings that [`Self::lower`] will change, unless they are saved already.
    pub fn save(&mut self, root: &Cgroup) {
        if self.are_saved() {
            return;
        }
        for pods in root.children().filter(Cgroup::holds_pods) {
            let files = [IDLE].into_iter().chain(LOWEST_CPU).chain(LOWEST_IO);
            let settings =
                files.filter_map(|(file, _)| Some((file.to_owned(), pods.setting(file)?)));
            self.0.insert(pods.name().into_owned(), settings.collect());
        }
    }

    pub fn lower(&self, root: &Cgroup) -> io::Result<()> {
        for pods in self.0.keys().map(|name| root.child(name)) {
            let cpu: &[_] = if pods.setting(IDLE.0).is_some() { &[IDLE] } else { &LOWEST_CPU };
            cpu.iter().chain(&LOWEST_IO).try_for_each(|(file, value)| pods.ensure(file, value))?;
        }
        Ok(())
    }

    /// Restores the saved settings. If that fails for a cgroup, its settings stay saved for a retry.
    pub fn restore(&mut self, root: &Cgroup) {
        self.0.retain(|name, settings| {
            let pods = root.child(name);
            let restored = settings.iter().try_for_each(|(file, value)| pods.ensure(file, value));
            restored.inspect_err(|cause| error!(%cause, "cannot restore the pods' weight")).is_err()
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cgroup::tests::Tree;

    #[test]
    fn a_kernel_with_no_idle_cgroups_gets_the_least_weights_and_has_its_own_back() {
        let tree = Tree::hybrid();
        let files =
            ["cpu/kubepods/cpu.shares", "blkio/kubepods/blkio.weight", "cpu/user.slice/cpu.shares"];
        tree.put("unified/kubepods/cgroup.procs", "");
        tree.put("unified/user.slice/cgroup.procs", "");
        for (file, weight) in files.iter().zip(["8192", "500", "1024"]) {
            tree.put(file, weight);
        }

        let mut weights = Weights::default();
        for _ in 0..2 {
            weights.save(&tree.root());
            weights.lower(&tree.root()).unwrap();
        }
        assert_eq!(files.map(|file| tree.get(file)), ["2", "10", "1024"]);
        weights.restore(&tree.root());
        assert_eq!(files.map(|file| tree.get(file)), ["8192", "500", "1024"]);
        assert!(!weights.are_saved());
    }
}
