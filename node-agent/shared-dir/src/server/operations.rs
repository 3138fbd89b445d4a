//! Carries out one request on the disk.

use std::{fs::File, io, os::unix::ffi::OsStrExt};

use fuser::INodeNo;
use rustix::{
    fs::{
        AtFlags, FallocateFlags, Mode, OFlags, RenameFlags, fallocate, mkdirat, readlinkat,
        renameat_with, symlinkat, unlinkat,
    },
    io::Errno,
};

use super::{caches::ClientCaches, handles::Handles, locks::Locks};
use crate::{
    attributes::Attributes,
    disk,
    messages::{AttributeChanges, Lock, Name, NewNode, OpenFile, Operation, Output, WriteSource},
};

/// Why a request has no output. A request that waits has had no effect, and is run again.
pub enum Unfinished {
    Failed(io::Error),
    AwaitsLease,
    AwaitsLock,
}

impl<E: Into<io::Error>> From<E> for Unfinished {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

type Outcome<T = Output> = Result<T, Unfinished>;

/// One run of one request.
pub struct Execution<'a> {
    pub caches: ClientCaches<'a>,
    pub handles: &'a mut Handles,
    pub locks: &'a mut Locks,
}

impl Execution<'_> {
    pub fn run(&mut self, operation: &Operation) -> Outcome {
        match *operation {
            Operation::Lookup(ref name) => self.look_up(name),
            Operation::GetAttributes(node) => {
                self.recall_lease(node)?;
                Ok(Output::Attributes(self.caches.read_attributes(node)?))
            }
            Operation::List(node) => Ok(self.caches.send_listing(node).map(|()| Output::Done)?),
            Operation::ReadLink(node) => {
                let target = readlinkat(self.caches.nodes.find(node)?, "", Vec::new())?;
                Ok(Output::Bytes(target.into_bytes().into()))
            }
            Operation::Read { file, offset, size, fills_cache } => {
                self.read(file, offset, size, fills_cache)
            }
            Operation::Prefetch(node) => {
                Ok(self.caches.offer_contents(node).map(|()| Output::Done)?)
            }
            Operation::GetUsage => {
                Ok(Output::Usage(disk::usage(&self.caches.nodes.find(INodeNo::ROOT)?)?))
            }
            Operation::Make(ref name, ref new) => self.make(name, new),
            Operation::Create { ref name, mode, flags } => {
                self.create(name, mode, OFlags::from_bits_retain(flags))
            }
            Operation::Open { node, flags } => self.open(node, OFlags::from_bits_retain(flags)),
            Operation::Remove { ref name, is_directory } => self.remove(name, is_directory),
            Operation::Rename { ref from, ref to, flags } => {
                self.rename(from, to, RenameFlags::from_bits_retain(flags))
            }
            Operation::SetAttributes(file, ref changes) => self.set_attributes(file, changes),
            Operation::Write { file, offset, ref bytes, source } => {
                self.change_contents(file, |open| disk::write(open, offset, bytes))?;
                // A host that drops its pages first writes them back, so this reply must not wait for any host to do that.
                if source == WriteSource::PageCache {
                    self.caches.awaited.clear();
                }
                Ok(Output::Done)
            }
            Operation::Allocate { file, offset, length, flags } => {
                let flags = FallocateFlags::from_bits_retain(flags);
                self.change_contents(file, |open| Ok(fallocate(open, flags, offset, length)?))?;
                Ok(Output::Done)
            }
            // The files do not outlast the first host's pod, so forcing them to its disk would gain nothing.
            Operation::Sync(node) => {
                self.caches.awaited.push(node);
                Ok(Output::Done)
            }
            Operation::TestLock(Lock { ref bytes, .. })
            | Operation::SetLock { lock: Lock { ref bytes, .. }, .. }
            | Operation::Unlock(_, ref bytes)
                if bytes.is_empty() =>
            {
                Err(Errno::INVAL.into())
            }
            Operation::TestLock(ref lock) => {
                Ok(Output::Conflict(self.locks.conflict(self.caches.caller.client, lock)))
            }
            Operation::SetLock { ref lock, may_wait } => {
                match (self.locks.try_lock(self.caches.caller.client, lock), may_wait) {
                    (true, _) => Ok(Output::Done),
                    (false, true) => Err(Unfinished::AwaitsLock),
                    (false, false) => Err(Errno::AGAIN.into()),
                }
            }
            Operation::Unlock(holder, ref bytes) => {
                self.locks.unlock(self.caches.caller.client, holder, bytes.clone());
                Ok(Output::Done)
            }
        }
    }

    fn look_up(&mut self, name: &Name) -> Outcome {
        let directory = self.directory_of(name)?;
        let found = self.find(&directory, name)?.map(|(attributes, _)| attributes);
        if let Some(attributes) = found {
            self.recall_lease(attributes.node)?;
        }
        self.caches.offer_lookup(&directory, name, found)?;
        Ok(Output::Attributes(found.ok_or(Errno::NOENT)?))
    }

    fn read(&mut self, file: OpenFile, offset: u64, size: u32, fills_cache: bool) -> Outcome {
        self.recall_lease(file.node)?;
        if fills_cache {
            self.caches.nodes.get(file.node)?.holders.add_reader(self.caches.caller.client);
        }
        let bytes = if let Ok(open) = self.handles.get(file) {
            disk::read(open, offset, size)
        } else {
            disk::read(
                &disk::open(&self.caches.nodes.find(file.node)?, OFlags::RDONLY)?,
                offset,
                size,
            )
        };
        Ok(Output::Bytes(bytes?))
    }

    fn make(&mut self, name: &Name, new: &NewNode) -> Outcome {
        let (directory, new_name) = (self.directory_to_change(name)?, &*name.name);
        match *new {
            NewNode::Directory { mode } => {
                mkdirat(&directory, new_name, Mode::from_raw_mode(mode))?;
            }
            NewNode::File { kind, mode } => disk::make_file(&directory, new_name, kind, mode)?,
            NewNode::SymbolicLink { ref target } => symlinkat(target, &directory, new_name)?,
            NewNode::HardLink(node) => {
                self.recall_lease(node)?;
                disk::link(&self.caches.nodes.find(node)?, &directory, new_name)?;
                self.caches.invalidate(node)?;
            }
        }
        let attributes = self.caches.announce_new_name(&directory, name)?;
        if attributes.is_directory() {
            self.caches.offer_empty_listing(attributes.node)?;
        }
        Ok(Output::Attributes(attributes))
    }

    fn create(&mut self, name: &Name, mode: u32, flags: OFlags) -> Outcome {
        let directory = self.directory_to_change(name)?;
        match disk::create(&directory, &name.name, flags, mode) {
            Ok(file) => {
                let attributes = self.caches.announce_new_name(&directory, name)?;
                self.add_handle(attributes, file)
            }
            // Another host has created the file since this client's lookup.
            Err(error)
                if error.kind() == io::ErrorKind::AlreadyExists
                    && !flags.contains(OFlags::EXCL) =>
            {
                let (existing, _) = self.caches.nodes.look_up(&directory, name)?;
                if existing.kind != fuser::FileType::RegularFile {
                    return Err(Errno::STALE.into());
                }
                self.open(existing.node, flags)
            }
            Err(error) => Err(error.into()),
        }
    }

    fn open(&mut self, node: INodeNo, flags: OFlags) -> Outcome {
        self.recall_lease(node)?;
        let file = disk::open(&self.caches.nodes.find(node)?, flags)?;
        if flags.contains(OFlags::TRUNC) {
            self.caches.invalidate_contents(node)?;
        }
        let attributes = self.caches.read_attributes(node)?;
        self.add_handle(attributes, file)
    }

    fn remove(&mut self, name: &Name, is_directory: bool) -> Outcome {
        let directory = self.directory_to_change(name)?;
        let (removed, descriptor) = self.caches.nodes.look_up(&directory, name)?;
        let flags = if is_directory { AtFlags::REMOVEDIR } else { AtFlags::empty() };
        unlinkat(&directory, &name.name, flags)?;
        self.caches.announce_names(&[(name, None)])?;
        self.caches.announce_lost_name(removed, name, descriptor)?;
        Ok(Output::Done)
    }

    fn rename(&mut self, from: &Name, to: &Name, flags: RenameFlags) -> Outcome {
        let (from_directory, to_directory) =
            (self.directory_to_change(from)?, self.directory_to_change(to)?);
        let (moved, descriptor) = self.caches.nodes.look_up(&from_directory, from)?;
        let replaced = self.find(&to_directory, to)?;
        renameat_with(&from_directory, &from.name, &to_directory, &to.name, flags)?;
        // Renaming a file to another of its own names does nothing.
        if replaced.as_ref().is_some_and(|(it, _)| it.node == moved.node) {
            return Ok(Output::Done);
        }
        let exchanged = replaced.as_ref().filter(|_| flags.contains(RenameFlags::EXCHANGE));
        let exchanged = exchanged.map(|&(attributes, _)| attributes);
        self.caches.nodes.add_name(moved.node, to)?;
        self.caches.announce_lost_name(moved, from, descriptor)?;
        if let Some((replaced, descriptor)) = replaced {
            if exchanged.is_some() {
                self.caches.nodes.add_name(replaced.node, from)?;
            }
            self.caches.announce_lost_name(replaced, to, descriptor)?;
        }
        self.caches.announce_names(&[(to, Some(moved)), (from, exchanged)])?;
        Ok(Output::Done)
    }

    fn set_attributes(&mut self, file: OpenFile, changes: &AttributeChanges) -> Outcome {
        self.recall_lease(file.node)?;
        let found = self.caches.nodes.find(file.node)?;
        // Some of the changes may have been made even if this fails.
        let result = disk::set_attributes(&found, self.handles.get(file).ok(), changes);
        if changes.size.is_some() {
            self.caches.invalidate_contents(file.node)?;
        } else {
            self.caches.invalidate(file.node)?;
        }
        let attributes = self.caches.read_attributes(file.node)?;
        result?;
        Ok(Output::Attributes(attributes))
    }

    fn change_contents(
        &mut self,
        file: OpenFile,
        change: impl FnOnce(&File) -> io::Result<()>,
    ) -> Outcome<()> {
        self.recall_lease(file.node)?;
        let open = self.handles.get(file)?;
        // A part of the bytes may have been written even if this fails.
        let result = change(open);
        let attributes = Attributes::of(file.node, &open.metadata()?);
        self.caches.invalidate_contents(file.node)?;
        self.caches.offer_attributes(attributes)?;
        if let Some(handle) = file.handle {
            self.caches.offer_write_lease(file.node, handle)?;
        }
        Ok(result?)
    }

    fn add_handle(&mut self, attributes: Attributes, file: File) -> Outcome {
        let handle = self.handles.insert(self.caches.caller.client, attributes.node, file);
        self.caches.offer_write_lease(attributes.node, handle)?;
        Ok(Output::Opened(attributes, handle))
    }

    /// Call this before anything that depends on a file's contents, size or times.
    fn recall_lease(&mut self, node: INodeNo) -> Outcome<()> {
        if self.caches.recall_write_lease(node)? { Err(Unfinished::AwaitsLease) } else { Ok(()) }
    }

    fn directory_of(&self, Name { directory, name }: &Name) -> io::Result<File> {
        if name == "." || name == ".." || name.as_bytes().contains(&b'/') {
            return Err(Errno::INVAL.into());
        }
        self.caches.nodes.find(*directory)
    }

    /// Even a change that fails can reveal another host's change, as when `mkdir` finds that the directory exists.
    fn directory_to_change(&mut self, name: &Name) -> io::Result<File> {
        self.caches.awaited.push(name.directory);
        self.directory_of(name)
    }

    fn find(&mut self, directory: &File, name: &Name) -> io::Result<Option<(Attributes, File)>> {
        match self.caches.nodes.look_up(directory, name) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            found => found.map(Some),
        }
    }
}
