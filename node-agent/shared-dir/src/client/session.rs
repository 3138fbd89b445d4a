//! The client's exchange with the server: its requests, and the server's orders about its cache.

use std::{
    fs::File,
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use foldhash::HashMap;
use fuser::{Errno, INodeNo, Notifier};
use futures::{channel::mpsc::UnboundedSender, future::OptionFuture};
use parking_lot::Mutex;
use tokio::{runtime, time};

use super::{cache::Cache, handles::Handles};
use crate::{
    attributes::Attributes,
    messages::{Change, Name, Operation, Output, RequestId, Serial, ToClient, ToServer},
};

/// A program that has just looked a file up has this long to open it, even if the file is replaced meanwhile.
const FORGET_DELAY: Duration = Duration::from_millis(250);
/// The longest wait for the kernel to drop a file's pages. The kernel cannot write changed pages back while their file is being
/// truncated, so two hosts that both truncate a mapped file would otherwise wait for each other.
const PAGE_DROP_LIMIT: Duration = Duration::from_secs(2);
/// The longest wait for the kernel to drop a name. It needs the directory's lock, which a call that waits for the server may hold.
const NAME_DROP_LIMIT: Duration = Duration::from_millis(100);

pub type Answer = Result<Output, Errno>;
type Callback = Box<dyn FnOnce(&mut State, Answer) + Send>;

/// All of a client's state. Nothing that holds its lock waits for the server.
pub struct State {
    pub cache: Cache,
    pub handles: Handles,
    /// The directory with this host's copies of the inputs.
    pub inputs: Option<File>,
    pub notifier: Option<Notifier>,
    server: UnboundedSender<ToServer>,
    unanswered: HashMap<RequestId, Callback>,
    last_number: u64,
    runtime: runtime::Handle,
    this: Weak<Mutex<Self>>,
}

impl State {
    pub fn new(server: UnboundedSender<ToServer>, inputs: Option<File>) -> Arc<Mutex<Self>> {
        Arc::new_cyclic(|this| {
            Mutex::new(Self {
                cache: Cache::default(),
                handles: Handles::default(),
                inputs,
                notifier: None,
                server,
                unanswered: HashMap::default(),
                last_number: 0,
                runtime: runtime::Handle::current(),
                this: this.clone(),
            })
        })
    }

    /// Returns a new number for a request or a handle.
    pub fn next_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }

    /// Returns whether the connection is still open.
    pub fn send(&self, message: ToServer) -> bool {
        self.server.unbounded_send(message).is_ok()
    }

    /// Sends a request, and calls `then` with its answer.
    pub fn request(
        &mut self,
        operation: Operation,
        then: impl FnOnce(&mut Self, Answer) + Send + 'static,
    ) -> RequestId {
        let id = self.next_number();
        if self.send(ToServer::Request(id, operation)) {
            self.unanswered.insert(id, Box::new(then));
        } else {
            then(self, Err(Errno::EIO));
        }
        id
    }

    /// Calls `then` with the node's attributes, at once if they are cached.
    pub fn with_attributes(
        &mut self,
        node: INodeNo,
        then: impl FnOnce(&mut Self, Result<Attributes, Errno>) + Send + 'static,
    ) {
        if let Some(attributes) = self.cache.attributes(node) {
            return then(self, Ok(attributes));
        }
        self.request(Operation::GetAttributes(node), |state, it| then(state, attributes_in(it)));
    }

    pub fn handle(&mut self, message: ToClient) {
        if !self.is_connected() {
            return;
        }
        match message {
            ToClient::Reply(id, result) => {
                if let Some(then) = self.unanswered.remove(&id) {
                    then(self, result.map_err(Errno::from_i32));
                }
                self.cache.empty_if_full(Instant::now());
            }
            ToClient::Cache(entry) => self.cache.insert(entry),
            ToClient::Invalidate { serial, node, change } => {
                self.invalidate(serial, node, change);
            }
            ToClient::Ping(serial) => self.confirm(serial),
            ToClient::GrantLease(node, handle) => drop(self.cache.node(node).leased.insert(handle)),
            // The writes under the lease are all ahead of this answer in the queue.
            ToClient::RecallLease(node) => {
                self.cache.node(node).leased.clear();
                self.send(ToServer::ReturnLease(node));
            }
            ToClient::Removed(node) => {
                self.cache.invalidate(node);
                if !std::mem::replace(&mut self.cache.node(node).is_removed, true) {
                    self.forget_if_unused(node);
                }
            }
        }
    }

    pub fn disconnect(&mut self) {
        self.server.close_channel();
        self.cache.empty(Instant::now());
        for (_, then) in std::mem::take(&mut self.unanswered) {
            then(self, Err(Errno::EIO));
        }
    }

    pub fn is_connected(&self) -> bool {
        !self.server.is_closed()
    }

    /// Lets the server drop a removed node, unless a program has it open after `FORGET_DELAY`.
    pub fn forget_if_unused(&self, node: INodeNo) {
        self.after(async { time::sleep(FORGET_DELAY).await }, move |state| {
            let cached = state.cache.node(node);
            if cached.is_removed && !cached.is_in_use() {
                state.cache.remove(node);
                state.send(ToServer::Forget(node));
            } else if cached.is_removed && cached.opens == 0 {
                // A write or a drop of pages is still under way, and no `close` will follow.
                state.forget_if_unused(node);
            }
        });
    }

    /// Has the kernel drop what it has cached of the node's contents, and then calls `then`.
    pub fn drop_pages(&mut self, node: INodeNo, then: impl FnOnce(&mut Self) + Send + 'static) {
        let cached = self.cache.node(node);
        let Some(notifier) = self.notifier.clone().filter(|_| cached.may_have_pages()) else {
            return then(self);
        };
        cached.has_pages = false;
        cached.page_drops += 1;
        // The kernel first waits for the reads that are under way, so this needs a thread of its own.
        let this = self.this.clone();
        let dropping = self.runtime.spawn_blocking(move || {
            // This fails only if the kernel has no such node, or the mount is gone.
            notifier.inval_inode(node, 0, 0).ok();
            if let Some(state) = this.upgrade() {
                state.lock().cache.node(node).page_drops -= 1;
            }
        });
        self.after(async { drop(time::timeout(PAGE_DROP_LIMIT, dropping).await) }, then);
    }

    fn invalidate(&mut self, serial: Serial, node: INodeNo, change: Change) {
        self.cache.invalidate(node);
        let confirm = move |state: &mut Self| state.confirm(serial);
        let dropping = match (change, self.notifier.clone()) {
            (Change::Ordinary, _) => return self.drop_pages(node, confirm),
            // A kernel that still knows a directory under another parent fails a `rename` of it with `ESTALE`.
            (Change::DirectoryMovedFrom(Name { directory, name }), Some(notifier)) => {
                Some(self.runtime.spawn_blocking(move || notifier.inval_entry(directory, &name)))
            }
            _ => None,
        };
        let expiry = self.cache.node(node).name_cached_until.unwrap_or_else(Instant::now);
        let forgetting = async move {
            time::timeout(NAME_DROP_LIMIT, OptionFuture::from(dropping)).await.ok();
            time::sleep_until(expiry.into()).await;
        };
        self.after(forgetting, confirm);
    }

    fn confirm(&self, serial: Serial) {
        self.send(ToServer::Confirm(serial));
    }

    fn after(
        &self,
        wait: impl Future<Output = ()> + Send + 'static,
        then: impl FnOnce(&mut Self) + Send + 'static,
    ) {
        let this = self.this.clone();
        self.runtime.spawn(async move {
            wait.await;
            if let Some(state) = this.upgrade() {
                then(&mut state.lock());
            }
        });
    }
}

/// Returns the error of an answer that does not have the expected output.
pub fn error_in(answer: Answer) -> Errno {
    answer.err().unwrap_or(Errno::EIO)
}

pub fn attributes_in(answer: Answer) -> Result<Attributes, Errno> {
    match answer {
        Ok(Output::Attributes(attributes)) => Ok(attributes),
        other => Err(error_in(other)),
    }
}
