//! End-to-end tests, in a running lab of six desktops: `make test`.

#![cfg(test)]

mod access;
mod bad_input;
mod cgroups;
mod container;
mod faults;
mod giving_back;
mod logs;
mod mpi;
mod queue;

use serde_json::{Value, json};

/// A placement on exactly these desktops.
fn only(desks: &[&str]) -> Value {
    let named = json!({"key": "kubernetes.io/hostname", "operator": "In", "values": desks});
    json!({"hostSelector": {"matchExpressions": [named]}})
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
