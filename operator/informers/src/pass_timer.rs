//! Paces a controller that looks at every object in each pass.

use std::{pin::pin, time::Duration};

use futures::{FutureExt, StreamExt, future::poll_fn, stream::BoxStream};
use tokio::time::{Instant, sleep, sleep_until};
use tracing::warn;

const RETRY_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// After more urgent changes than this between two passes, the next pause is not cut short, so that changes are batched.
const BURST_THRESHOLD: usize = 24;

pub struct PassTimer {
    controller: &'static str,
    changes: BoxStream<'static, ()>,
    /// The changes for which somebody awaits a response.
    urgent_changes: BoxStream<'static, ()>,
    is_burst: bool,
    pause_factor: u32,
    /// No pass begins before this time, except for an urgent change.
    pause_ends: Instant,
}

impl PassTimer {
    /// Each pass is followed by a pause of `pause_factor` times its computing time.
    /// On a large campus something changes all the time, so without the pause each controller would take a whole core.
    pub fn new(
        controller: &'static str,
        pause_factor: u32,
        changes: impl IntoIterator<Item = BoxStream<'static, ()>>,
    ) -> Self {
        let changes = futures::stream::select_all(changes).boxed();
        let urgent_changes = futures::stream::empty().boxed();
        Self {
            controller,
            changes,
            urgent_changes,
            is_burst: false,
            pause_factor,
            pause_ends: Instant::now(),
        }
    }

    /// Each urgent change cuts the pause short, unless many came before the last pass.
    #[must_use]
    pub fn with_urgent_changes(self, urgent_changes: BoxStream<'static, ()>) -> Self {
        Self { urgent_changes, ..self }
    }

    /// Runs one pass, and waits until the next is due.
    pub async fn run_pass(&mut self, pass: impl Future<Output = kube::Result<Option<Duration>>>) {
        let longest = self.pass(pass).await;
        self.rest(sleep(longest)).await;
    }

    /// Runs one pass, and returns the longest time to wait before the next.
    pub async fn pass(
        &mut self,
        pass: impl Future<Output = kube::Result<Option<Duration>>>,
    ) -> Duration {
        let (mut pass, mut computing) = (pin!(pass), Duration::ZERO);
        let timed = poll_fn(|context| {
            let began = Instant::now();
            let progress = pass.poll_unpin(context);
            computing += began.elapsed();
            progress
        });
        let result = timed.await;
        self.pause_ends = Instant::now() + (computing * self.pause_factor).min(LONGEST_PAUSE);
        match result {
            Ok(longest) => longest.unwrap_or(Duration::MAX),
            // The cache was out of date. Its update will arrive as a change, and trigger the next pass.
            Err(error) if crate::cache::is_stale(&error) => RETRY_PAUSE,
            Err(cause) => {
                warn!(controller = self.controller, %cause, "a pass has failed, and will be retried");
                RETRY_PAUSE
            }
        }
    }

    /// Waits for a change or for `alarm`, and then for the end of the pause.
    /// The next pass handles all the changes that have piled up.
    pub async fn rest(&mut self, alarm: impl Future) {
        tokio::select! {
            Some(()) = self.changes.next() => {}
            _ = alarm => {}
        }
        tokio::select! {
            Some(()) = self.urgent_changes.next(), if !self.is_burst => {}
            () = sleep_until(self.pause_ends) => {}
        }
        drain(&mut self.changes);
        self.is_burst = drain(&mut self.urgent_changes) > BURST_THRESHOLD;
    }
}

/// Discards the pending changes, and returns their number.
fn drain(changes: &mut BoxStream<'static, ()>) -> usize {
    std::iter::from_fn(|| changes.next().now_or_never()?).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_pass_that_computes_is_followed_by_a_break_though_changes_wait() {
        let changes = futures::stream::iter([(); 9]).boxed();
        let (mut pass_timer, began) = (PassTimer::new("test", 4, [changes]), Instant::now());
        let computing = async {
            std::thread::sleep(Duration::from_millis(10));
            Ok(None)
        };
        pass_timer.run_pass(computing).await;
        assert!(began.elapsed() >= Duration::from_millis(50));
    }

    #[tokio::test(start_paused = true)]
    async fn an_urgent_change_cuts_a_pause_short_but_not_after_a_burst() {
        let (urgent_change, urgent_changes) = futures::channel::mpsc::unbounded();
        let mut pass_timer =
            PassTimer::new("test", 0, []).with_urgent_changes(urgent_changes.boxed());
        let mut pauses = Vec::new();
        for count in [1, 100, 1, 1, 0] {
            (0..count).for_each(|_| urgent_change.unbounded_send(()).unwrap());
            let began = Instant::now();
            pass_timer.pause_ends = began + LONGEST_PAUSE;
            pass_timer.rest(async {}).await;
            pauses.push(began.elapsed().as_secs());
        }
        assert_eq!(pauses, [0, 0, 2, 0, 2]);
    }
}
