//! Where the cluster under test keeps its files, and what its desktops are called.

use std::{
    fs,
    path::{Path, PathBuf},
};

/// The desktops of a lab of the usual size, and of every API test.
pub const DESKS: [&str; 6] = ["desk-1", "desk-2", "desk-3", "desk-4", "desk-5", "desk-6"];

const LAB: &str = "/var/lib/gleaner-lab";
/// Only the processes under `e2e/lab isolated` see this directory.
const ISOLATED: &str = "/run/gleaner-isolated";

/// Whether this process has a cluster of its own, as an API test does.
pub(crate) fn is_isolated() -> bool {
    Path::new(ISOLATED).exists()
}

/// A path in the directory of this test's own cluster, or else of the running lab.
pub fn cluster_path(relative: &str) -> PathBuf {
    Path::new(if is_isolated() { ISOLATED } else { LAB }).join(relative)
}

/// The names of the running lab's desktops.
pub(crate) fn lab_desks() -> Vec<&'static str> {
    let count = fs::read_to_string(cluster_path("desks"));
    let count = count.expect("the lab should be up; `e2e/test NAME` boots it for a test");
    let count: usize = count.trim().parse().expect("the lab has written a number");
    (1..=count).map(|number| &*format!("desk-{number}").leak()).collect()
}
