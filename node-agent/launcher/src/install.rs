//! The init container's work: putting the launcher where the job's container finds it.

use std::{fs, io, os::unix::fs::symlink, path::Path};

use anyhow::Context;
use gleaner_protocol::layout::{
    ACCOUNT_FILES, BIN, HOME, LAUNCHER, LAUNCHER_IN_IMAGE, REMOTE_SHELL, SBATCH, SESSION,
    SLURM_BIN, SYNC,
};

use rustix::process::{getgid, getuid};

use crate::slurm;

pub fn install() -> anyhow::Result<()> {
    fs::copy(LAUNCHER_IN_IMAGE, LAUNCHER).with_context(|| format!("cannot write {LAUNCHER}"))?;
    fs::create_dir_all(SLURM_BIN).with_context(|| format!("cannot create {SLURM_BIN}"))?;
    write_accounts().context("cannot write the job's passwd and group files")?;
    let own = [REMOTE_SHELL, SYNC, SBATCH, SESSION].map(Into::into);
    let stand_ins = slurm::STAND_INS.map(|(name, _)| Path::new(SLURM_BIN).join(name));
    own.iter().chain(&stand_ins).try_for_each(|link| match symlink(LAUNCHER, link) {
        // The kubelet may run an init container twice.
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        linked => linked.with_context(|| format!("cannot write {}", link.display())),
    })
}

/// Writes the password and group files. Programs such as Open MPI and Python look up their user, and fail if it has no name.
fn write_accounts() -> io::Result<()> {
    let (user, group) = (getuid().as_raw(), getgid().as_raw());
    let users = format!(
        "root:x:0:0:root:/root:/bin/sh\nnobody:x:65534:65534:nobody:/:/bin/false\ngleaner:x:{user}:{group}:gleaner:{HOME}:/bin/sh\n"
    );
    let groups = format!("root:x:0:\nnogroup:x:65534:\ngleaner:x:{group}:\n");
    let mut files = ACCOUNT_FILES.into_iter().zip([users, groups]);
    files.try_for_each(|(name, text)| fs::write(Path::new(BIN).join(name), text))
}
