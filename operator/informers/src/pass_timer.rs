//! The rhythm of a controller that looks at everything in each pass.

use std::{pin::pin, time::Duration};

use futures::{FutureExt, StreamExt, future::poll_fn, stream::BoxStream};
use tokio::time::{Instant, sleep, sleep_until};
use tracing::warn;

const RETRY_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_BREAK: Duration = Duration::from_secs(2);
/// More errands than this from one pass to the next are a crowd, which is better served together.
const FEW: usize = 24;

pub struct Pace {
    controller: &'static str,
    changes: BoxStream<'static, ()>,
    /// The changes for whose answer somebody waits.
    errands: BoxStream<'static, ()>,
    is_crowded: bool,
    leisure: u32,
    /// No pass begins before this, but for an errand.
    break_ends: Instant,
}

impl Pace {
    /// After each pass comes a break of `leisure` times its computing. On a large campus
    /// something changes all the time, and each controller would else take a whole core.
    pub fn new(
        controller: &'static str,
        leisure: u32,
        changes: impl IntoIterator<Item = BoxStream<'static, ()>>,
    ) -> Self {
        let changes = futures::stream::select_all(changes).boxed();
        let errands = futures::stream::empty().boxed();
        Self {
            controller,
            changes,
            errands,
            is_crowded: false,
            leisure,
            break_ends: Instant::now(),
        }
    }

    /// Each of these cuts a break short, unless they come in crowds.
    #[must_use]
    pub fn with_errands(self, errands: BoxStream<'static, ()>) -> Self {
        Self { errands, ..self }
    }

    /// Makes a pass, and rests.
    pub async fn go(&mut self, pass: impl Future<Output = kube::Result<Option<Duration>>>) {
        let longest = self.pass(pass).await;
        self.rest(sleep(longest)).await;
    }

    /// Makes a pass, and gives the longest that the next may wait.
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
        self.break_ends = Instant::now() + (computing * self.leisure).min(LONGEST_BREAK);
        match result {
            Ok(longest) => longest.unwrap_or(Duration::MAX),
            // The cache was behind, and its catching up is a change.
            Err(error) if crate::cache::is_stale(&error) => RETRY_PAUSE,
            Err(cause) => {
                warn!(controller = self.controller, %cause, "will try again");
                RETRY_PAUSE
            }
        }
    }

    /// Waits for a change or for the alarm. One pass then answers all the changes that have piled up.
    pub async fn rest(&mut self, alarm: impl Future) {
        tokio::select! {
            Some(()) = self.changes.next() => {}
            _ = alarm => {}
        }
        tokio::select! {
            Some(()) = self.errands.next(), if !self.is_crowded => {}
            () = sleep_until(self.break_ends) => {}
        }
        drain(&mut self.changes);
        self.is_crowded = drain(&mut self.errands) > FEW;
    }
}

/// Gives how many there were.
fn drain(changes: &mut BoxStream<'static, ()>) -> usize {
    std::iter::from_fn(|| changes.next().now_or_never()?).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_pass_that_computes_is_followed_by_a_break_though_changes_wait() {
        let changes = futures::stream::iter([(); 9]).boxed();
        let (mut pace, began) = (Pace::new("test", 4, [changes]), Instant::now());
        let computing = async {
            std::thread::sleep(Duration::from_millis(10));
            Ok(None)
        };
        pace.go(computing).await;
        assert!(began.elapsed() >= Duration::from_millis(50));
    }

    #[tokio::test(start_paused = true)]
    async fn an_errand_cuts_a_break_short_but_not_after_a_crowd() {
        let (errand, errands) = futures::channel::mpsc::unbounded();
        let mut pace = Pace::new("test", 0, []).with_errands(errands.boxed());
        let mut breaks = Vec::new();
        for count in [1, 100, 1, 1, 0] {
            (0..count).for_each(|_| errand.unbounded_send(()).unwrap());
            let began = Instant::now();
            pace.break_ends = began + LONGEST_BREAK;
            pace.rest(async {}).await;
            breaks.push(began.elapsed().as_secs());
        }
        assert_eq!(breaks, [0, 0, 2, 0, 2]);
    }
}
