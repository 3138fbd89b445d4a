//! The files that the clients have opened for writing.

use std::{fs::File, io};

use foldhash::HashMap;
use fuser::{FileHandle, INodeNo};
use rustix::io::Errno;

use super::outbox::ClientId;
use crate::messages::OpenFile;

#[derive(Default)]
pub struct Handles {
    open: HashMap<FileHandle, (ClientId, INodeNo, File)>,
    last_number: u64,
}

impl Handles {
    pub fn insert(&mut self, client: ClientId, node: INodeNo, file: File) -> FileHandle {
        self.last_number += 1;
        self.open.insert(FileHandle(self.last_number), (client, node, file));
        FileHandle(self.last_number)
    }

    pub fn get(&self, file: OpenFile) -> io::Result<&File> {
        let (.., open) = file.handle.and_then(|it| self.open.get(&it)).ok_or(Errno::BADF)?;
        Ok(open)
    }

    /// Returns the handle's node.
    pub fn close(&mut self, handle: FileHandle) -> Option<INodeNo> {
        self.open.remove(&handle).map(|(_, node, _)| node)
    }

    pub fn close_all(&mut self, client: ClientId) {
        self.open.retain(|_, (owner, ..)| *owner != client);
    }
}
