//! A value that one part of the operator computes, and other parts read or watch.

use std::sync::Arc;

use futures::{StreamExt, stream::BoxStream};
use tokio::sync::watch;

#[derive(Default)]
pub struct Published<T>(watch::Sender<Arc<T>>);

impl<T: PartialEq + Send + Sync + 'static> Published<T> {
    pub fn set(&self, value: T) {
        if *self.read() != value {
            self.0.send_replace(Arc::new(value));
        }
    }

    pub fn read(&self) -> Arc<T> {
        self.0.borrow().clone()
    }

    /// Ticks after each change.
    pub fn ticks(&self) -> BoxStream<'static, ()> {
        ticks(&self.0)
    }
}

/// Ticks after each change of the channel's value.
pub fn ticks<T: Send + Sync + 'static>(channel: &watch::Sender<T>) -> BoxStream<'static, ()> {
    let next =
        async |mut reader: watch::Receiver<_>| reader.changed().await.ok().map(|()| ((), reader));
    futures::stream::unfold(channel.subscribe(), next).boxed()
}
