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
    set_parent_process_death_signal(Some(Signal::KILL)).context("cannot hold on to the tether")?;

    let (briefings, briefed) = watch::channel(None);
    let (reports, reported) = watch::channel(None);
    let (root, metrics) =
        (Cgroup::root(&settings.sys.join("fs/cgroup"))?, Arc::new(Metrics::new()));
    let guard = Guard::new(root, settings.clone(), metrics.clone());

    // The guard has a thread to itself, so that no work for the cluster ever
    // stands between a touch and the freeze.
    let guard_runtime = runtime::Builder::new_current_thread().enable_all().build()?;
    let guarding = thread::spawn(move || guard_runtime.block_on(guard.run(briefed, reports)));

    let result = runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let mut terminate = signal(SignalKind::terminate()).context("cannot listen for signals")?;
        let told = metrics.clone();
        let ((errands, input), (measured, readings)) = (watch::channel(ProbeInput::default()), watch::channel(None));
        let (sleepers, to_wake) = watch::channel(Vec::new());
        let channels = Channels { briefings, reports: reported, errands, readings, sleepers };
        tokio::select! {
            result = cluster::run(&settings, &metrics, terminate.recv(), channels) => result,
            () = probing::run(&settings, input, measured) => Ok(()),
            () = waker::run(&settings.sys, to_wake) => Ok(()),
            result = gleaner_telemetry::serve(Some(settings.metrics_token.clone()), move |it| told.clone().tell(it)) => result.context("cannot serve the probes"),
        }
    });
    guarding.join().map_err(|_| anyhow!("the guard has panicked"))?;
    result
}
