//! Aborts a pod's mounts once its file service or its launcher has been killed.
//!
//! The kernel aborts a FUSE mount by itself when the service's last thread exits. But a thread that is invalidating a cache may
//! wait for a lock whose holder waits for the service. Neither could then be killed, and the job would keep the desktop's memory.

use std::{
    fs::{self, File},
    io::{Read, Seek, Write},
    os::fd::OwnedFd,
};

use anyhow::Context;
use gleaner_protocol::setup::FILE_SERVICE_NAME;
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    process::{Pid, PidfdFlags, Signal, pidfd_open},
};

use crate::{kernel_files::KernelFiles, mounts, pod::Pod};

/// The kernel reports only the end of a whole process, and not that of its main thread.
const CHECK_INTERVAL: Timespec = Timespec { tv_sec: 0, tv_nsec: 200_000_000 };

/// Returns at once for a pod without shared directories, and otherwise when it has aborted the mounts.
pub fn run(pod: &Pod) -> anyhow::Result<()> {
    // Holding the namespace keeps the mounts alive, so that their numbers are not reused meanwhile.
    let namespace = pod.namespace("mnt")?;
    let table = fs::read(pod.proc_file("mountinfo"))?;
    let table = String::from_utf8_lossy(&table);
    let connections: Vec<_> = table.lines().filter_map(connection_number).collect();
    if connections.is_empty() {
        return Ok(());
    }
    let control = KernelFiles::mount("fusectl").context("cannot mount fusectl")?;
    let open = |number| control.open_for_writing(&format!("{number}/abort"));
    let abort_files: Vec<_> = connections.into_iter().map(open).collect::<Result<_, _>>()?;
    drop(namespace);

    let children = pod.proc_file(&format!("task/{}/children", pod.launcher));
    let children = fs::read_to_string(children).context("cannot find the file service")?;
    let is_service = |pid: &&str| {
        fs::read(format!("/proc/{pid}/comm"))
            .is_ok_and(|name| name.trim_ascii() == FILE_SERVICE_NAME.to_bytes())
    };
    let (services, others): (Vec<_>, Vec<_>) = children.split_whitespace().partition(is_service);
    let service = services.first().map(|pid| format!("/proc/{pid}/status"));
    // The launcher's other child is the spawner. It exits as soon as the pod is killed, which cuts the wait short.
    let mut spawner = others
        .first()
        .and_then(|pid| pidfd_open(Pid::from_raw(pid.parse().ok()?)?, PidfdFlags::empty()).ok());
    if let (Some(Ok(mut service)), Ok(mut launcher)) =
        (service.map(File::open), File::open(pod.proc_file("status")))
    {
        while lives(&mut service) && lives(&mut launcher) {
            wait_for_next_check(&mut spawner);
        }
    }
    Ok(abort_files.into_iter().try_for_each(|mut file| file.write_all(b"1"))?)
}

/// Returns early if the process behind this pidfd exits, and then forgets that process.
fn wait_for_next_check(process: &mut Option<OwnedFd>) {
    let mut exit: Vec<_> = process.iter().map(|it| PollFd::new(it, PollFlags::IN)).collect();
    if poll(&mut exit, Some(&CHECK_INTERVAL)).is_ok_and(|ready| ready > 0) {
        *process = None;
    }
}

/// Returns the name of a shared directory's folder in fusectl, which is the minor number of its device.
fn connection_number(mount: &str) -> Option<&str> {
    let (place, file_system) = mount.split_once(" - ")?;
    let is_shared = file_system.split(' ').take(2).eq(["fuse", mounts::SOURCE]);
    place.split(' ').nth(2)?.strip_prefix("0:").filter(|_| is_shared)
}

/// Whether the main thread of the process with this `status` file has neither exited nor been sent `SIGKILL`.
fn lives(status: &mut File) -> bool {
    let mut text = Vec::new();
    let is_read = status.rewind().and_then(|()| status.read_to_end(&mut text)).is_ok();
    is_read && !String::from_utf8_lossy(&text).lines().any(shows_death)
}

fn shows_death(line: &str) -> bool {
    match line.split_once(":\t") {
        Some(("State", state)) => state.starts_with('Z'),
        Some(("SigPnd" | "ShdPnd", pending)) => u64::from_str_radix(pending, 16)
            .is_ok_and(|bits| bits >> (Signal::KILL.as_raw() - 1) & 1 == 1),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_gleaners_own_mounts_are_aborted() {
        let mount = |kind| format!("90 80 0:57 / /home/gleaner rw,nosuid shared:1 - {kind} rw");
        assert_eq!(connection_number(&mount("fuse gleaner")), Some("57"));
        assert_eq!(connection_number(&mount("fuse.sshfs gleaner")), None);
        assert_eq!(connection_number(&mount("fuse s3fs")), None);
    }

    #[test]
    fn a_process_that_cannot_act_on_its_sigkill_counts_as_dead() {
        let dead = ["State:\tZ (zombie)", "SigPnd:\t0000000000000100"];
        let alive = ["State:\tD (disk sleep)", "ShdPnd:\t0000000000004200", "Name:\tZ"];
        assert!(dead.into_iter().all(shows_death) && !alive.into_iter().any(shows_death));
    }
}
