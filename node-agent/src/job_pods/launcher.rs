//! A job's launcher, as the agent sees it from outside the container.

use std::{fs, io, os::fd::OwnedFd};

use gleaner_protocol::go;
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal},
};

pub struct Launcher {
    pub pid: Pid,
    /// A pidfd. Signals are sent through it, so that they cannot reach a later process that reuses the PID.
    handle: OwnedFd,
}

impl Launcher {
    /// Returns a handle on the process, if it is a launcher that listens for the go.
    pub fn at(pid: Pid) -> Option<Self> {
        let handle = pidfd_open(pid, PidfdFlags::empty()).ok()?;
        is_listening(pid).then_some(Self { pid, handle })
    }

    /// Returns the launcher's oldest child. Before any job code has run, that is the process that will start it.
    pub fn spawner(&self) -> Option<Pid> {
        let children = fs::read_to_string(format!("/proc/{0}/task/{0}/children", self.pid)).ok()?;
        Pid::from_raw(children.split_whitespace().next()?.parse().ok()?)
    }

    pub fn is_alive(&self) -> bool {
        poll(&mut [PollFd::new(&self.handle, PollFlags::IN)], Some(&Timespec::default())) != Ok(1)
    }

    pub fn send_go(&self) -> io::Result<()> {
        Ok(pidfd_send_signal(&self.handle, go::SIGNAL)?)
    }

    pub fn hold(&self) -> io::Result<()> {
        Ok(pidfd_send_signal(&self.handle, go::HOLD)?)
    }

    /// Kills the container, since its processes die with their PID 1.
    pub fn kill(&self) -> io::Result<()> {
        Ok(pidfd_send_signal(&self.handle, Signal::KILL)?)
    }
}

fn is_listening(pid: Pid) -> bool {
    fs::read_to_string(format!("/proc/{pid}/status")).is_ok_and(|status| is_launcher(&status))
}

/// Any process can take the launcher's name, but only the launcher is PID 1 of the container.
fn is_launcher(status: &str) -> bool {
    let field = |name| status.lines().find_map(|line| line.strip_prefix(name)).unwrap_or_default();
    field("Name:").trim().as_bytes() == go::LISTENER.to_bytes()
        && field("NSpid:").split_whitespace().eq([field("Pid:").trim(), "1"])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_launcher_is_known_by_its_name_and_by_being_pid_1() {
        let status = |name, ids| format!("Name:\t{name}\nPid:\t40\nPPid:\t7\nNSpid:\t{ids}\n");
        assert!(is_launcher(&status("gleaner-pid1", "40\t1")));
        assert!(!is_launcher(&status("pause", "40\t1")));
        assert!(!is_launcher(&status("gleaner-pid1", "40\t9")));
        assert!(!is_launcher(&status("gleaner-pid1", "40\t9\t1")));
    }
}
