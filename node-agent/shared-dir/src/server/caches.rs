//! Keeps the clients' caches right during one request: it tells them what they must drop, and the caller what it may cache.
//!
//! To *offer* something is to send it only if the caller may cache it. To *announce* a change is to invalidate the other clients'
//! copies, and offer the new state to the caller.

use std::{ffi::OsString, fs::File, io};

use fuser::{FileHandle, INodeNo};
use rustix::fs::OFlags;

use super::{leases::Caller, nodes::Nodes, outbox::Outbox};
use crate::{
    attributes::Attributes,
    disk,
    messages::{CacheEntry, Change, LARGEST_PREFETCH, Name, ToClient},
};

/// A lookup in a directory with at most this many names sends them all, which saves a round trip for each later lookup.
const SMALL_DIRECTORY: usize = 512;

pub struct ClientCaches<'a> {
    pub nodes: &'a mut Nodes,
    outbox: &'a mut Outbox,
    pub caller: Caller,
    /// The reply must wait until no client has an outdated copy of these nodes.
    pub awaited: Vec<INodeNo>,
}

impl<'a> ClientCaches<'a> {
    pub fn new(nodes: &'a mut Nodes, outbox: &'a mut Outbox, caller: Caller) -> Self {
        Self { nodes, outbox, caller, awaited: Vec::new() }
    }

    /// Returns whether the caller must wait for another client to return its lease.
    pub fn recall_write_lease(&mut self, node: INodeNo) -> io::Result<bool> {
        Ok(self.nodes.get(node)?.holders.recall(node, self.caller, self.outbox))
    }

    pub fn offer_write_lease(&mut self, node: INodeNo, handle: FileHandle) -> io::Result<()> {
        self.nodes.get(node)?.holders.offer_write_lease(node, handle, self.caller, self.outbox);
        Ok(())
    }

    /// Invalidates the other clients' copies. The caller must then be offered the new attributes.
    pub fn invalidate(&mut self, node: INodeNo) -> io::Result<()> {
        self.invalidate_for(node, &Change::Ordinary)
    }

    fn invalidate_for(&mut self, node: INodeNo, change: &Change) -> io::Result<()> {
        self.nodes.get(node)?.holders.invalidate(node, change, self.caller, self.outbox);
        self.awaited.push(node);
        Ok(())
    }

    pub fn invalidate_contents(&mut self, node: INodeNo) -> io::Result<()> {
        self.nodes.get(node)?.input_path = None;
        self.invalidate(node)
    }

    /// Returns the attributes of the file that has the new name.
    pub fn announce_new_name(&mut self, directory: &File, name: &Name) -> io::Result<Attributes> {
        let (attributes, _) = self.nodes.look_up(directory, name)?;
        self.offer_attributes(attributes)?;
        self.announce_names(&[(name, Some(attributes))])?;
        Ok(attributes)
    }

    /// Announces that each name now leads to the given file, or to none.
    pub fn announce_names(&mut self, names: &[(&Name, Option<Attributes>)]) -> io::Result<()> {
        for &(name, file) in names {
            self.invalidate(name.directory)?;
            self.offer_name(name, file)?;
            self.read_attributes(name.directory)?;
        }
        Ok(())
    }

    /// `descriptor` keeps the file readable if this was its last name.
    pub fn announce_lost_name(
        &mut self,
        file: Attributes,
        name: &Name,
        descriptor: File,
    ) -> io::Result<()> {
        let attributes = Attributes::of(file.node, &descriptor.metadata()?);
        self.nodes.remove_name(file.node, name, descriptor)?;
        let change = match (file.is_directory(), self.nodes.is_removed(file.node)) {
            (false, _) => Change::Ordinary,
            (true, true) => Change::DirectoryRemoved,
            (true, false) => Change::DirectoryMovedFrom(name.clone()),
        };
        self.invalidate_for(file.node, &change)?;
        self.offer_attributes(attributes)?;
        if self.nodes.is_removed(file.node) {
            for user in self.nodes.get(file.node)?.holders.users() {
                self.outbox.send(user, ToClient::Removed(file.node));
            }
        }
        Ok(())
    }

