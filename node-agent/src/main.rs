//! The agent of one desktop: it lets jobs run while nobody is there, and gives the desktop back.

mod allowance;
mod bedtime;
mod card;
mod cgroup;
mod cluster;
mod cordon;
mod guard;
mod guests;
mod probing;
mod record;
mod sensors;
mod settings;
mod stopwatch;
mod systemd;
mod uptime;
mod verdict;
mod vitals;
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
    cgroup::Cgroup, cluster::Wires, guard::Guard, probing::Errand, settings::Settings,
    vitals::Vitals,
};

fn main() -> anyhow::Result<()> {
    let settings = Settings::parse();
    settings.logs.begin();
    set_parent_process_death_signal(Some(Signal::KILL)).context("cannot hold on to the tether")?;

    let (briefings, briefed) = watch::channel(None);
    let (reports, reported) = watch::channel(None);
    let (root, vitals) = (Cgroup::root(&settings.sys.join("fs/cgroup"))?, Arc::new(Vitals::new()));
    let guard = Guard::new(root, settings.clone(), vitals.clone());

    // The guard has a thread to itself, so that no work for the cluster ever
    // stands between a touch and the freeze.
    let guard_runtime = runtime::Builder::new_current_thread().enable_all().build()?;
    let guarding = thread::spawn(move || guard_runtime.block_on(guard.run(briefed, reports)));

    let result = runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let mut terminate = signal(SignalKind::terminate()).context("cannot listen for signals")?;
        let told = vitals.clone();
        let ((errands, errand), (measured, readings)) = (watch::channel(Errand::default()), watch::channel(None));
        let (sleepers, to_wake) = watch::channel(Vec::new());
        let wires = Wires { briefings, reports: reported, errands, readings, sleepers };
        tokio::select! {
            result = cluster::run(&settings, &vitals, terminate.recv(), wires) => result,
            () = probing::run(&settings, errand, measured) => Ok(()),
            () = waker::run(&settings.sys, to_wake) => Ok(()),
            result = gleaner_telemetry::serve(Some(settings.metrics_token.clone()), move |it| told.clone().tell(it)) => result.context("cannot serve the probes"),
        }
    });
    guarding.join().map_err(|_| anyhow!("the guard has panicked"))?;
    result
}
