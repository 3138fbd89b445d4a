//! Decides which clients may cache a node, and which client may write to it without waiting.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use fuser::{FileHandle, INodeNo};

use super::outbox::{ClientId, Outbox};
use crate::messages::{Change, ToClient};

/// After two conflicts within this time, a node is not cached for this long. Several hosts then write to one file at one round
/// trip for each write, and not at two.
const CONTENTION: Duration = Duration::from_millis(200);

/// What the clients hold of one node.
#[derive(Default)]
pub struct Holders {
    /// The clients that know the node's number, and so may have it open.
    users: BTreeSet<ClientId>,
    /// The clients that may have cached something of the node.
    readers: BTreeSet<ClientId>,
    writer: Option<WriteLease>,
    /// When a client last had to give something up for another client.
    last_conflict: Option<Instant>,
    contended_until: Option<Instant>,
}

struct WriteLease {
    client: ClientId,
    handles: BTreeSet<FileHandle>,
    is_recalled: bool,
}

/// Which client makes a request, and when.
#[derive(Clone, Copy)]
pub struct Caller {
    pub client: ClientId,
    pub now: Instant,
}

impl Holders {
    pub fn users(&self) -> impl Iterator<Item = ClientId> {
        self.users.iter().copied()
    }

    pub fn writer(&self) -> Option<ClientId> {
        self.writer.as_ref().map(|lease| lease.client)
    }

    pub fn add_user(&mut self, client: ClientId) {
        self.users.insert(client);
    }

    /// Records that the client's kernel caches some of the node's contents. This cannot be refused.
    pub fn add_reader(&mut self, client: ClientId) {
        self.readers.insert(client);
    }

    /// Returns whether the caller may cache the node, and if so records that it does.
    pub fn try_add_reader(&mut self, caller: Caller) -> bool {
        let may_cache = self.may_cache(caller);
        if may_cache {
            self.add_reader(caller.client);
        }
        may_cache
    }

    /// Tells the readers that the caller has changed the node. The caller stays a reader if it may cache the new state.
    /// The kernels remember where a directory is, so its move or removal concerns all of its users.
    pub fn invalidate(
        &mut self,
        node: INodeNo,
        change: &Change,
        caller: Caller,
        outbox: &mut Outbox,
    ) {
        if self.readers.iter().any(|&reader| reader != caller.client) {
            self.record_conflict(caller.now);
        }
        let mut outdated = std::mem::take(&mut self.readers);
        if *change != Change::Ordinary {
            outdated.extend(self.users().filter(|&user| user != caller.client));
        }
        if self.may_cache(caller) && outdated.remove(&caller.client) {
            self.add_reader(caller.client);
        }
        for client in outdated {
            outbox.invalidate(client, node, change.clone());
        }
    }

    /// Gives the caller a write lease for a handle, if no other client has a copy of the node.
    pub fn offer_write_lease(
        &mut self,
        node: INodeNo,
        handle: FileHandle,
        caller: Caller,
        outbox: &Outbox,
    ) {
        let client = caller.client;
        let is_alone = self.readers.iter().all(|&it| it == client) && !outbox.is_invalidating(node);
        if !is_alone || !self.may_cache(caller) {
            return;
        }
        let new_lease = || WriteLease { client, handles: BTreeSet::new(), is_recalled: false };
        let lease = self.writer.get_or_insert_with(new_lease);
        if !lease.is_recalled && lease.handles.insert(handle) {
            outbox.send(client, ToClient::GrantLease(node, handle));
        }
    }

    /// Recalls another client's write lease. Returns whether the caller must wait for its return.
    pub fn recall(&mut self, node: INodeNo, caller: Caller, outbox: &Outbox) -> bool {
        let Some(lease) = self.writer.as_mut().filter(|it| it.client != caller.client) else {
            return false;
        };
        if !std::mem::replace(&mut lease.is_recalled, true) {
            outbox.send(lease.client, ToClient::RecallLease(node));
            self.record_conflict(caller.now);
        }
        true
    }

    pub fn return_write_lease(&mut self, client: ClientId) {
        self.writer.take_if(|lease| lease.client == client);
    }

    /// A write lease ends with its last handle. If it has been recalled, it ends only with the client's answer, which would
    /// otherwise be taken for the return of a later lease.
    pub fn close(&mut self, handle: FileHandle) {
        self.writer.take_if(|lease| {
            lease.handles.remove(&handle);
            lease.handles.is_empty() && !lease.is_recalled
        });
    }

    pub fn remove_user(&mut self, client: ClientId) {
        self.users.remove(&client);
        self.readers.remove(&client);
    }

    fn may_cache(&self, Caller { client, now }: Caller) -> bool {
        self.contended_until.is_none_or(|until| until <= now)
            && self.writer().is_none_or(|writer| writer == client)
    }

    fn record_conflict(&mut self, now: Instant) {
        if self.last_conflict.replace(now).is_some_and(|last| now < last + CONTENTION) {
            self.contended_until = Some(now + CONTENTION);
        }
    }
}
