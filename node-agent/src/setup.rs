//! Runs `gleaner-setup`, which does the privileged work for job pods in a process of its own.

use std::{process::Command, thread};

use rustix::process::Pid;
use tracing::warn;

use crate::cgroup::Cgroup;

/// Sets a pod up in the background, so that the guard never waits for it.
pub fn start(launcher: Pid, spawner: Option<Pid>, job_code: Cgroup) {
    let run_all = move |tasks: &[&str]| {
        if let Err(cause) = tasks.iter().try_for_each(|task| run(&[task, &launcher.to_string()])) {
            warn!(cause, "cannot set a job's pod up");
        }
    };
    thread::spawn(move || run_all(&["mounts", "watchdog"]));
    thread::spawn(move || {
        // This comes first, since the launcher starts no job code until it has its network.
        if let Some(Err(cause)) = spawner.map(|spawner| job_code.create_for(spawner)) {
            warn!(%cause, "cannot give a job's code its own cgroup");
        }
        run_all(&["network"]);
    });
}

/// Fails with the cause if this desktop cannot mount a shared directory.
pub fn check_mounts() -> Result<(), String> {
    run(&["check-mounts"])
}

/// Fails with the cause if this desktop cannot give a job its private network and firewall.
pub fn check_network() -> Result<(), String> {
    run(&["check-network"])
}

fn run(arguments: &[&str]) -> Result<(), String> {
    let output = Command::new("gleaner-setup").args(arguments).output();
    let output = output.map_err(|cause| format!("cannot run gleaner-setup: {cause}"))?;
    match String::from_utf8_lossy(&output.stderr).trim() {
        _ if output.status.success() => Ok(()),
        "" => Err(format!("gleaner-setup ended with {}", output.status)),
        cause => Err(cause.to_owned()),
    }
}
