//! The rhythm of a controller that looks at everything in each pass.

use std::time::Duration;

use futures::{FutureExt, StreamExt, stream::BoxStream};
use tokio::time::sleep;
use tracing::warn;

const RETRY_PAUSE: Duration = Duration::from_secs(1);

pub struct Pace {
    controller: &'static str,
    changes: BoxStream<'static, ()>,
}

impl Pace {
    pub fn new(
        controller: &'static str,
        changes: impl IntoIterator<Item = BoxStream<'static, ()>>,
    ) -> Self {
        Self { controller, changes: futures::stream::select_all(changes).boxed() }
    }

    /// Waits after a pass: for a change, or for as long as the pass asked. One
    /// pass then answers all the changes that have piled up.
    pub async fn rest(&mut self, pass: kube::Result<Option<Duration>>) {
        let longest = match pass {
            Ok(longest) => longest.unwrap_or(Duration::MAX),
            // The cache was behind, and its catching up is a change.
            Err(error) if crate::cache::is_stale(&error) => RETRY_PAUSE,
            Err(cause) => {
                warn!(controller = self.controller, %cause, "will try again");
                RETRY_PAUSE
            }
        };
        tokio::select! {
            Some(()) = self.changes.next() => {}
            () = sleep(longest) => {}
        }
        while let Some(Some(())) = self.changes.next().now_or_never() {}
    }
}

/// Runs all the writes, a few at a time, so that one that fails holds up no other.
pub async fn write_all<T>(writes: Vec<impl Future<Output = kube::Result<T>>>) -> kube::Result<()> {
    const AT_ONCE: usize = 16;
    let results: Vec<_> = futures::stream::iter(writes).buffer_unordered(AT_ONCE).collect().await;
    results.into_iter().try_for_each(|result| result.map(drop))
}
