//! Standing still together.
//!
//! A frozen launcher can tell nobody, so the first host and each of the others
//! listen for one another's pulse, and silence stops them all. That needs no
//! broker, which is gone whenever the API server is.

use std::{cell::Cell, pin::pin, time::Duration};

use anyhow::bail;
use futures::{SinkExt, TryStreamExt, future::join_all};
use gleaner_protocol::{
    shell::{Answer, Call},
    tls::Dialer,
    wire::{self, Link},
};
use tokio::time::sleep;

use crate::{awake, gang::Gang, run_gate::RunGate};

const INTERVAL: Duration = Duration::from_millis(500);
/// How long an answer may be overdue.
const PATIENCE: Duration = Duration::from_millis(1500);

/// The first host's side: the job runs only while all the others answer that they have their go.
pub async fn lead(gang: &Gang, dialer: &Dialer, run_gate: &RunGate) {
    let others = gang.peers.iter().skip(1);
    let roll = Peers { run_gate, missing: Cell::new(0) };
    join_all(others.map(async |peer| {
        let mut seat = PeerHandle { roll: &roll, is_missing: false };
        loop {
            if let Ok(mut link) = seat.awaiting(gang.call(dialer, peer)).await
                && wire::detect_loss(link.get_ref().get_ref().0).is_ok()
            {
                seat.keep_asking(&mut link).await.ok();
            }
            seat.mark(true);
            sleep(INTERVAL).await;
        }
    }))
    .await;
}

struct Peers<'a> {
    run_gate: &'a RunGate,
    missing: Cell<usize>,
}

/// One other host's place on the roll.
struct PeerHandle<'a> {
    roll: &'a Peers<'a>,
    is_missing: bool,
}

impl PeerHandle<'_> {
    /// A pulse waits for the last one's answer, so that none pile up before a frozen host.
    async fn keep_asking(&mut self, link: &mut Link<Answer, Call>) -> anyhow::Result<()> {
        let mut changes = self.roll.run_gate.changes();
        loop {
            let run = changes.borrow_and_update().allow();
            link.send(Call::Pulse { run }).await?;
            match self.awaiting(link.try_next()).await? {
                Some(Answer::Pulse { cleared }) => self.mark(!cleared),
                _ => bail!("the pulse has ended"),
            }
            awake::timeout(INTERVAL, changes.changed()).await;
        }
    }

    async fn awaiting<T>(&mut self, answer: impl Future<Output = T>) -> T {
        with_overdue_callback(PATIENCE, answer, || self.mark(true)).await
    }

    fn mark(&mut self, is_missing: bool) {
        let Peers { run_gate, missing } = self.roll;
        missing.set(missing.get() + usize::from(is_missing) - usize::from(self.is_missing));
        self.is_missing = is_missing;
        run_gate.set_gang_allows(missing.get() == 0);
    }
}

/// Another host's side, from the first pulse on a connection until that is lost.
pub async fn follow(mut link: Link<Call, Answer>, mut run: bool, run_gate: &RunGate) {
    loop {
        run_gate.set_gang_allows(run);
        let exchange = async {
            link.send(Answer::Pulse { cleared: run_gate.state().agent }).await?;
            link.try_next().await
        };
        match with_overdue_callback(INTERVAL + PATIENCE, exchange, || {
            run_gate.set_gang_allows(false);
        })
        .await
        {
            Ok(Some(Call::Pulse { run: next })) => run = next,
            _ => return run_gate.set_gang_allows(false),
        }
    }
}

/// Waits however long it takes, and calls `overdue` once that is more than `patience`.
async fn with_overdue_callback<T>(
    patience: Duration,
    future: impl Future<Output = T>,
    overdue: impl FnOnce(),
) -> T {
    let mut future = pin!(future);
    if let Some(output) = awake::timeout(patience, &mut future).await {
        return output;
    }
    overdue();
    future.await
}
