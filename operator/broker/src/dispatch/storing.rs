//! Writes a sweep's results to the store in batches.

use std::{sync::Arc, time::Duration};

use gleaner_store::files::{Error, Packer};
use tokio::time::{Instant, sleep, timeout_at};

use super::{Batch, Dispatch, State, Stored};

/// How long results are collected before a write, unless the batch is full or the sweep is over.
const BATCH_TIME: Duration = Duration::from_secs(1);
const MANY_BYTES: usize = 1 << 20;
/// A write that exceeds the quota is refused as a whole. A small batch limits the loss of results that would have fitted.
const MANY_LARGE_BYTES: u64 = 2 << 20;
const MANY_FILES: usize = 1000;
const RETRY_PAUSE: Duration = Duration::from_secs(1);

impl State {
    /// Whether so many results are unstored that no more reports are accepted until the store has caught up.
    pub(super) fn is_backed_up(&self) -> bool {
        self.unstored.parcels.len() >= 4 * MANY_BYTES || self.unstored.large.len() >= 4 * MANY_FILES
    }

    fn is_over(&self) -> bool {
        self.is_closed || self.tracker.counts().left() == 0 || self.tracker.is_hopeless()
    }

    fn is_due(&self) -> bool {
        self.is_over()
            || self.unstored.parcels.len() >= MANY_BYTES
            || self.unstored.large.len() >= MANY_FILES
            || self.unstored.large.size() >= MANY_LARGE_BYTES
    }
}

impl Dispatch {
    /// Stores batches of results until the sweep is closed or a write fails permanently. Calls `notify_controller` when the sweep
    /// is over or storing has stopped on an error.
    pub(crate) async fn store_results(
        self: Arc<Self>,
        mut packer: Packer,
        notify_controller: impl Fn(),
    ) {
        loop {
            self.has_unstored.notified().await;
            let deadline = Instant::now() + BATCH_TIME;
            while !self.state().is_due()
                && timeout_at(deadline, self.has_unstored.notified()).await.is_ok()
            {}
            let (batch, stored, is_over) = {
                let state = &mut *self.state();
                if state.is_closed {
                    return;
                }
                let stored =
                    Stored { runs: state.runs, counts: state.tracker.counts(), fault: None };
                (std::mem::take(&mut state.unstored), stored, state.is_over())
            };
            while let Err(cause) = self.write(&mut packer, &batch).await {
                let is_transient =
                    cause.is_transient() || matches!(cause, Error::TooManyUnfinishedUploads);
                self.stored
                    .send_modify(|stored| stored.fault = Some((cause.to_string(), is_transient)));
                if !is_transient || self.state().is_closed {
                    return notify_controller();
                }
                sleep(RETRY_PAUSE).await;
            }
            self.stored.send_modify(|last| {
                *last = Stored { fault: last.fault.take().filter(|fault| !fault.1), ..stored }
            });
            if is_over {
                notify_controller();
            }
            // Remove the checkpoints of finished tasks. If that fails, they are removed when the sweep ends.
            self.namespace_store
                .clear_tasks(&self.job_uid, |task| !self.state().tracker.is_unsettled(task))
                .await
                .ok();
        }
    }

    async fn write(
        &self,
        packer: &mut Packer,
        Batch { parcels, tasks, large }: &Batch,
    ) -> Result<(), Error> {
        let Some(tasks) = tasks.clone() else { return Ok(()) };
        packer.add(parcels, tasks, large).await
    }
}
