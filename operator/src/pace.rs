//! The rhythm of a controller that looks at everything in each pass.

use std::{pin::pin, time::Duration};

use futures::{FutureExt, StreamExt, future::poll_fn, stream::BoxStream};
use tokio::time::{Instant, sleep, sleep_until};
use tracing::warn;

const RETRY_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_BREAK: Duration = Duration::from_secs(2);

pub struct Pace {
    controller: &'static str,
    changes: BoxStream<'static, ()>,
    leisure: u32,
    /// No pass begins before this.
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
        Self { controller, changes, leisure, break_ends: Instant::now() }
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
        sleep_until(self.break_ends).await;
        while let Some(Some(())) = self.changes.next().now_or_never() {}
    }
}

/// Runs all the writes, a few at a time, so that one that fails holds up no other.
pub async fn write_all<T>(writes: Vec<impl Future<Output = kube::Result<T>>>) -> kube::Result<()> {
    const AT_ONCE: usize = 8;
    let results: Vec<_> = futures::stream::iter(writes).buffer_unordered(AT_ONCE).collect().await;
    results.into_iter().try_for_each(|result| result.map(drop))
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
}
