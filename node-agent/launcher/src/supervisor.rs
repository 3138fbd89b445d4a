//! Starts job code in this container, and records what it prints.

use std::{fs::File, io, os::fd::OwnedFd};

use gleaner_protocol::broker::Outcome;
use tokio::io::AsyncWriteExt;

use crate::{
    environment::Environment,
    processes::{Process, Processes, Program},
    run_gate::RunGate,
    spool::Spool,
};

pub struct Supervisor {
    pub gate: RunGate,
    pub processes: Processes,
    pub environment: Environment,
    pub spool: Spool,
    /// Only the first host's output is stored.
    pub is_first_host: bool,
}

impl Supervisor {
    /// Starts a process as soon as job code may run. The process has no input, and writes both its outputs to `output`.
    pub async fn start(&self, program: Program, output: OwnedFd) -> Result<Process, Outcome> {
        let name = program.path.to_string_lossy().into_owned();
        self.gate.granted().await;
        let spawning = async {
            let streams = [File::open("/dev/null")?.into(), output.try_clone()?, output];
            self.processes.spawn(program, streams).await
        };
        spawning.await.map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => {
                Outcome::NotFound { program: name, path: self.environment.path() }
            }
            _ => Outcome::NotStarted { program: name, cause: error.to_string() },
        })
    }

    /// Writes to the container's log, for `kubectl logs`, and to the job's stored output.
    pub async fn print(&self, bytes: &[u8]) {
        if self.is_first_host {
            self.spool.append(bytes);
        }
        // The job continues even if the container's log cannot be written.
        let mut log = tokio::io::stdout();
        log.write_all(bytes).await.ok();
        log.flush().await.ok();
    }
}
