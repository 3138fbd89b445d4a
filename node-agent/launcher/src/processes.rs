//! The duties of PID 1: starting, reaping and signalling every process in the container.

use std::{
    cell::RefCell,
    collections::{HashMap, HashSet},
    fs, io,
    os::{
        fd::OwnedFd,
        unix::process::{CommandExt, ExitStatusExt},
    },
    process::{Child, Command, ExitStatus, Stdio},
    time::Duration,
};

use anyhow::{Context, ensure};
use gleaner_protocol::broker::Outcome;
use rustix::{
    io::Errno,
    process::{
        DumpableBehavior, Pid, Signal, WaitOptions, getpid, kill_process, kill_process_group,
        set_dumpable_behavior, wait,
    },
};
use tokio::{
    signal::unix::{self, SignalKind},
    sync::oneshot,
};

use crate::procfs;

/// Manages the container's processes. It can be created only in PID 1, where signalling every process is confined to the
/// container.
pub struct Processes {
    /// The processes whose exit is awaited. This is `None` once the job has been ended, after which no process may start.
    awaited: RefCell<Option<HashMap<Pid, oneshot::Sender<ExitStatus>>>>,
    /// The processes of the tasks that are being captured. They stay stopped when the rest of the job resumes.
    held: RefCell<HashSet<Pid>>,
}

/// Where a new process's standard streams lead.
pub enum Streams {
    Piped,
    /// There is no input, and both outputs go to this file or pipe, which keeps their order.
    Into(OwnedFd),
}

/// A process that leads its own process group.
pub struct Process {
    pub child: Child,
    pub exit: oneshot::Receiver<ExitStatus>,
}

/// Makes this process the OOM killer's first choice. Every child process inherits the score.
pub fn raise_oom_score() -> anyhow::Result<()> {
    fs::write("/proc/self/oom_score_adj", "1000").context("cannot raise the job's oom_score_adj")
}

impl Processes {
    pub fn become_init() -> anyhow::Result<Self> {
        ensure!(getpid().is_init(), "the launcher must be PID 1 of its container");
        raise_oom_score()?;
        // The job has the same user id, and could otherwise trace the launcher.
        set_dumpable_behavior(DumpableBehavior::NotDumpable)
            .context("cannot protect the launcher from ptrace")?;
        Ok(Self { awaited: RefCell::new(Some(HashMap::new())), held: RefCell::default() })
    }

    /// Takes `streams` by value, so that the launcher's copy of a pipe's writing end is closed here.
    #[expect(clippy::needless_pass_by_value, reason = "the descriptor must be closed")]
    pub fn spawn(&self, mut command: Command, streams: Streams) -> io::Result<Process> {
        let mut awaited = self.awaited.borrow_mut();
        let awaited = awaited.as_mut().ok_or_else(|| io::Error::other("the attempt is over"))?;
        let child = match streams.spawn(&mut command) {
            // Like `execvp`, run a script that has no `#!` line in the shell.
            Err(error) if Errno::from_io_error(&error) == Some(Errno::NOEXEC) => {
                streams.spawn(&mut in_shell(&command))?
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

    /// Resumes every process that is not held.
    pub fn resume_all(&self) {
        let held = self.held.borrow();
        if held.is_empty() {
            return self.signal_all(Signal::CONT);
        }
        let others: Vec<_> =
            procfs::all().map(|(pid, _)| pid).filter(|pid| !held.contains(pid)).collect();
        signal_each(&others, Signal::CONT);
    }

    /// Stops these processes, and exempts them from [`Self::resume_all`].
    pub fn hold(&self, pids: &[Pid]) {
        self.held.borrow_mut().extend(pids);
        signal_each(pids, Signal::STOP);
    }

    /// Ends the exemption. The processes stay stopped.
    pub fn release(&self, pids: &[Pid]) {
        self.held.borrow_mut().retain(|pid| !pids.contains(pid));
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

impl Streams {
    fn spawn(&self, command: &mut Command) -> io::Result<Child> {
        match self {
            Self::Piped => {
                command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped())
            }
            Self::Into(output) => {
                command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output.try_clone()?)
            }
        };
        command.process_group(0).spawn()
    }
}

/// Returns a command that runs the program of `script` as a shell script.
fn in_shell(script: &Command) -> Command {
    let mut shell = Command::new("/bin/sh");
    shell.arg(script.get_program()).args(script.get_args());
    shell.current_dir(script.get_current_dir().unwrap_or(".".as_ref()));
    for (name, value) in script.get_envs() {
        match value {
            Some(value) => shell.env(name, value),
            None => shell.env_remove(name),
        };
    }
    shell
}

/// Errors are ignored, since any process may have exited.
pub fn signal_each(pids: &[Pid], signal: Signal) {
    for &pid in pids {
        kill_process(pid, signal).ok();
    }
}

impl Process {
    /// Sends `SIGHUP` to the process group, because the caller has disconnected.
    pub fn hang_up(&self) {
        kill_process_group(Pid::from_child(&self.child), Signal::HUP).ok();
    }
}

/// How long helpers such as `tee` get to pass on what the command printed last.
pub const OUTPUT_DRAIN_LIMIT: Duration = Duration::from_secs(1);

pub fn outcome_of(status: ExitStatus) -> Outcome {
    status.code().map_or_else(
        || Outcome::Killed { signal: status.signal().unwrap_or_default() },
        |code| Outcome::Exited { code },
    )
}

/// Returns the exit code as a shell reports it: 128 plus the signal's number for a killed process.
pub fn code_of(status: ExitStatus) -> u8 {
    let code = status.code().or_else(|| status.signal().map(|signal| 128 + signal));
    code.and_then(|code| code.try_into().ok()).unwrap_or(u8::MAX)
}
