//! Mounts a pod's shared directories, and hands their FUSE descriptors to the pod's file service.

use std::{
    fs::File,
    os::fd::{AsRawFd, OwnedFd},
    path::{Path, PathBuf},
};

use anyhow::Context;
use gleaner_protocol::setup::{self, Service};
use rustix::{
    fs::{CWD, Mode, OFlags, ResolveFlags, openat, openat2},
    mount::{
        FsMountFlags, FsOpenFlags, MountAttrFlags, MoveMountFlags, fsconfig_create,
        fsconfig_set_string, fsmount, fsopen, move_mount,
    },
    net::sockopt::socket_peercred,
    process::{getgid, getuid},
};

use crate::pod::{Pod, enter, is_own};

/// What the table of mounts shows as the source of each shared directory.
pub const SOURCE: &str = "gleaner";
/// The agent's container has no such device of its own, and PID 1 is the desktop's.
const DEVICE_FOLDER: &str = "/proc/1/root/dev";

/// Makes a mount and drops it, to see whether this desktop can.
pub fn check() -> anyhow::Result<()> {
    find_directory(Path::new("/")).context("mounting needs Linux 5.6 or later")?;
    let user = (getuid().as_raw(), getgid().as_raw());
    new_mount(&open_device(&devices()?)?, user).map(drop)
}

pub fn serve(pod: &Pod) -> anyhow::Result<()> {
    let (users, mounts) = (pod.namespace("user")?, pod.namespace("mnt")?);
    let has_own_users = !is_own(&users, "user")?;
    let devices = devices();
    let Some(stream) = pod.connect(Service::Mounts)? else { return Ok(()) };

    let mount_all = |directories: &[PathBuf]| -> anyhow::Result<_> {
        if has_own_users {
            enter(&users).context("cannot enter the pod's user namespace")?;
        }
        enter(&mounts).context("cannot enter the pod's mounts")?;
        let (devices, job) = (devices?, socket_peercred(&stream)?);
        let user = (job.uid.as_raw(), job.gid.as_raw());
        directories.iter().map(|path| mount(&devices, path, user)).collect()
    };
    Ok(setup::serve_mounts(&stream, |directories| {
        mount_all(directories).map_err(|cause| format!("{cause:#}"))
    })?)
}

fn devices() -> anyhow::Result<File> {
    File::open(DEVICE_FOLDER).context("cannot open the desktop's /dev")
}

fn open_device(devices: &File) -> anyhow::Result<OwnedFd> {
    let opened = openat(devices, "fuse", OFlags::RDWR | OFlags::CLOEXEC, Mode::empty());
    opened.context("cannot open /dev/fuse")
}

/// Mounts over a directory of the pod, and returns the descriptor from which the mount's requests are read.
fn mount(devices: &File, directory: &Path, user: (u32, u32)) -> anyhow::Result<OwnedFd> {
    let device = open_device(devices)?;
    let mount = new_mount(&device, user)?;
    let attach = || {
        let target = find_directory(directory)?;
        let by_descriptors =
            MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
        move_mount(&mount, "", target, "", by_descriptors)
    };
    attach().with_context(|| format!("cannot mount over {}", directory.display()))?;
    Ok(device)
}

/// The path comes from the pod. Without links, it cannot lead out of the pod's own mounts.
fn find_directory(path: &Path) -> rustix::io::Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
    openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)
}

/// Returns a FUSE mount that is not attached anywhere yet. Only processes with these user and group ids can use it, not even root.
fn new_mount(device: &OwnedFd, (user, group): (u32, u32)) -> anyhow::Result<OwnedFd> {
    let create = || {
        let context = fsopen("fuse", FsOpenFlags::FSOPEN_CLOEXEC)?;
        let options = [
            ("source", SOURCE.to_owned()),
            ("fd", device.as_raw_fd().to_string()),
            ("rootmode", "40000".to_owned()),
            ("user_id", user.to_string()),
            ("group_id", group.to_string()),
        ];
        for (name, value) in options {
            fsconfig_set_string(&context, name, value)?;
        }
        fsconfig_create(&context)?;
        let harmless = MountAttrFlags::MOUNT_ATTR_NOSUID | MountAttrFlags::MOUNT_ATTR_NODEV;
        fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, harmless)
    };
    create().context("cannot create a FUSE mount")
}
