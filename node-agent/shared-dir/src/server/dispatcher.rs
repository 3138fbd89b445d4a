//! Handles the clients' messages, and decides when each request runs and when it is answered.

use std::{io, time::Instant};

use futures::channel::mpsc::UnboundedSender;
use rustix::io::Errno;

use super::{
    LostWrite,
    caches::ClientCaches,
    handles::Handles,
    leases::Caller,
    locks::Locks,
    nodes::Nodes,
    operations::{Execution, Unfinished},
    outbox::{ClientId, Outbox},
};
use crate::messages::{Operation, RequestId, ToClient, ToServer, WriteSource};

pub struct Dispatcher {
    nodes: Nodes,
    handles: Handles,
    locks: Locks,
    outbox: Outbox,
    /// The requests that wait for a write lease to be returned, oldest first.
    awaiting_lease: Vec<Request>,
    /// The requests that wait for a lock, oldest first.
    awaiting_lock: Vec<Request>,
    /// The first write that was lost.
    lost_write: Option<LostWrite>,
}

struct Request {
    client: ClientId,
    id: RequestId,
    operation: Operation,
}

impl Dispatcher {
    pub fn new(nodes: Nodes) -> Self {
        let (handles, locks, outbox, awaiting_lease, awaiting_lock) = Default::default();
        Self { nodes, handles, locks, outbox, awaiting_lease, awaiting_lock, lost_write: None }
    }

    pub fn connect(&mut self, sender: UnboundedSender<ToClient>) -> ClientId {
        self.outbox.connect(sender)
    }

    pub fn disconnect(&mut self, client: ClientId, now: Instant) {
        if let Some(node) = self.nodes.remove_client(client) {
            let cause = "the host that was writing it has been lost".to_owned();
            self.lost_write.get_or_insert(LostWrite { path: self.nodes.path(node), cause });
        }
        self.handles.close_all(client);
        self.locks.unlock_all(client);
        self.outbox.disconnect(client);
        self.awaiting_lease.retain(|request| request.client != client);
        self.awaiting_lock.retain(|request| request.client != client);
        self.retry_leases(now);
        self.retry_locks(now);
    }

    pub fn handle(&mut self, client: ClientId, message: ToServer, now: Instant) {
        match message {
            ToServer::Request(id, operation) => {
                // Taking a lock can also free one, by making it shared.
                let may_unlock =
                    matches!(operation, Operation::SetLock { .. } | Operation::Unlock(..));
                self.run(Request { client, id, operation }, now);
                if may_unlock {
                    self.retry_locks(now);
                }
            }
            ToServer::Cancel(id) => {
                let is_it = |request: &mut Request| (request.client, request.id) == (client, id);
                if self.awaiting_lock.extract_if(.., is_it).next().is_some() {
                    let interrupted = Err(Errno::INTR.raw_os_error());
                    self.outbox.send(client, ToClient::Reply(id, interrupted));
                }
            }
            ToServer::Close(handle) => {
                if let Some(node) =
                    self.handles.close(handle).and_then(|it| self.nodes.get(it).ok())
                {
                    node.holders.close(handle);
                }
            }
            ToServer::Confirm(serial) => self.outbox.confirm(client, serial),
            ToServer::ReturnLease(node) => {
                if let Ok(node) = self.nodes.get(node) {
                    node.holders.return_write_lease(client);
                }
                self.retry_leases(now);
            }
            ToServer::Leave => drop(self.nodes.remove_client(client)),
            ToServer::Forget(node) => self.nodes.forget(node, client),
        }
    }

    pub fn after_ping(&mut self, action: impl FnOnce() + Send + 'static) {
        self.outbox.after_ping(action);
    }

    pub fn lost_write(&self) -> Option<LostWrite> {
        self.lost_write.clone()
    }

    fn run(&mut self, request: Request, now: Instant) {
        let Request { client, id, ref operation } = request;
        let caches = ClientCaches::new(&mut self.nodes, &mut self.outbox, Caller { client, now });
        let mut execution =
            Execution { caches, handles: &mut self.handles, locks: &mut self.locks };
        let result = execution.run(operation);
        let awaited = execution.caches.awaited;
        let result = match result {
            Ok(output) => Ok(output),
            Err(Unfinished::AwaitsLease) => return self.awaiting_lease.push(request),
            Err(Unfinished::AwaitsLock) => return self.awaiting_lock.push(request),
            Err(Unfinished::Failed(error)) => {
                self.record_if_lost(operation, &error);
                Err(Errno::from_io_error(&error).unwrap_or(Errno::IO).raw_os_error())
            }
        };
        let reply = ToClient::Reply(id, result);
        self.outbox.after_invalidations(&awaited, move |it| it.send(client, reply));
    }

    /// A write's error may reach no program, unless the program waits for the reply.
    fn record_if_lost(&mut self, operation: &Operation, error: &io::Error) {
        if let Operation::Write {
            file, source: WriteSource::Lease | WriteSource::PageCache, ..
        } = operation
        {
            let path = self.nodes.path(file.node);
            self.lost_write.get_or_insert(LostWrite { path, cause: error.to_string() });
        }
    }

    fn retry_leases(&mut self, now: Instant) {
        for request in std::mem::take(&mut self.awaiting_lease) {
            self.run(request, now);
        }
    }

    /// Repeats until no request gets its lock, since one that does may have made another lock shared.
    fn retry_locks(&mut self, now: Instant) {
        loop {
            let waiting = self.awaiting_lock.len();
            for request in std::mem::take(&mut self.awaiting_lock) {
                self.run(request, now);
            }
            if self.awaiting_lock.len() == waiting {
                return;
            }
        }
    }
}
