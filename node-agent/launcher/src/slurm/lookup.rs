//! Looks up the image's programs and Slurm's variables.

use std::{
    env,
    ffi::OsStr,
    io,
    path::{Path, PathBuf},
};

use gleaner_protocol::layout::SLURM_BIN;

use crate::environment::find_in;

/// Finds the image's own `program` in `PATH`, skipping the stand-ins.
pub fn find_in_image(program: &OsStr) -> Option<PathBuf> {
    let path = env::var_os("PATH")?;
    find_in(env::split_paths(&path).filter(|folder| folder != Path::new(SLURM_BIN)), program)
}

/// Prints why `program` could not be run, and returns the exit code that a shell would.
pub fn cannot_run(program: &OsStr, cause: &io::Error) -> u8 {
    if cause.kind() == io::ErrorKind::NotFound {
        eprintln!("gleaner: {} is neither in the image nor among the inputs", program.display());
        return 127;
    }
    eprintln!("gleaner: cannot run {}: {cause}", program.display());
    126
}

pub fn number(variable: &str) -> Option<u32> {
    env::var(variable).ok()?.parse().ok()
}
