//! Running the job's command, on the first host.

use std::{
    ffi::OsString,
    io,
    os::unix::process::ExitStatusExt,
    pin::pin,
    process::{Command, Stdio},
    time::Duration,
};

use futures::{FutureExt, TryStreamExt};
use gleaner_protocol::broker::Outcome;
use tokio::{io::AsyncWriteExt, net::unix::pipe, time::timeout};

use crate::{host::Host, shell::pieces, spool::Spool};

/// How long helpers such as `tee` get to pass on what the command printed last.
const LAST_WORDS: Duration = Duration::from_secs(1);

/// Runs the command until it exits or its walltime is spent, and then kills whatever is left.
pub async fn run(host: &Host, words: &[OsString]) -> anyhow::Result<Outcome> {
    // One pipe for both outputs keeps their order.
    let (reader, writer) = io::pipe()?;
    let mut command = host.environment.command(words);
    command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
    let program = program(&command);

    host.clearance.granted().await;
    let process = match host.processes.spawn(command) {
        Ok(process) => process,
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            return Ok(Outcome::NotFound { program, path: host.environment.path() });
        }
        Err(error) => return Ok(Outcome::NotStarted { program, cause: error.to_string() }),
    };

    let copying = copy(pipe::Receiver::from_owned_fd(reader.into())?, &host.spool).shared();
    let waiting = async {
        let outcome = tokio::select! {
            status = process.exit => {
                let status = status?;
                timeout(LAST_WORDS, copying.clone()).await.ok();
                status.code().map_or_else(
                    || Outcome::Killed { signal: status.signal().unwrap_or_default() },
                    |code| Outcome::Exited { code },
                )
            }
            () = host.clearance.has_lasted(host.assignment.walltime) => Outcome::OutOfTime,
        };
        host.processes.end_all();
        Ok(outcome)
    };
    tokio::join!(waiting, copying.clone()).0
}

fn program(command: &Command) -> String {
    command.get_program().to_string_lossy().into_owned()
}

/// Copies output to the spool, for the store, and to the container's log, for `kubectl logs`.
async fn copy(output: pipe::Receiver, spool: &Spool) {
    let mut pieces = pin!(pieces(output));
    let mut log = tokio::io::stdout();
    while let Ok(Some(piece)) = pieces.try_next().await {
        spool.append(&piece);
        // The job goes on even if the container's log does not.
        log.write_all(&piece).await.ok();
        log.flush().await.ok();
    }
    if let Err(error) = spool.close() {
        eprintln!("gleaner-launcher: cannot keep the end of the output: {error}");
    }
}
