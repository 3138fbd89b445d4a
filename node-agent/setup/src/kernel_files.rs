//! Reaches the kernel's own file systems, which the agent's container lacks or has only for reading.

use std::{fs::File, io, os::fd::OwnedFd};

use rustix::{
    fs::{Mode, OFlags, openat},
    mount::{FsMountFlags, FsOpenFlags, MountAttrFlags, fsconfig_create, fsmount, fsopen},
};

/// A mount that is not attached anywhere, and ends when it is dropped.
pub struct KernelFiles(OwnedFd);

impl KernelFiles {
    pub fn mount(file_system: &str) -> io::Result<Self> {
        let context = fsopen(file_system, FsOpenFlags::FSOPEN_CLOEXEC)?;
        fsconfig_create(&context)?;
        let harmless = MountAttrFlags::MOUNT_ATTR_NOSUID
            | MountAttrFlags::MOUNT_ATTR_NODEV
            | MountAttrFlags::MOUNT_ATTR_NOEXEC;
        Ok(Self(fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, harmless)?))
    }

    pub fn open_for_writing(&self, path: &str) -> io::Result<File> {
        Ok(openat(&self.0, path, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?.into())
    }
}
