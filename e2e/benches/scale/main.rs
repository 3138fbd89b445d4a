//! Measures the real operator, API server and etcd with 1,000 and with 10,000 stand-in desktops, and launches 128 real ranks.
//!
//! The arguments choose the parts: `ranks`, or any number of desktops. Each part gets its own lab.

mod launcher;
mod measurements;
mod pool;
mod ranks;
mod report;
mod trial;
mod workload;

use std::{
    env,
    process::{Command, Stdio},
};

use anyhow::Context;
use gleaner_e2e::{checkout, kubectl, lab, tool};
use serde::de::DeserializeOwned;

/// With this argument and a part, the program runs that part's stand-ins. It is started that way under `e2e/lab crowd`.
const AS_CROWD: &str = "--crowd";
const RANKS: &str = "ranks";

fn main() -> anyhow::Result<()> {
    let words: Vec<_> = env::args().skip(1).filter(|word| word != "--bench").collect();
    let parts = match words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [AS_CROWD, part] => return be_the_crowd(part),
        [] => vec![RANKS, "1000", "10000"],
        ref chosen => chosen.to_vec(),
    };
    let mut trials = Vec::new();
    for part in parts {
        if part == RANKS {
            in_a_new_lab(ranks::DESKS.len(), part, ranks::report)?;
        } else {
            in_a_new_lab(1, part, |figures| trials.push(figures))?;
        }
    }
    trials.sort_by_key(|it: &report::Figures| it.size);
    report::print(&trials);
    Ok(())
}

/// Runs one part's stand-ins, and prints the results as JSON.
fn be_the_crowd(part: &str) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let findings = if part == RANKS {
        serde_json::to_string(&runtime.block_on(Box::pin(ranks::run()))?)
    } else {
        let size = part.parse().with_context(|| format!("there is no part {part:?}"))?;
        serde_json::to_string(&runtime.block_on(Box::pin(trial::run(size)))?)
    };
    println!("{}", findings?);
    Ok(())
}

/// Runs one part in a new lab, and passes the results to `take` while the lab is still up.
fn in_a_new_lab<T: DeserializeOwned>(
    desks: usize,
    part: &str,
    take: impl FnOnce(T),
) -> anyhow::Result<()> {
    lab("down").ok();
    tool(&format!("LAB_PROFILE=release e2e/lab up {desks}")).ok();
    lab("run helm upgrade gleaner charts/gleaner -n gleaner-system --reuse-values --wait --set queue.maxRisk=30%").ok();
    for namespace in workload::namespaces() {
        kubectl(&format!("create namespace {namespace}")).ok();
        kubectl(&format!("wait --for=create -n {namespace} serviceaccount/default")).ok();
    }
    let crowd = Command::new(checkout().join("e2e/lab"))
        .arg("crowd")
        .arg(env::current_exe()?)
        .args([AS_CROWD, part])
        .stderr(Stdio::inherit())
        .output();
    let log = kubectl("logs -n gleaner-system deployment/gleaner-operator --tail=20").outcome().1;
    let taken = serde_json::from_slice(&crowd?.stdout).map(take);
    lab("down").ok();
    taken.with_context(|| format!("{part} has failed, and the operator's log ends with:\n{log}"))
}
