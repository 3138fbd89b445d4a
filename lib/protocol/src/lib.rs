//! The messages between launcher, broker, agent and command line.
//!
//! The broker serves only one version. Raise [`VERSION`] and the number in [`api::TUNNEL_PROTOCOL`] with a change
//! that an older program cannot follow. A job under an older launcher is then interrupted at no cost, and starts again.

pub mod api;
pub mod broker;
pub mod dashboard;
pub mod duties;
pub mod files;
pub mod go;
pub mod layout;
pub mod listener;
pub mod network;
pub mod probe;
pub mod shell;
pub mod store;
pub mod tasks;
pub mod tls;
pub mod wire;

use std::{fmt, net::SocketAddr, path::PathBuf, time::Duration};

use serde::{Deserialize, Serialize};

/// The version of the launcher's protocol, which every connection to the broker states.
pub const VERSION: u32 = 2;

#[derive(Debug, thiserror::Error)]
#[error("the launcher speaks protocol {0}, and the broker {VERSION}")]
pub struct VersionError(u32);

pub fn check_version(version: u32) -> Result<(), VersionError> {
    if version == VERSION { Ok(()) } else { Err(VersionError(version)) }
}

/// One attempt of one job.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct AttemptId {
    pub namespace: String,
    pub job: String,
    pub job_uid: String,
    /// The serial of the grant, from 1.
    pub serial: u32,
}

impl AttemptId {
    /// The name in this attempt's certificate, and in no other.
    pub fn certificate_name(&self) -> String {
        format!("attempt-{}.{}.gleaner.dev", self.serial, self.job_uid)
    }
}

impl fmt::Display for AttemptId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{} attempt {}", self.namespace, self.job, self.serial)
    }
}

/// What a pod's spec tells its launcher. It holds no secret.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Assignment {
    pub attempt: AttemptId,
    /// This host's index in the gang. Host 0 runs the command.
    pub host: usize,
    pub broker: SocketAddr,
    pub slots: u32,
    /// The limit on the job's total running time, over the attempts that count.
    pub walltime: Duration,
    /// How many of the container's arguments are the entrypoint. The rest are the command.
    /// Both are passed as arguments so that the kubelet expands `$(NAME)` in them.
    pub entrypoint_words: usize,
    /// The working directory, if the job chose one.
    pub working_dir: Option<PathBuf>,
    pub duties: duties::Duties,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_launcher_of_another_version_is_turned_away() {
        assert!(check_version(VERSION).is_ok());
        assert!(check_version(VERSION + 1).is_err() && check_version(VERSION - 1).is_err());
    }
}
