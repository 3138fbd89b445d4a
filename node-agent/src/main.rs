//! The agent of one desktop: it lets jobs run while nobody is there, and gives the desktop back.

mod allowance;
mod card;
mod cgroup;
mod cluster;
mod cordon;
mod guard;
mod job_pods;
mod metrics;
mod probing;
mod record;
mod sensors;
mod settings;
mod setup;
mod sleep;
mod stopwatch;
mod systemd;
mod uptime;
mod verdict;
mod waiting;
mod waker;

use std::{sync::Arc, thread};

use anyhow::{Context, anyhow};
use clap::Parser;
use rustix::process::{Signal, set_parent_process_death_signal};
use tokio::{
    runtime,
    signal::unix::{SignalKind, signal},
    sync::watch,
};

use crate::{
    cgroup::Cgroup, cluster::Channels, guard::Guard, metrics::Metrics, probing::ProbeInput,
    settings::Settings,
};

fn main() -> anyhow::Result<()> {
    let settings = Settings::parse();
    settings.logs.begin();
    set_parent_process_death_signal(Some(Signal::KILL))
        .context("cannot set the parent-death signal")?;

    let (cluster_inputs, guard_inputs) = watch::channel(None);
    let (reports, reported) = watch::channel(None);
    let (root, metrics) =
        (Cgroup::root(&settings.sys.join("fs/cgroup"))?, Arc::new(Metrics::new()));
    let guard = Guard::new(root, settings.clone(), metrics.clone());

    // The guard has its own thread, so that work for the cluster never delays a freeze.
    let guard_runtime = runtime::Builder::new_current_thread().enable_all().build()?;
    let guarding = thread::spawn(move || guard_runtime.block_on(guard.run(guard_inputs, reports)));

    let result = runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let mut terminate = signal(SignalKind::terminate()).context("cannot listen for signals")?;
        let served_metrics = metrics.clone();
        let ((probe_inputs, input), (measured, readings)) = (watch::channel(ProbeInput::default()), watch::channel(None));
        let (wake_addresses, to_wake) = watch::channel(Vec::new());
        let channels = Channels { cluster_inputs, reports: reported, probe_inputs, readings, wake_addresses };
        tokio::select! {
            result = cluster::run(&settings, &metrics, terminate.recv(), channels) => result,
            () = probing::run(&settings, input, measured) => Ok(()),
            () = waker::run(&settings.sys, to_wake) => Ok(()),
            result = gleaner_telemetry::serve(Some(settings.metrics_token.clone()), move |it| served_metrics.clone().respond(it)) => result.context("cannot serve the probes"),
        }
    });
    guarding.join().map_err(|_| anyhow!("the guard has panicked"))?;
    result
}
