//! The duties of PID 1: starting, reaping and signalling every process in the container.

use std::{
    cell::RefCell,
    collections::HashMap,
    fs, io,
    os::unix::process::{CommandExt, ExitStatusExt},
    process::{Child, Command, ExitStatus},
};

use anyhow::{Context, ensure};
use rustix::io::Errno;
use rustix::process::{
    DumpableBehavior, Pid, Signal, WaitOptions, getgid, getpid, kill_process_group,
    set_dumpable_behavior, wait,
};
use tokio::{
    signal::unix::{self, SignalKind},
    sync::oneshot,
};

/// Manages the container's processes. It can be created only in PID 1, where signalling every process is confined to the
/// container.
pub struct Processes {
    /// The processes whose exit is awaited. This is `None` once the job has been ended, after which no process may start.
    awaited: RefCell<Option<HashMap<Pid, oneshot::Sender<ExitStatus>>>>,
}

/// A process that leads its own process group.
pub struct Process {
    pub child: Child,
    pub exit: oneshot::Receiver<ExitStatus>,
}

/// Makes this process the OOM killer's first choice. Every child process inherits the score.
pub fn raise_oom_score() -> anyhow::Result<()> {
    fs::write("/proc/self/oom_score_adj", "1000").context("cannot go first to the OOM killer")
}

impl Processes {
    pub fn become_init() -> anyhow::Result<Self> {
        ensure!(getpid().is_init(), "the launcher must be PID 1 of its container");
        raise_oom_score()?;
        // The job has the same user id, and could otherwise trace the launcher.
        set_dumpable_behavior(DumpableBehavior::NotDumpable).context("cannot forbid tracing")?;
        Ok(Self { awaited: RefCell::new(Some(HashMap::new())) })
    }

    /// Takes the command by value, so that its ends of any pipes are closed here.
    pub fn spawn(&self, mut command: Command) -> io::Result<Process> {
        let mut awaited = self.awaited.borrow_mut();
        let awaited = awaited.as_mut().ok_or_else(|| io::Error::other("the attempt is over"))?;
        let child = match command.process_group(0).spawn() {
            // Setting a group ID makes the standard library fork and call `execvp`, which runs a script with no `#!` in the
            // shell.
            Err(error) if Errno::from_io_error(&error) == Some(Errno::NOEXEC) => {
                command.gid(getgid().as_raw()).spawn()?
            }
            child => child?,
        };
        let (sender, exit) = oneshot::channel();
        awaited.insert(Pid::from_child(&child), sender);
        Ok(Process { child, exit })
    }

    /// Collects every child that dies, orphans included.
    pub async fn reap(&self) -> anyhow::Result<()> {
        let mut deaths = unix::signal(SignalKind::child()).context("cannot watch for children")?;
        loop {
            while let Ok(Some((pid, status))) = wait(WaitOptions::NOHANG) {
                let waiter = self.awaited.borrow_mut().as_mut().and_then(|all| all.remove(&pid));
                if let Some(waiter) = waiter {
                    waiter.send(ExitStatus::from_raw(status.as_raw())).ok();
                }
            }
            deaths.recv().await;
        }
    }

    pub fn stop_all(&self) {
        self.signal_all(Signal::STOP);
    }

    pub fn resume_all(&self) {
        self.signal_all(Signal::CONT);
    }

    pub fn kill_all(&self) {
        self.signal_all(Signal::KILL);
    }

    /// Kills all job code, and prevents any more from starting.
    pub fn end_all(&self) {
        self.awaited.take();
        self.kill_all();
    }

    #[expect(clippy::unused_self, reason = "holding a Processes proves that this is PID 1")]
    fn signal_all(&self, signal: Signal) {
        // This is kill(-1), which fails only when there is no other process.
        kill_process_group(Pid::INIT, signal).ok();
    }
}

impl Process {
    /// Sends `SIGHUP` to the process group, because the caller has disconnected.
    pub fn hang_up(&self) {
        kill_process_group(Pid::from_child(&self.child), Signal::HUP).ok();
    }
}
