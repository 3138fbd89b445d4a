//! Does what a job's pod needs and has no privilege for. The agent starts it, once for each task and pod.
//!
//! It runs nothing of the pod's, and never reads a mount that it has made.

mod firewall;
mod kernel_files;
mod mounts;
mod network;
mod overlay;
mod pod;
mod watchdog;

use std::{env, process::ExitCode};

use anyhow::{Context, bail};

use self::pod::Pod;

const USAGE: &str = "usage: gleaner-setup check-mounts | check-network | mounts PID | network PID | watchdog PID, \
    where PID is that of the pod's launcher";

fn main() -> ExitCode {
    let words: Vec<_> = env::args().skip(1).collect();
    let Err(cause) = run(&words.iter().map(String::as_str).collect::<Vec<_>>()) else {
        return ExitCode::SUCCESS;
    };
    eprintln!("{cause:#}");
    ExitCode::FAILURE
}

fn run(words: &[&str]) -> anyhow::Result<()> {
    let pod = |launcher: &str| launcher.parse().map(Pod::of_launcher).context(USAGE);
    match *words {
        ["check-mounts"] => mounts::check(),
        ["check-network"] => block_on(network::check()),
        ["mounts", launcher] => mounts::serve(&pod(launcher)?),
        ["network", launcher] => block_on(network::serve(&pod(launcher)?)),
        ["watchdog", launcher] => watchdog::run(&pod(launcher)?),
        _ => bail!(USAGE),
    }
}

/// Uses only the calling thread, since a namespace is entered by one thread at a time.
fn block_on(task: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(task)
}
