//! Numbers the files on disk, and finds a file by its number.
//!
//! A node is found by its path. Keeping a descriptor for each node would limit a job to as many files as a process may open.

use std::{
    fs::{File, Metadata},
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use foldhash::HashMap;
use fuser::INodeNo;
use rustix::io::Errno;

use super::{leases::Holders, outbox::ClientId};
use crate::{attributes::Attributes, disk, messages::Name};

/// A device, and an inode on it.
type DiskId = (u64, u64);

pub struct Nodes {
    by_number: HashMap<INodeNo, Node>,
    numbers: HashMap<DiskId, INodeNo>,
    last_number: u64,
    /// The inputs that have no node yet.
    inputs: HashMap<DiskId, PathBuf>,
}

pub struct Node {
    disk_id: DiskId,
    /// The names by which clients have found the node. Only a file with hard links has more than one.
    names: Vec<Name>,
    /// Set while the node has no name: for the root, and for a removed file that may still be open.
    descriptor: Option<File>,
    /// The path at which every host got this file as an input. It is cleared when the contents change.
    pub input_path: Option<PathBuf>,
    /// Whether this is a directory with too many names to send them all unasked.
    pub is_large: bool,
    pub holders: Holders,
}

impl Nodes {
    pub fn new(root: File, inputs: impl IntoIterator<Item = PathBuf>) -> io::Result<Self> {
        let identify = |path: PathBuf| {
            let metadata = disk::find(&root, &path).ok()?.metadata().ok()?;
            metadata.is_file().then(|| (disk_id(&metadata), path))
        };
        let inputs = inputs.into_iter().filter_map(identify).collect();
        let (by_number, numbers) = Default::default();
        let mut nodes = Self { by_number, numbers, last_number: 0, inputs };
        let number = nodes.number(&root.metadata()?);
        nodes.get(number)?.descriptor = Some(root);
        Ok(nodes)
    }

    /// Fails with `ESTALE` if the node is gone, which makes the client's kernel look the path up again.
    pub fn get(&mut self, number: INodeNo) -> io::Result<&mut Node> {
        Ok(self.by_number.get_mut(&number).ok_or(Errno::STALE)?)
    }

    pub fn is_removed(&self, number: INodeNo) -> bool {
        number != INodeNo::ROOT && self.by_number.get(&number).is_none_or(|it| it.names.is_empty())
    }

    /// Returns an `O_PATH` descriptor of the node.
    pub fn find(&self, number: INodeNo) -> io::Result<File> {
        let (start, path) = self.locate(number).ok_or(Errno::STALE)?;
        if path.as_os_str().is_empty() { start.try_clone() } else { disk::find(start, &path) }
    }

    /// Returns the node's path from the root. It is empty if the node has been removed.
    pub fn path(&self, number: INodeNo) -> PathBuf {
        self.locate(number).map(|(_, path)| path).unwrap_or_default()
    }

    /// Returns the attributes of the file with this name, and a descriptor of it. `directory` is the name's directory.
    pub fn look_up(&mut self, directory: &File, name: &Name) -> io::Result<(Attributes, File)> {
        let file = disk::find(directory, Path::new(&name.name))?;
        let metadata = file.metadata()?;
        let number = self.number(&metadata);
        self.add_name(number, name)?;
        Ok((Attributes::of(number, &metadata), file))
    }

    pub fn add_name(&mut self, number: INodeNo, name: &Name) -> io::Result<()> {
        let node = self.get(number)?;
        if !node.names.contains(name) {
            node.names.push(name.clone());
            node.descriptor = None;
        }
        Ok(())
    }

    /// Records that a name no longer leads to the node. If it was the last name, `descriptor` keeps the file readable.
    pub fn remove_name(
        &mut self,
        number: INodeNo,
        name: &Name,
        descriptor: File,
    ) -> io::Result<()> {
        let node = self.get(number)?;
        node.names.retain(|it| it != name);
        node.descriptor = node.names.is_empty().then_some(descriptor);
        Ok(())
    }

    /// Drops a removed node once its last user has forgotten it. Only that frees its space on disk.
    pub fn forget(&mut self, number: INodeNo, client: ClientId) {
        if !self.is_removed(number) {
            return;
        }
        let Some(node) = self.by_number.get_mut(&number) else { return };
        node.holders.remove_user(client);
        if node.holders.users().next().is_none() {
            self.numbers.remove(&node.disk_id);
            self.by_number.remove(&number);
        }
    }

    /// Takes away all that a client holds. Returns a node on which it had a write lease, if there is one.
    pub fn remove_client(&mut self, client: ClientId) -> Option<INodeNo> {
        let mut leased = None;
        for number in self.by_number.keys().copied().collect::<Vec<_>>() {
            let leases = &mut self.by_number.get_mut(&number)?.holders;
            leased = leased.or((leases.writer() == Some(client)).then_some(number));
            leases.return_write_lease(client);
            leases.remove_user(client);
            self.forget(number, client);
        }
        leased
    }

    /// Returns the nearest open descriptor at or above the node, and the path from there.
    fn locate(&self, number: INodeNo) -> Option<(&File, PathBuf)> {
        let (mut node, mut names) = (self.by_number.get(&number)?, Vec::new());
        loop {
            if let Some(start) = &node.descriptor {
                return Some((start, names.into_iter().rev().collect()));
            }
            let Name { directory, name } = node.names.first()?;
            names.push(name);
            node = self.by_number.get(directory)?;
        }
    }

    fn number(&mut self, metadata: &Metadata) -> INodeNo {
        let disk_id = disk_id(metadata);
        *self.numbers.entry(disk_id).or_insert_with(|| {
            self.last_number += 1;
            let node = Node {
                disk_id,
                names: Vec::new(),
                descriptor: None,
                input_path: self.inputs.remove(&disk_id),
                is_large: false,
                holders: Holders::default(),
            };
            self.by_number.insert(INodeNo(self.last_number), node);
            INodeNo(self.last_number)
        })
    }
}

fn disk_id(metadata: &Metadata) -> DiskId {
    (metadata.dev(), metadata.ino())
}
