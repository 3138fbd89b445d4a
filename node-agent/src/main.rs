//! The agent of one desktop: it lets jobs run while nobody is there, and gives the desktop back.

mod card;
mod cgroup;
mod cluster;
mod cordon;
mod guard;
mod guests;
mod launcher;
mod logind;
mod record;
mod verdict;

use std::{path::PathBuf, thread};

use anyhow::{Context, anyhow};
use clap::Parser;
use tokio::{
    runtime,
    signal::unix::{SignalKind, signal},
    sync::watch,
};

use crate::{cgroup::Hierarchy, guard::Guard};

#[derive(Parser)]
#[command(version, about)]
struct Arguments {
    /// The node that this agent runs on.
    #[arg(long, env = "GLEANER_NODE")]
    node: String,
    /// Where the desktop's /sys/fs/cgroup is mounted.
    #[arg(long, default_value = "/sys/fs/cgroup")]
    cgroups: PathBuf,
    /// A directory that outlasts the agent, and is empty after a boot.
    #[arg(long, default_value = "/run/gleaner")]
    state: PathBuf,
}

fn main() -> anyhow::Result<()> {
    let arguments = Arguments::parse();
    tracing_subscriber::fmt().with_ansi(false).init();

    let (briefings, briefed) = watch::channel(None);
    let (judgements, judged) = watch::channel(None);
    let guard = Guard::new(Hierarchy::find(&arguments.cgroups)?, &arguments.state);

    // The guard has a thread to itself, so that no work for the cluster ever
    // stands between a login and the freeze.
    let guard_runtime = runtime::Builder::new_current_thread().enable_all().build()?;
    let guarding = thread::spawn(move || {
        guard_runtime.block_on(guard.run(logind::presence(), briefed, judgements));
    });

    let result = runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let mut terminate = signal(SignalKind::terminate()).context("cannot listen for signals")?;
        cluster::run(&arguments.node, terminate.recv(), briefings, judged).await
    });
    guarding.join().map_err(|_| anyhow!("the guard has panicked"))?;
    result
}
