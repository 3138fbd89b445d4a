//! The real operator, API server and etcd, with stand-ins for 1,000 and for 10,000 desktops.
//!
//! Other sizes can be given as arguments. Each has a lab of its own, for which `e2e/lab build` must have run.

mod api;
mod desktop;
mod gauges;
mod kubelet;
mod launcher;
mod pool;
mod report;
mod trial;
mod workload;

use std::{
    env,
    process::{Command, Stdio},
};

use anyhow::Context;
use gleaner_e2e::{checkout, kubectl, lab, tool};

use crate::report::Figures;

/// With this argument and a size, the program is the crowd of stand-ins.
const AS_CROWD: &str = "--crowd";

fn main() -> anyhow::Result<()> {
    let words: Vec<_> = env::args().skip(1).filter(|word| word != "--bench").collect();
    let sizes = words.iter().filter(|&word| word != AS_CROWD).map(|word| word.parse());
    let sizes: Vec<usize> = sizes.collect::<Result<_, _>>().context("a size is a number")?;
    if words.iter().any(|word| word == AS_CROWD) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        println!("{}", serde_json::to_string(&runtime.block_on(Box::pin(trial::run(sizes[0])))?)?);
        return Ok(());
    }
    let sizes = if sizes.is_empty() { vec![1_000, 10_000] } else { sizes };
    report::print(&sizes.into_iter().map(measure).collect::<Result<Vec<_>, _>>()?);
    Ok(())
}

fn measure(size: usize) -> anyhow::Result<Figures> {
    lab("down").ok();
    // A build under Cargo's own variables would compile everything again.
    tool("LAB_PREBUILT=1 e2e/lab up 1").ok();
    lab("run helm upgrade gleaner charts/gleaner -n gleaner-system --reuse-values --wait --set queue.maxRisk=30%").ok();
    for namespace in workload::namespaces() {
        kubectl(&format!("create namespace {namespace}")).ok();
        kubectl(&format!("wait --for=create -n {namespace} serviceaccount/default")).ok();
    }
    let crowd = Command::new(checkout().join("e2e/lab"))
        .arg("crowd")
        .arg(env::current_exe()?)
        .args([AS_CROWD, &size.to_string()])
        .stderr(Stdio::inherit())
        .output();
    let log = kubectl("logs -n gleaner-system deployment/gleaner-operator --tail=20").outcome().1;
    lab("down").ok();
    serde_json::from_slice(&crowd?.stdout)
        .with_context(|| format!("the trial has failed, and the operator's log ends with:\n{log}"))
}
