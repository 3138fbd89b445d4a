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

use crate::{awake, clearance::Clearance, gang::Gang};

const INTERVAL: Duration = Duration::from_millis(500);
/// How long an answer may be overdue.
const PATIENCE: Duration = Duration::from_millis(1500);

/// The first host's side: the job runs only while all the others answer that they have their go.
pub async fn lead(gang: &Gang, dialer: &Dialer, clearance: &Clearance) {
    let others = gang.peers.iter().skip(1);
    let roll = Roll { clearance, missing: Cell::new(0) };
    join_all(others.map(async |peer| {
        let mut seat = Seat { roll: &roll, is_missing: false };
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

struct Roll<'a> {
    clearance: &'a Clearance,
    missing: Cell<usize>,
}

/// One other host's place on the roll.
struct Seat<'a> {
    roll: &'a Roll<'a>,
    is_missing: bool,
}

impl Seat<'_> {
    /// A pulse waits for the last one's answer, so that none pile up before a frozen host.
    async fn keep_asking(&mut self, link: &mut Link<Answer, Call>) -> anyhow::Result<()> {
        let mut changes = self.roll.clearance.changes();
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
        patiently(PATIENCE, answer, || self.mark(true)).await
    }

    fn mark(&mut self, is_missing: bool) {
        let Roll { clearance, missing } = self.roll;
        missing.set(missing.get() + usize::from(is_missing) - usize::from(self.is_missing));
        self.is_missing = is_missing;
        clearance.hear_gang(missing.get() == 0);
    }
}

/// Another host's side, from the first pulse on a connection until that is lost.
pub async fn follow(mut link: Link<Call, Answer>, mut run: bool, clearance: &Clearance) {
    loop {
        clearance.hear_gang(run);
        let exchange = async {
            link.send(Answer::Pulse { cleared: clearance.words().agent }).await?;
            link.try_next().await
        };
        match patiently(INTERVAL + PATIENCE, exchange, || clearance.hear_gang(false)).await {
            Ok(Some(Call::Pulse { run: next })) => run = next,
            _ => return clearance.hear_gang(false),
        }
    }
}

/// Waits however long it takes, and calls `overdue` once that is more than `patience`.
async fn patiently<T>(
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
