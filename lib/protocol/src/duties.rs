//! What a launcher does beside running the command.

use std::{path::PathBuf, time::Duration};

use gleaner_files::{Chooser, PatternError};
use serde::{Deserialize, Serialize};

use crate::files::Round;

/// A failure within this much running time after a restore is blamed on the checkpoint.
pub const FAILURE_AFTER_RESTORE: Duration = Duration::from_mins(5);

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Duties {
    pub has_inputs: bool,
    pub resume: Option<Resume>,
    /// Each in the order in which they run.
    pub prepare: Vec<Script>,
    pub cleanup: Vec<Script>,
    pub checkpoint: Option<Checkpointing>,
    pub outputs: Option<Choice>,
    /// Makes it a sweep's host, which keeps these of each task's files.
    pub tasks: Option<Choice>,
    /// Where volumes are mounted. Nothing is collected from them.
    pub mounts: Vec<PathBuf>,
}

/// The checkpoint that an attempt goes on from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resume {
    pub round: Round,
    /// How much of the walltime it has used.
    pub work: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Script {
    pub words: Vec<String>,
    pub timeout: Duration,
    pub author: Author,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Author {
    Researcher,
    Administrator,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpointing {
    pub every: Duration,
    pub choice: Choice,
    /// Such as `SIGUSR1`.
    pub signal: Option<String>,
    pub grace: Duration,
}

/// Patterns. With no `paths`, all that has changed is chosen.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Choice {
    pub paths: Vec<String>,
    pub exclude: Vec<String>,
}

impl Choice {
    pub fn nothing() -> Self {
        Self { paths: Vec::new(), exclude: vec!["*".to_owned()] }
    }

    pub fn chooser(&self) -> Result<Chooser, PatternError> {
        Chooser::new(&self.paths, &self.exclude)
    }
}
