//! Sends messages to the clients, and delays an action until they have confirmed earlier messages.

use std::collections::{BTreeMap, BTreeSet};

use fuser::INodeNo;
use futures::channel::mpsc::UnboundedSender;

use crate::messages::{Change, Serial, ToClient};

pub type ClientId = u32;

#[derive(Default)]
pub struct Outbox {
    clients: BTreeMap<ClientId, UnboundedSender<ToClient>>,
    last_client: ClientId,
    last_serial: Serial,
    /// The messages that await a confirmation, each with its client and, for an invalidation, its node.
    unconfirmed: BTreeMap<Serial, (ClientId, Option<INodeNo>)>,
    delayed: Vec<(BTreeSet<Serial>, Action)>,
}

type Action = Box<dyn FnOnce(&Outbox) + Send>;

impl Outbox {
    pub fn connect(&mut self, sender: UnboundedSender<ToClient>) -> ClientId {
        self.last_client += 1;
        self.clients.insert(self.last_client, sender);
        self.last_client
    }

    /// A client that has gone caches nothing, so nobody waits for its confirmations any more.
    pub fn disconnect(&mut self, client: ClientId) {
        self.clients.remove(&client);
        for serial in self.unconfirmed.keys().copied().collect::<Vec<_>>() {
            self.confirm(client, serial);
        }
    }

    pub fn send(&self, client: ClientId, message: ToClient) {
        if let Some(sender) = self.clients.get(&client) {
            // This fails only while the client's connection is ending.
            sender.unbounded_send(message).ok();
        }
    }

    pub fn invalidate(&mut self, client: ClientId, node: INodeNo, change: Change) {
        let serial = self.expect_confirmation(client, Some(node));
        self.send(client, ToClient::Invalidate { serial, node, change });
    }

    /// Whether any client may still have an outdated copy of the node.
    pub fn is_invalidating(&self, node: INodeNo) -> bool {
        self.unconfirmed.values().any(|&(_, it)| it == Some(node))
    }

    /// Runs `action` when all the invalidations of `nodes` that have been sent so far are confirmed.
    pub fn after_invalidations(
        &mut self,
        nodes: &[INodeNo],
        action: impl FnOnce(&Self) + Send + 'static,
    ) {
        let of_nodes =
            self.unconfirmed.iter().filter(|(_, (_, it))| it.is_some_and(|it| nodes.contains(&it)));
        self.after(of_nodes.map(|(&serial, _)| serial).collect(), Box::new(action));
    }

    /// Runs `action` when all that the clients have sent so far has arrived.
    pub fn after_ping(&mut self, action: impl FnOnce() + Send + 'static) {
        let mut serials = BTreeSet::new();
        for client in self.clients.keys().copied().collect::<Vec<_>>() {
            let serial = self.expect_confirmation(client, None);
            self.send(client, ToClient::Ping(serial));
            serials.insert(serial);
        }
        self.after(serials, Box::new(|_| action()));
    }

    pub fn confirm(&mut self, client: ClientId, serial: Serial) {
        if self.unconfirmed.get(&serial).is_none_or(|&(expected, _)| expected != client) {
            return;
        }
        self.unconfirmed.remove(&serial);
        for (mut serials, action) in std::mem::take(&mut self.delayed) {
            serials.remove(&serial);
            self.after(serials, action);
        }
    }

    fn expect_confirmation(&mut self, client: ClientId, node: Option<INodeNo>) -> Serial {
        self.last_serial += 1;
        self.unconfirmed.insert(self.last_serial, (client, node));
        self.last_serial
    }

    fn after(&mut self, serials: BTreeSet<Serial>, action: Action) {
        if serials.is_empty() { action(self) } else { self.delayed.push((serials, action)) }
    }
}
