//! The main process of the agent's container.
//!
//! The agent leaves the container's cgroup, so the container runtime can no longer find it. The tether stays in the container. It
//! forwards `SIGTERM` to the agent, and exits when the agent exits. If the tether is killed, the agent dies too.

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
