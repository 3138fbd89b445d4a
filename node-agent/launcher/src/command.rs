//! Running the job's command, on the first host.

use std::{ffi::OsString, io, pin::pin, time::Duration};

use futures::{FutureExt, TryStreamExt};
use gleaner_protocol::broker::Outcome;
use tokio::{net::unix::pipe, time::timeout};

use crate::{
    pieces::pieces,
    processes::{OUTPUT_DRAIN_LIMIT, outcome_of},
    supervisor::Supervisor,
};

/// Runs the command until it exits or its walltime is spent, and then kills whatever is left.
pub async fn run(
    supervisor: &Supervisor,
    words: &[OsString],
    time_left: Duration,
) -> anyhow::Result<Outcome> {
    let (reader, writer) = io::pipe()?;
    let process = match supervisor.start(supervisor.environment.program(words), writer.into()).await
    {
        Ok(process) => process,
        Err(outcome) => return Ok(outcome),
    };

    let copying = copy(pipe::Receiver::from_owned_fd(reader.into())?, supervisor).shared();
    let waiting = async {
        let outcome = tokio::select! {
            status = process.exit => {
                let status = status?;
                timeout(OUTPUT_DRAIN_LIMIT, copying.clone()).await.ok();
                outcome_of(status)
            }
            () = supervisor.gate.wait_for_run_time(time_left) => Outcome::OutOfTime,
        };
        supervisor.processes.kill_all();
        Ok(outcome)
    };
    tokio::join!(waiting, copying.clone()).0
}

async fn copy(output: pipe::Receiver, supervisor: &Supervisor) {
    let mut pieces = pin!(pieces(output));
    while let Ok(Some(piece)) = pieces.try_next().await {
        supervisor.print(&piece).await;
    }
}
