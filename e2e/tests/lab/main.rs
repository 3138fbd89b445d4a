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
