//! The init container's work: putting the launcher where the job's container finds it.

use std::{fs, io, os::unix::fs::symlink, path::Path};

use anyhow::Context;
use gleaner_protocol::layout::{
    LAUNCHER, LAUNCHER_IN_IMAGE, REMOTE_SHELL, SBATCH, SESSION, SLURM_BIN, SYNC,
};

use crate::slurm;

pub fn install() -> anyhow::Result<()> {
    fs::copy(LAUNCHER_IN_IMAGE, LAUNCHER).with_context(|| format!("cannot write {LAUNCHER}"))?;
    fs::create_dir_all(SLURM_BIN).with_context(|| format!("cannot make {SLURM_BIN}"))?;
    let own = [REMOTE_SHELL, SYNC, SBATCH, SESSION].map(Into::into);
    let stand_ins = slurm::STAND_INS.map(|(name, _)| Path::new(SLURM_BIN).join(name));
    own.iter().chain(&stand_ins).try_for_each(|link| match symlink(LAUNCHER, link) {
        // The kubelet may run an init container twice.
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        linked => linked.with_context(|| format!("cannot write {}", link.display())),
    })
}