    /// Offers the result of a lookup. In a small directory, it offers all the names.
    pub fn offer_lookup(
        &mut self,
        directory: &File,
        name: &Name,
        found: Option<Attributes>,
    ) -> io::Result<()> {
        if let Some(names) = self.names_if_small(name.directory, directory)? {
            return self.send_all_names(name.directory, directory, names);
        }
        if let Some(attributes) = found {
            self.offer_attributes(attributes)?;
        }
        self.offer_name(name, found)
    }

    /// A client lists a directory from its cache, so it gets the names even while the directory is contended.
    pub fn send_listing(&mut self, node: INodeNo) -> io::Result<()> {
        let directory = self.nodes.find(node)?;
        let names = disk::list(&directory, usize::MAX)?;
        self.nodes.get(node)?.holders.add_reader(self.caller.client);
        self.send_all_names(node, &directory, names)
    }

    pub fn offer_empty_listing(&mut self, node: INodeNo) -> io::Result<()> {
        self.offer(node, CacheEntry::AllNames(node))
    }

    /// Offers nothing if the file has grown too large.
    pub fn offer_contents(&mut self, node: INodeNo) -> io::Result<()> {
        let file = disk::open(&self.nodes.find(node)?, OFlags::RDONLY)?;
        let size = u32::try_from(file.metadata()?.len()).ok();
        let Some(size) = size.filter(|&it| it <= LARGEST_PREFETCH) else { return Ok(()) };
        self.offer(node, CacheEntry::Contents(node, disk::read(&file, 0, size)?))
    }

    /// Reads a node's attributes from the disk, and offers them.
    pub fn read_attributes(&mut self, node: INodeNo) -> io::Result<Attributes> {
        let attributes = Attributes::of(node, &self.nodes.find(node)?.metadata()?);
        self.offer_attributes(attributes)?;
        Ok(attributes)
    }

    /// Every node that a client learns of passes through here, which makes the client one of its users.
    pub fn offer_attributes(&mut self, attributes: Attributes) -> io::Result<()> {
        let node = self.nodes.get(attributes.node)?;
        node.holders.add_user(self.caller.client);
        let input_path = node.input_path.clone().map(Into::into);
        if self.nodes.is_removed(attributes.node) {
            self.outbox.send(self.caller.client, ToClient::Removed(attributes.node));
            return Ok(());
        }
        self.offer(attributes.node, CacheEntry::Attributes { attributes, input_path })
    }

    /// Returns a directory's names, if they are few and the caller may cache them.
    fn names_if_small(
        &mut self,
        node: INodeNo,
        directory: &File,
    ) -> io::Result<Option<Vec<OsString>>> {
        let node = self.nodes.get(node)?;
        if node.is_large || !node.holders.try_add_reader(self.caller) {
            return Ok(None);
        }
        // A directory's mode can allow a lookup and forbid a listing.
        let names = disk::list(directory, SMALL_DIRECTORY + 1).ok();
        node.is_large = names.as_ref().is_some_and(|names| names.len() > SMALL_DIRECTORY);
        Ok(names.filter(|_| !node.is_large))
    }

    fn send_all_names(
        &mut self,
        node: INodeNo,
        directory: &File,
        names: Vec<OsString>,
    ) -> io::Result<()> {
        for name in names {
            let name = Name { directory: node, name };
            let (attributes, _) = self.nodes.look_up(directory, &name)?;
            self.offer_attributes(attributes)?;
            self.send(CacheEntry::Name(name, Some((attributes.node, attributes.kind))));
        }
        self.send(CacheEntry::AllNames(node));
        Ok(())
    }

    fn offer_name(&mut self, name: &Name, file: Option<Attributes>) -> io::Result<()> {
        self.offer(
            name.directory,
            CacheEntry::Name(name.clone(), file.map(|it| (it.node, it.kind))),
        )
    }

    fn offer(&mut self, node: INodeNo, entry: CacheEntry) -> io::Result<()> {
        if self.nodes.get(node)?.holders.try_add_reader(self.caller) {
            self.send(entry);
        }
        Ok(())
    }

    fn send(&self, entry: CacheEntry) {
        self.outbox.send(self.caller.client, ToClient::Cache(entry));
    }
}
