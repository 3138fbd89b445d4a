//! Handing out a sweep's tasks, and handing in their results, on a connection of their own.
//!
//! A launcher runs on while its results are being stored. It keeps each until it hears that, and sends it again on a new connection.

use std::time::Duration;

use gleaner_files::{Bundle, Name, Tree};
use serde::{Deserialize, Serialize};

/// The file among a task's own that has what it has printed.
const LOG: &str = "gleaner.log";

pub fn log_name() -> Name {
    Name::new(LOG).expect("it is a plain name")
}

#[derive(Debug, Serialize, Deserialize)]
pub enum FromWorker {
    /// The first message: the tasks that it has from an earlier connection.
    Holding(Vec<u32>),
    Reports(Vec<Report>),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum ToWorker {
    /// The first message: the names of the tasks' variables.
    Variables(Vec<String>),
    /// Those that find no free slot wait for one.
    Run(Vec<Task>),
    /// Another copy has settled these.
    Abandon(Vec<u32>),
    /// The reports up to this number are safe.
    Stored(u32),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Task {
    pub index: u32,
    pub values: Vec<String>,
    /// What its directory begins with.
    pub files: Tree,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    /// Counts this launcher's reports from 1.
    pub number: u32,
    pub task: u32,
    pub time: Duration,
    pub failure: Option<Failure>,
    /// The log and the small files.
    pub small: Bundle,
    /// The other files, whose chunks the store has been sent.
    pub large: Tree,
}

/// The names are those of the store's format, and of `results.csv`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Failure {
    NonZeroExit(i32),
    KilledBySignal(i32),
    CommandNotFound,
    CommandNotRunnable,
    WalltimeExceeded,
    OutOfMemory,
    OutOfDisk,
    /// Its own input or its results could not be copied.
    FilesNotCopied,
    NoQuorum,
}

impl Failure {
    /// As a shell would give it.
    pub fn exit_code(self) -> Option<i32> {
        match self {
            Self::NonZeroExit(code) => Some(code),
            Self::KilledBySignal(signal) => Some(signal.saturating_add(128)),
            Self::CommandNotFound => Some(127),
            _ => None,
        }
    }

    pub fn reason(self) -> &'static str {
        match self {
            Self::NonZeroExit(_) => "NonZeroExit",
            Self::KilledBySignal(_) => "KilledBySignal",
            Self::CommandNotFound => "CommandNotFound",
            Self::CommandNotRunnable => "CommandNotRunnable",
            Self::WalltimeExceeded => "WalltimeExceeded",
            Self::OutOfMemory => "OutOfMemory",
            Self::OutOfDisk => "OutOfDisk",
            Self::FilesNotCopied => "FilesNotCopied",
            Self::NoQuorum => "NoQuorum",
        }
    }
}

/// It follows the words "the task".
impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::NonZeroExit(code) => write!(f, "exited with code {code}"),
            Self::KilledBySignal(signal) => write!(f, "was killed by signal {signal}"),
            Self::CommandNotFound => f.write_str("could not find its program"),
            Self::CommandNotRunnable => f.write_str("could not run its program"),
            Self::WalltimeExceeded => f.write_str("ran past its walltime"),
            Self::OutOfMemory => f.write_str("ran out of memory"),
            Self::OutOfDisk => f.write_str("ran out of disk"),
            Self::FilesNotCopied => f.write_str("could not have its files copied"),
            Self::NoQuorum => f.write_str("gave too many different results for a quorum"),
        }
    }
}
