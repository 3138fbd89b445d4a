//! The main process of the agent's container.
//!
//! The agent leaves that container's cgroup, where the runtime would no longer
//! find it. This stays behind: it passes on the request to stop, ends when the
//! agent does, and takes the agent with it when it is killed.

use std::{
    env,
    process::{Command, ExitCode},
};

use anyhow::Context;
use rustix::process::{Pid, Signal, kill_process};
use signal_hook::{
    consts::{SIGCHLD, SIGTERM},
    iterator::Signals,
};

fn main() -> anyhow::Result<ExitCode> {
    let mut words = env::args_os().skip(1);
    let program = words.next().context("usage: gleaner-tether PROGRAM [ARGUMENT...]")?;
    let mut signals = Signals::new([SIGCHLD, SIGTERM]).context("cannot listen for signals")?;
    let started = Command::new(&program).args(words).spawn();
    let mut agent = started.with_context(|| format!("cannot run {}", program.display()))?;
    loop {
        if let Some(status) = agent.try_wait()? {
            return Ok(if status.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE });
        }
        if signals.wait().any(|signal| signal == SIGTERM) {
            kill_process(Pid::from_child(&agent), Signal::TERM)?;
        }
    }
}
