//! Heartbeats, by which all hosts of a job pause together.
//!
//! A frozen launcher cannot notify anybody. So the first host exchanges heartbeats with each other host, and silence stops them
//! all. This works without the broker, which is down whenever the API server is.

use std::{cell::Cell, pin::pin, time::Duration};

use anyhow::bail;
use futures::{SinkExt, TryStreamExt, future::join_all};
use gleaner_protocol::{
    shell::{Answer, Call},
    wire::{self, Link},
};
use tokio::time::sleep;

use crate::{awake, gang::Gang, run_gate::RunGate};

const INTERVAL: Duration = Duration::from_millis(500);
/// How long a heartbeat may go unanswered before the job is paused.
const ANSWER_LIMIT: Duration = Duration::from_millis(1500);

/// The first host's side: the job runs only while all the others answer that they have their go.
pub async fn lead(gang: &Gang, run_gate: &RunGate) {
    let others = gang.peers.iter().skip(1);
    let missing = &Cell::new(0);
    join_all(others.map(async |peer| {
        let mut handle = PeerHandle { run_gate, missing, is_missing: false };
        loop {
            if let Ok(mut link) = handle.await_answer(gang.call(peer)).await
                && wire::detect_loss(link.get_ref().get_ref().0).is_ok()
            {
                handle.exchange_heartbeats(&mut link).await.ok();
            }
            handle.set_missing(true);
            sleep(INTERVAL).await;
        }
    }))
    .await;
}

/// The first host's record of whether one other host is missing.
struct PeerHandle<'a> {
    run_gate: &'a RunGate,
    /// How many of the hosts are missing.
    missing: &'a Cell<usize>,
    is_missing: bool,
}

impl PeerHandle<'_> {
    /// Each heartbeat waits for the answer to the previous one, so that none pile up for a frozen host.
    async fn exchange_heartbeats(&mut self, link: &mut Link<Answer, Call>) -> anyhow::Result<()> {
        let mut changes = self.run_gate.changes();
        loop {
            let run = changes.borrow_and_update().is_allowed();
            link.send(Call::Heartbeat { run }).await?;
            match self.await_answer(link.try_next()).await? {
                Some(Answer::Heartbeat { cleared }) => self.set_missing(!cleared),
                _ => bail!("the heartbeat connection has ended"),
            }
            awake::timeout(INTERVAL, changes.changed()).await;
        }
    }

    async fn await_answer<T>(&mut self, answer: impl Future<Output = T>) -> T {
        with_overdue_callback(ANSWER_LIMIT, answer, || self.set_missing(true)).await
    }

    fn set_missing(&mut self, is_missing: bool) {
        let Self { run_gate, missing, .. } = *self;
        missing.set(missing.get() + usize::from(is_missing) - usize::from(self.is_missing));
        self.is_missing = is_missing;
        run_gate.set_gang_allows(missing.get() == 0);
    }
}

/// The side of every other host: answers heartbeats until the connection is lost. `run` comes from the first heartbeat.
pub async fn follow(mut link: Link<Call, Answer>, mut run: bool, run_gate: &RunGate) {
    loop {
        run_gate.set_gang_allows(run);
        let exchange = async {
            link.send(Answer::Heartbeat { cleared: run_gate.state().agent }).await?;
            link.try_next().await
        };
        let pause = || run_gate.set_gang_allows(false);
        match with_overdue_callback(INTERVAL + ANSWER_LIMIT, exchange, pause).await {
            Ok(Some(Call::Heartbeat { run: next })) => run = next,
            _ => return pause(),
        }
    }
}

/// Awaits `future` however long it takes, and calls `overdue` once if it takes longer than `limit`.
async fn with_overdue_callback<T>(
    limit: Duration,
    future: impl Future<Output = T>,
    overdue: impl FnOnce(),
) -> T {
    let mut future = pin!(future);
    if let Some(output) = awake::timeout(limit, &mut future).await {
        return output;
    }
    overdue();
    future.await
}
