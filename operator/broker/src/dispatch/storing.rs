//! Writing results to the store, many at a time.

use std::{sync::Arc, time::Duration};

use gleaner_store::files::{Error, Packer};
use tokio::time::{Instant, sleep, timeout_at};

use super::{Batch, Dispatch, State, Stored};

/// How long results gather, unless there are many or no more can come.
const GATHERING: Duration = Duration::from_secs(1);
const MANY_BYTES: usize = 1 << 20;
/// A write that is past the quota is refused whole, so it must not hold much that would have fitted.
const MANY_LARGE_BYTES: u64 = 2 << 20;
const MANY_FILES: usize = 1000;
const RETRY_PAUSE: Duration = Duration::from_secs(1);

impl State {
    /// No more reports are read until the store has caught up.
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
    /// Until it is closed. `announce` is for what the sweep's controller should know at once.
    pub(crate) async fn keep(self: Arc<Self>, mut packer: Packer, announce: impl Fn()) {
        loop {
            self.has_unstored.notified().await;
            let deadline = Instant::now() + GATHERING;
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
                let may_pass = cause.may_pass() || matches!(cause, Error::TooMuchLoose);
                self.stored
                    .send_modify(|stored| stored.fault = Some((cause.to_string(), may_pass)));
                if !may_pass || self.state().is_closed {
                    return announce();
                }
                sleep(RETRY_PAUSE).await;
            }
            self.stored.send_modify(|last| {
                *last = Stored { fault: last.fault.take().filter(|fault| !fault.1), ..stored }
            });
            if is_over {
                announce();
            }
            // What is left goes when the sweep ends.
            self.space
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
