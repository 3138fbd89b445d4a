//! The init container's work: putting the launcher where the job's container finds it.

use std::{fs, io, os::unix::fs::symlink};

use anyhow::Context;
use gleaner_protocol::layout::{LAUNCHER, LAUNCHER_IN_IMAGE, REMOTE_SHELL, SYNC};

pub fn install() -> anyhow::Result<()> {
    fs::copy(LAUNCHER_IN_IMAGE, LAUNCHER).with_context(|| format!("cannot write {LAUNCHER}"))?;
    [REMOTE_SHELL, SYNC].into_iter().try_for_each(|link| match symlink(LAUNCHER, link) {
        // The kubelet may run an init container twice.
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        linked => linked.with_context(|| format!("cannot write {link}")),
    })
}
