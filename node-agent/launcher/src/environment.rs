//! The environment in which job code starts on this host, and the changes that a caller of the remote shell has made to it.

use std::{
    collections::BTreeMap,
    env,
    ffi::{OsStr, OsString},
    fs,
    hash::{DefaultHasher, Hash, Hasher},
    path::{Path, PathBuf},
};

use gleaner_protocol::layout;
use rustix::fs::{Access, access};
use serde::{Deserialize, Serialize};

use crate::processes::Program;

/// The `PATH` that container runtimes use for an image that sets none.
const USUAL_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

pub struct Environment {
    variables: BTreeMap<OsString, OsString>,
    /// The variables that a program would not inherit from the launcher. Only these are set, since setting all is slow for a
    /// short task.
    added: Vec<(OsString, Option<OsString>)>,
    directory: PathBuf,
    entrypoint: Vec<OsString>,
}

impl Environment {
    /// Returns the container's own environment, with the defaults that can be chosen only from inside the image.
    pub fn of_container(entrypoint: &[OsString], working_dir: Option<&Path>) -> Self {
        let mut variables: BTreeMap<_, _> = env::vars_os().collect();
        let path = variables.entry("PATH".into()).or_insert_with(|| USUAL_PATH.into());
        path.push(format!(":{}", layout::BIN));
        // Open MPI reads `SHELL` when the user is not in the image's password file.
        variables.entry("SHELL".into()).or_insert_with(|| "/bin/sh".into());

        let of_image = || env::current_dir().ok().filter(|dir| dir != Path::new("/"));
        let directory =
            working_dir.map(Path::to_owned).or_else(of_image).unwrap_or(layout::HOME.into());
        // If the directory cannot be created, starting the command reports the error.
        fs::create_dir_all(&directory).ok();
        let tmp = variables.entry("TMPDIR".into()).or_insert_with(|| local_tmp(&directory).into());
        let tmp = tmp.clone();
        variables.entry("SLURM_TMPDIR".into()).or_insert(tmp);
        fs::create_dir_all(layout::SCRATCH).ok();
        variables.entry("SCRATCH".into()).or_insert_with(|| layout::SCRATCH.into());
        let mut added: Vec<_> =
            variables.iter().map(|(name, value)| (name.clone(), Some(value.clone()))).collect();
        added.retain(|(name, value)| env::var_os(name) != *value);
        Self { variables, added, directory, entrypoint: entrypoint.to_vec() }
    }

    /// The program for `words`, wrapped in the job's entrypoint.
    pub fn program(&self, words: &[OsString]) -> Program {
        self.bare_program([&self.entrypoint, words].concat())
    }

    pub fn bare_program(&self, words: Vec<OsString>) -> Program {
        let name = words.first().cloned().unwrap_or_default();
        Program {
            path: self.find(&name).map_or(name, Into::into),
            words,
            variables: self.added.clone(),
            directory: self.directory.clone(),
            preferred_directory: None,
        }
    }

    /// Looks `program` up in `PATH`. If the standard library had to search for the program, it would fork, which is slow.
    pub fn find(&self, program: &OsStr) -> Option<PathBuf> {
        let is_bare = !program.as_encoded_bytes().contains(&b'/');
        let path = self.variables.get(OsStr::new("PATH")).filter(|_| is_bare)?;
        find_in(env::split_paths(path).take_while(|folder| folder.is_absolute()), program)
    }

    pub fn entrypoint(&self) -> &[OsString] {
        &self.entrypoint
    }

    pub fn directory(&self) -> &Path {
        &self.directory
    }

    /// Returns the value of `PATH`.
    pub fn path(&self) -> String {
        let path = self.variables.get(OsStr::new("PATH"));
        path.map(|path| path.to_string_lossy().into_owned()).unwrap_or_default()
    }

    pub fn baseline(&self) -> Baseline {
        Baseline(self.variables.iter().map(|(name, value)| (name.clone(), digest(value))).collect())
    }
}

/// Returns a writable directory for temporary files, which is never the working directory and so never shared.
fn local_tmp(working_dir: &Path) -> PathBuf {
    let (usual, spare) = (Path::new("/tmp"), Path::new(layout::RUN).join("tmp"));
    let is_usable = working_dir != usual && access(usual, Access::WRITE_OK).is_ok();
    if is_usable || fs::create_dir_all(&spare).is_err() { usual.to_owned() } else { spare }
}

pub fn find_in(folders: impl Iterator<Item = PathBuf>, program: &OsStr) -> Option<PathBuf> {
    let mut places = folders.map(|folder| folder.join(program));
    places.find(|place| place.is_file() && access(place, Access::EXEC_OK).is_ok())
}

/// The variables that a host began with. Values are stored as digests, since the baseline is written to the desktop's disk and
/// they may be secret.
#[derive(Serialize, Deserialize)]
pub struct Baseline(Vec<(OsString, u64)>);

impl Baseline {
    /// Returns the changes that turn the baseline into `current`. A value of `None` means that the variable must be unset.
    pub fn changes_to(
        self,
        current: impl Iterator<Item = (OsString, OsString)>,
    ) -> Vec<(OsString, Option<OsString>)> {
        let mut unseen: BTreeMap<_, _> = self.0.into_iter().collect();
        let changed = current.filter(|(name, value)| unseen.remove(name) != Some(digest(value)));
        let mut changes: Vec<_> = changed.map(|(name, value)| (name, Some(value))).collect();
        changes.extend(unseen.into_keys().map(|name| (name, None)));
        changes
    }
}

fn digest(value: &OsStr) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn variables(pairs: &[(&str, &str)]) -> BTreeMap<OsString, OsString> {
        pairs.iter().map(|(name, value)| (name.into(), value.into())).collect()
    }

    #[test]
    fn only_what_the_caller_changed_travels() {
        let environment = Environment {
            variables: variables(&[("GLEANER_HOST_INDEX", "0"), ("GONE", "1"), ("PATH", "/bin")]),
            added: vec![],
            directory: "/".into(),
            entrypoint: vec![],
        };
        let now = variables(&[("GLEANER_HOST_INDEX", "0"), ("NEW", ""), ("PATH", "/opt:/bin")]);
        assert_eq!(
            environment.baseline().changes_to(now.into_iter()),
            [
                ("NEW".into(), Some("".into())),
                ("PATH".into(), Some("/opt:/bin".into())),
                ("GONE".into(), None),
            ]
        );
    }
}
