//! The first host's side: it carries out the requests of all clients, one at a time.

mod caches;
mod dispatcher;
mod handles;
mod leases;
mod locks;
mod nodes;
mod operations;
mod outbox;

use std::{fs::File, io, path::PathBuf, pin::pin, sync::Arc, time::Instant};

use futures::{
    Sink, Stream, StreamExt, TryStreamExt,
    channel::{mpsc, oneshot},
};
use parking_lot::Mutex;

use self::{dispatcher::Dispatcher, nodes::Nodes, outbox::ClientId};
use crate::messages::{ToClient, ToServer};

#[derive(Clone)]
pub struct Server(Arc<Mutex<Dispatcher>>);

/// A write that a program was told has succeeded, and that may not be in the file.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{path:?} is incomplete: {cause}")]
pub struct LostWrite {
    pub path: PathBuf,
    pub cause: String,
}

impl Server {
    /// Serves the directory `root`, which nothing else may change from now on.
    /// `inputs` are the relative paths of the files of which every client has a copy.
    ///
    /// New files get the mode that their program asked for only if this process's umask is 0.
    pub fn new(root: File, inputs: impl IntoIterator<Item = PathBuf>) -> io::Result<Self> {
        Ok(Self(Arc::new(Mutex::new(Dispatcher::new(Nodes::new(root, inputs)?)))))
    }

    /// Serves one client until it leaves, or until its connection fails. Its files are then closed, and its locks are released.
    pub async fn serve(
        &self,
        incoming: impl Stream<Item = io::Result<ToServer>>,
        outgoing: impl Sink<ToClient, Error = io::Error>,
    ) -> io::Result<()> {
        let (sender, queue) = mpsc::unbounded();
        let connection = Connection { server: self, client: self.0.lock().connect(sender) };
        let receiving = async {
            let mut incoming = pin!(incoming);
            loop {
                let message = incoming.try_next().await?.ok_or(io::ErrorKind::UnexpectedEof)?;
                let is_last = matches!(message, ToServer::Leave);
                self.0.lock().handle(connection.client, message, Instant::now());
                if is_last {
                    return Ok(());
                }
            }
        };
        tokio::select! {
            result = receiving => result,
            result = queue.map(Ok).forward(outgoing) => result,
        }
    }

    /// Waits until the directory on disk has every write that has returned on any host.
    pub async fn flush(&self) -> Result<(), LostWrite> {
        let (sender, flushed) = oneshot::channel();
        self.0.lock().after_ping(move || sender.send(()).unwrap_or_default());
        flushed.await.ok();
        self.0.lock().lost_write().map_or(Ok(()), Err)
    }
}

/// Disconnects its client when it is dropped, even if [`Server::serve`] is cancelled.
struct Connection<'a> {
    server: &'a Server,
    client: ClientId,
}

impl Drop for Connection<'_> {
    fn drop(&mut self) {
        self.server.0.lock().disconnect(self.client, Instant::now());
    }
}
