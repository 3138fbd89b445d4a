//! A program to start, in a form that can be sent to another process.

use std::{
    ffi::OsString,
    io,
    os::{fd::OwnedFd, unix::process::CommandExt},
    path::PathBuf,
    process::{Child, Command},
};

use rustix::io::Errno;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct Program {
    pub path: OsString,
    /// The arguments, beginning with the program's own name.
    pub words: Vec<OsString>,
    /// Changes to the container's environment, in order. A variable with no value is unset.
    pub variables: Vec<(OsString, Option<OsString>)>,
    pub directory: PathBuf,
    /// The program starts here instead, if this directory exists or can be created.
    pub preferred_directory: Option<PathBuf>,
}

impl Program {
    pub fn command(&self) -> Command {
        let mut command = self.with_environment(Command::new(&self.path));
        command.arg0(self.words.first().unwrap_or(&self.path)).args(self.words.iter().skip(1));
        command
    }

    /// Starts the program as the leader of a new process group. `streams` are its standard input, output and error.
    pub(super) fn spawn(mut self, streams: &[OwnedFd; 3]) -> io::Result<Child> {
        if let Some(preferred) = self.preferred_directory.take()
            && std::fs::create_dir_all(&preferred).is_ok()
        {
            self.directory = preferred;
        }
        let start = |mut command: Command| {
            let [input, output, error] = streams.each_ref().map(OwnedFd::try_clone);
            command.stdin(input?).stdout(output?).stderr(error?).process_group(0).spawn()
        };
        match start(self.command()) {
            // Like `execvp`, run a script that has no `#!` line in the shell.
            Err(error) if Errno::from_io_error(&error) == Some(Errno::NOEXEC) => {
                let mut shell = self.with_environment(Command::new("/bin/sh"));
                shell.arg(&self.path).args(self.words.iter().skip(1));
                start(shell)
            }
            child => child,
        }
    }

    fn with_environment(&self, mut command: Command) -> Command {
        command.current_dir(&self.directory);
        for (name, value) in &self.variables {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command
    }
}
