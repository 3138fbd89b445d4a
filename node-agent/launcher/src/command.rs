//! Running the job's command, on the first host.

use std::{
    ffi::OsString,
    io,
    os::unix::process::ExitStatusExt,
    pin::pin,
    process::{Command, ExitStatus, Stdio},
    time::Duration,
};

use futures::{FutureExt, TryStreamExt};
use gleaner_protocol::broker::Outcome;
use tokio::{net::unix::pipe, time::timeout};

use crate::{host::Host, processes::Process, shell::pieces};

/// How long helpers such as `tee` get to pass on what the command printed last.
pub const OUTPUT_DRAIN_LIMIT: Duration = Duration::from_secs(1);

/// Runs the command until it exits or its walltime is spent, and then kills whatever is left.
pub async fn run(host: &Host, words: &[OsString]) -> anyhow::Result<Outcome> {
    // One pipe for both outputs keeps their order.
    let (reader, writer) = io::pipe()?;
    let mut command = host.environment.command(words);
    command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
    let process = match start(host, command).await {
        Ok(process) => process,
        Err(outcome) => return Ok(outcome),
    };

    let copying = copy(pipe::Receiver::from_owned_fd(reader.into())?, host).shared();
    let waiting = async {
        let left = host.assignment.walltime.saturating_sub(host.work.get());
        let outcome = tokio::select! {
            status = process.exit => {
                let status = status?;
                timeout(OUTPUT_DRAIN_LIMIT, copying.clone()).await.ok();
                outcome_of(status)
            }
            () = host.run_gate.wait_for_run_time(left) => Outcome::OutOfTime,
        };
        host.processes.kill_all();
        Ok(outcome)
    };
    tokio::join!(waiting, copying.clone()).0
}

/// Starts a process as soon as job code may run.
pub async fn start(host: &Host, command: Command) -> Result<Process, Outcome> {
    let program = command.get_program().to_string_lossy().into_owned();
    host.run_gate.granted().await;
    host.processes.spawn(command).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => Outcome::NotFound { program, path: host.environment.path() },
        _ => Outcome::NotStarted { program, cause: error.to_string() },
    })
}

pub fn outcome_of(status: ExitStatus) -> Outcome {
    status.code().map_or_else(
        || Outcome::Killed { signal: status.signal().unwrap_or_default() },
        |code| Outcome::Exited { code },
    )
}

/// Returns the exit code as a shell reports it: 128 plus the signal's number for a killed process.
pub fn code_of(status: ExitStatus) -> u8 {
    let code = status.code().or_else(|| status.signal().map(|signal| 128 + signal));
    code.and_then(|code| code.try_into().ok()).unwrap_or(u8::MAX)
}

async fn copy(output: pipe::Receiver, host: &Host) {
    let mut pieces = pin!(pieces(output));
    while let Ok(Some(piece)) = pieces.try_next().await {
        host.print(&piece).await;
    }
}
