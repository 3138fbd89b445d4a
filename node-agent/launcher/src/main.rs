//! PID 1 of every job container, the remote shell by which MPI starts ranks, and `gleaner-sync`.
//!
//! It runs inside researchers' images, so it is static and small, and it has no
//! Kubernetes client.

mod agent;
mod awake;
mod checkpoint;
mod clearance;
mod command;
mod counters;
mod environment;
mod gang;
mod host;
mod install;
mod outputs;
mod processes;
mod programs;
mod pulse;
mod scripts;
mod shell;
mod spool;
mod staging;
mod store;
mod sync;
mod tasks;
mod transfer;
mod uplink;
mod workspace;

use std::{env, ffi::OsString, path::Path, process};

use anyhow::{Context, bail};
use gleaner_protocol::layout;

/// What ssh exits with when the fault is its own, which MPI understands.
const OWN_FAULT: u8 = 255;

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let mut arguments = env::args_os();
    let invoked_as = arguments.next().unwrap_or_default();
    let name = Path::new(&invoked_as).file_name().unwrap_or_default();
    let result = if Some(name) == Path::new(layout::REMOTE_SHELL).file_name() {
        shell::call(arguments.collect()).await
    } else if Some(name) == Path::new(layout::SYNC).file_name() {
        sync::call(arguments.collect()).await.map(|()| 0)
    } else {
        launcher(arguments.collect()).await.map(|()| 0)
    };
    let code = result.unwrap_or_else(|error| {
        eprintln!("{}: {error:#}", name.display());
        OWN_FAULT
    });
    // Returning would wait for a thread that may be reading standard input.
    process::exit(code.into());
}

async fn launcher(arguments: Vec<OsString>) -> anyhow::Result<()> {
    match arguments.as_slice() {
        [step] if step == "install" => install::install(),
        [step, assignment, words @ ..] if step == "serve" => {
            let assignment = serde_json::from_slice(assignment.as_encoded_bytes());
            host::serve(assignment.context("cannot read the assignment")?, words).await
        }
        _ => bail!("usage: install | serve ASSIGNMENT WORD..., as the operator's pods call it"),
    }
}
