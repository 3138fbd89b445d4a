//! The environment in which job code starts on this host, and the changes that a caller of the remote shell has made to it.

use std::{
    collections::BTreeMap,
    env,
    ffi::{OsStr, OsString},
    fs,
    hash::{DefaultHasher, Hash, Hasher},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::Command,
};

use gleaner_protocol::layout;
use rustix::fs::{Access, access};
use serde::{Deserialize, Serialize};

/// The `PATH` that container runtimes use for an image that sets none.
const USUAL_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

pub struct Environment {
    variables: BTreeMap<OsString, OsString>,
    /// The variables that a program would not inherit from the launcher. Only these are set, since setting all is slow for a
    /// short task.
    added: Vec<(OsString, OsString)>,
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
        let spare_tmp = Path::new(layout::RUN).join("tmp");
        if access("/tmp", Access::WRITE_OK).is_err() && fs::create_dir_all(&spare_tmp).is_ok() {
            variables.entry("TMPDIR".into()).or_insert_with(|| spare_tmp.into());
        }

        let of_image = || env::current_dir().ok().filter(|dir| dir != Path::new("/"));
        let directory =
            working_dir.map(Path::to_owned).or_else(of_image).unwrap_or(layout::HOME.into());
        // If the directory cannot be created, starting the command reports the error.
        fs::create_dir_all(&directory).ok();
        let mut added: Vec<_> = variables.clone().into_iter().collect();
        added.retain(|(name, value)| env::var_os(name).as_ref() != Some(value));
        Self { variables, added, directory, entrypoint: entrypoint.to_vec() }
    }

    /// A command for `words`, wrapped in the job's entrypoint.
    pub fn command(&self, words: &[OsString]) -> Command {
        self.bare_command(self.entrypoint.iter().chain(words))
    }

    pub fn bare_command<'a>(&self, words: impl IntoIterator<Item = &'a OsString>) -> Command {
        let mut words = words.into_iter();
        let program = words.next().map_or(OsStr::new(""), OsString::as_os_str);
        let mut command =
            Command::new(self.find(program).as_deref().map_or(program, Path::as_os_str));
        command.arg0(program).args(words).current_dir(&self.directory);
        command.envs(self.added.iter().map(|(name, value)| (name, value)));
        command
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
