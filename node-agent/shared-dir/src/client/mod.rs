//! A host's side: it answers its kernel's requests from its cache, or by asking the server.

mod cache;
mod handles;
mod kernel;
mod locking;
mod names;
mod open_files;
mod prefetch;
mod session;

use std::{fs::File, io, os::fd::OwnedFd, sync::Arc};

use fuser::{Config, Session, SessionACL};
use futures::{
    Sink, Stream, StreamExt, TryStreamExt,
    channel::mpsc::{self, UnboundedReceiver},
    future::{ready, try_join},
};
use parking_lot::Mutex;

use self::{kernel::KernelRequests, session::State};
use crate::messages::{ToClient, ToServer};

pub struct Client {
    state: Arc<Mutex<State>>,
    queue: UnboundedReceiver<ToServer>,
}

impl Client {
    /// Begins to answer the requests of a FUSE mount, on a thread of its own. It must be called inside a Tokio runtime.
    ///
    /// `device` is the mount's descriptor of `/dev/fuse`. `inputs` is a directory with this host's copies of the inputs, which
    /// nothing may change.
    pub fn start(device: OwnedFd, inputs: Option<File>) -> io::Result<Self> {
        let (sender, queue) = mpsc::unbounded();
        let state = State::new(sender, inputs);
        let requests = KernelRequests(state.clone());
        let session = Session::from_fd(requests, device, SessionACL::Owner, Config::default())?;
        state.lock().notifier = Some(session.notifier());
        std::thread::spawn(|| session.run());
        Ok(Self { state, queue })
    }

    /// Exchanges messages with the server until the connection ends, or until `leaving` is ready and the server has all writes.
    /// From then on, every call on the mount fails with `EIO`.
    pub async fn run(
        self,
        incoming: impl Stream<Item = io::Result<ToClient>>,
        outgoing: impl Sink<ToServer, Error = io::Error>,
        leaving: impl Future<Output = ()>,
    ) -> io::Result<()> {
        let connection = Connection(self.state);
        let receiving = incoming.try_for_each(|message| {
            connection.0.lock().handle(message);
            ready(Ok(()))
        });
        let leave = async {
            leaving.await;
            let mut state = connection.0.lock();
            state.send(ToServer::Leave);
            state.disconnect();
            Ok(())
        };
        let sending = try_join(self.queue.map(Ok).forward(outgoing), leave);
        // After `Leave`, the server closes the connection. Closing it here could reset it, and discard writes that are on their way.
        tokio::select! {
            result = receiving => result,
            Err(error) = sending => Err(error),
        }
    }
}

/// Fails the waiting requests when it is dropped, even if [`Client::run`] is cancelled.
struct Connection(Arc<Mutex<State>>);

impl Drop for Connection {
    fn drop(&mut self) {
        self.0.lock().disconnect();
    }
}
