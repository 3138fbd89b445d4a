//! Translates the kernel's FUSE requests.

use std::{ffi::OsStr, io, path::Path, sync::Arc, time::Duration};

use fuser::{
    AccessFlags, Errno, FallocateFlags, FileHandle, FileType, Filesystem, FopenFlags, Generation,
    INodeNo, InitFlags, KernelConfig, LockOwner, LockType, Mode, OpenFlags, Owner, RenameFlags,
    ReplyAttr, ReplyCreate, ReplyData, ReplyDirectory, ReplyEmpty, ReplyEntry, ReplyLock,
    ReplyOpen, ReplyStatfs, ReplyWrite, Request, RequestId, SecurityContext, SetAttr, WriteFlags,
};
use parking_lot::Mutex;
use rustix::fs::{Access, OFlags};

use super::{
    locking, names,
    open_files::{self, file},
    session::{State, attributes_in, error_in},
};
use crate::{
    attributes::{Attributes, Time},
    messages::{
        AttributeChanges, Lock, LockFamily, LockHolder, Name, NewNode, OpenFile, Operation, Output,
        Usage, WriteSource,
    },
};

/// The kernel must ask for a file's attributes each time.
const NOT_CACHED: Duration = Duration::ZERO;
const LARGEST_WRITE: u32 = 1 << 20;
const LONGEST_NAME: u32 = 255;
const REQUIRED: InitFlags = InitFlags::FUSE_POSIX_LOCKS
    .union(InitFlags::FUSE_FLOCK_LOCKS)
    .union(InitFlags::FUSE_ATOMIC_O_TRUNC);
/// Without `FUSE_DIRECT_IO_ALLOW_MMAP`, which came with Linux 6.6, a shared mapping of a writable file fails with `ENODEV`.
const OPTIONAL: InitFlags = InitFlags::FUSE_DIRECT_IO_ALLOW_MMAP
    .union(InitFlags::FUSE_PARALLEL_DIROPS)
    .union(InitFlags::FUSE_CACHE_SYMLINKS);

pub struct KernelRequests(pub Arc<Mutex<State>>);

impl KernelRequests {
    fn make(&self, directory: INodeNo, name: &OsStr, new: NewNode, reply: ReplyEntry) {
        self.0.lock().request(Operation::Make(name_in(directory, name), new), |_, answer| {
            names::reply_with_entry(attributes_in(answer), NOT_CACHED, reply);
        });
    }

    /// Sends an operation that has no output.
    fn run(&self, operation: Operation, reply: ReplyEmpty) {
        self.0.lock().request(operation, |_, answer| match answer {
            Ok(_) => reply.ok(),
            Err(error) => reply.error(error),
        });
    }

    fn check_access(
        &self,
        node: INodeNo,
        access: Access,
        then: impl FnOnce(&mut State, Result<(), Errno>) + Send + 'static,
    ) {
        self.0.lock().with_attributes(node, move |state, found| {
            then(state, found.and_then(|it| it.permits(access).then_some(()).ok_or(Errno::EACCES)));
        });
    }

    fn set_lock(
        &self,
        request: &Request,
        handle: FileHandle,
        lock: Lock,
        kind: LockType,
        may_wait: bool,
        reply: ReplyEmpty,
    ) {
        if kind == LockType::Unlock {
            return locking::unlock(&mut self.0.lock(), handle, lock, reply);
        }
        locking::lock(&mut self.0.lock(), request.request_id(), handle, lock, may_wait, reply);
    }
}

impl Filesystem for KernelRequests {
    fn init(&mut self, _: &Request, config: &mut KernelConfig) -> io::Result<()> {
        config.set_max_write(LARGEST_WRITE).ok();
        let lacking = |flags| io::Error::other(format!("the kernel's FUSE lacks {flags:?}"));
        config.add_capabilities(REQUIRED | (OPTIONAL & config.capabilities())).map_err(lacking)
    }

    fn interrupt(&self, _: &Request, request: RequestId) -> Result<(), Errno> {
        locking::interrupt(&self.0.lock(), request);
        Ok(())
    }

    fn lookup(&self, _: &Request, directory: INodeNo, name: &OsStr, reply: ReplyEntry) {
        names::look_up(&mut self.0.lock(), name_in(directory, name), reply);
    }

    fn getattr(&self, _: &Request, node: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        self.0.lock().with_attributes(node, |_, found| reply_with_attributes(found, reply));
    }

    fn setattr(
        &self,
        _: &Request,
        node: INodeNo,
        changes: SetAttr,
        handle: Option<FileHandle>,
        _: bool,
        reply: ReplyAttr,
    ) {
        let SetAttr { mode, uid, gid, size, atime, mtime, .. } = changes;
        let times = atime.or(mtime).map(|_| (Time::to_set(atime), Time::to_set(mtime)));
        let changes = AttributeChanges { mode: mode.map(bits), uid, gid, size, times };
        let target = handle.map_or(OpenFile { node, handle: None }, |handle| file(node, handle));
        self.0.lock().request(Operation::SetAttributes(target, changes), |_, answer| {
            reply_with_attributes(attributes_in(answer), reply);
        });
    }

    fn access(&self, _: &Request, node: INodeNo, mask: AccessFlags, reply: ReplyEmpty) {
        let access = Access::from_bits_truncate(mask.bits().cast_unsigned());
        self.check_access(node, access, |_, result| match result {
            Ok(()) => reply.ok(),
            Err(error) => reply.error(error),
        });
    }

    fn readlink(&self, _: &Request, node: INodeNo, reply: ReplyData) {
        self.0.lock().request(Operation::ReadLink(node), |_, answer| match answer {
            Ok(Output::Bytes(target)) => reply.data(&target),
            other => reply.error(error_in(other)),
        });
    }

    fn mknod(
        &self,
        _: &Request,
        directory: INodeNo,
        name: &OsStr,
        kind: FileType,
        mode: Mode,
        _: Mode,
        _: u32,
        _: Owner,
        _: &[SecurityContext<'_>],
        reply: ReplyEntry,
    ) {
        self.make(directory, name, NewNode::File { kind, mode: bits(mode) }, reply);
    }

    fn mkdir(
        &self,
        _: &Request,
        directory: INodeNo,
        name: &OsStr,
        mode: Mode,
        _: Mode,
        _: Owner,
        _: &[SecurityContext<'_>],
        reply: ReplyEntry,
    ) {
        self.make(directory, name, NewNode::Directory { mode: bits(mode) }, reply);
    }

    fn symlink(
        &self,
        _: &Request,
        directory: INodeNo,
        name: &OsStr,
        target: &Path,
        _: Owner,
        _: &[SecurityContext<'_>],
        reply: ReplyEntry,
    ) {
        self.make(directory, name, NewNode::SymbolicLink { target: target.into() }, reply);
    }

    fn link(
        &self,
        _: &Request,
        node: INodeNo,
        directory: INodeNo,
        name: &OsStr,
        reply: ReplyEntry,
    ) {
        self.make(directory, name, NewNode::HardLink(node), reply);
    }

    fn unlink(&self, _: &Request, directory: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        self.run(Operation::Remove { name: name_in(directory, name), is_directory: false }, reply);
    }

    fn rmdir(&self, _: &Request, directory: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        self.run(Operation::Remove { name: name_in(directory, name), is_directory: true }, reply);
    }

    fn rename(
        &self,
        _: &Request,
        directory: INodeNo,
        name: &OsStr,
        new_directory: INodeNo,
        new_name: &OsStr,
        flags: RenameFlags,
        _: Option<Owner>,
        reply: ReplyEmpty,
    ) {
        if flags.contains(RenameFlags::RENAME_WHITEOUT) {
            return reply.error(Errno::EINVAL);
        }
        let (from, to) = (name_in(directory, name), name_in(new_directory, new_name));
        self.run(Operation::Rename { from, to, flags: flags.bits() }, reply);
    }

    fn create(
        &self,
        _: &Request,
        directory: INodeNo,
        name: &OsStr,
        mode: Mode,
        _: Mode,
        flags: OpenFlags,
        _: bool,
        _: Owner,
        _: &[SecurityContext<'_>],
        reply: ReplyCreate,
    ) {
        let (name, flags) = (name_in(directory, name), open_flags(flags).bits());
        let operation = Operation::Create { name, mode: bits(mode), flags };
        self.0.lock().request(operation, |state, answer| match answer {
            Ok(Output::Opened(attributes, handle)) => {
                state.cache.node(attributes.node).opens += 1;
                let (attributes, flags) = (attributes.for_kernel(), FopenFlags::FOPEN_DIRECT_IO);
                reply.created(&NOT_CACHED, &attributes, Generation(0), handle, flags);
            }
            other => reply.error(error_in(other)),
        });
    }

    fn open(&self, _: &Request, node: INodeNo, flags: OpenFlags, _: bool, reply: ReplyOpen) {
        open_files::open(&mut self.0.lock(), node, open_flags(flags), reply);
    }

    fn read(
        &self,
        _: &Request,
        node: INodeNo,
        handle: FileHandle,
        offset: u64,
        size: u32,
        _: OpenFlags,
        owner: Option<LockOwner>,
        reply: ReplyData,
    ) {
        // The kernel names the owner only in a read that bypasses its page cache.
        let fills_cache = owner.is_none();
        open_files::read(&mut self.0.lock(), file(node, handle), offset, size, fills_cache, reply);
    }

    fn write(
        &self,
        _: &Request,
        node: INodeNo,
        handle: FileHandle,
        offset: u64,
        bytes: &[u8],
        kind: WriteFlags,
        flags: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyWrite,
    ) {
        let flags = open_flags(flags);
        let (offset, source) = if kind.contains(WriteFlags::FUSE_WRITE_CACHE) {
            (Some(offset), WriteSource::PageCache)
        } else {
            let source = if flags.contains(OFlags::DSYNC) {
                WriteSource::Program
            } else {
                WriteSource::Lease
            };
            ((!flags.contains(OFlags::APPEND)).then_some(offset), source)
        };
        open_files::write(&mut self.0.lock(), (node, handle), offset, bytes, source, reply);
    }

    fn fallocate(
        &self,
        _: &Request,
        node: INodeNo,
        handle: FileHandle,
        offset: u64,
        length: u64,
        flags: FallocateFlags,
        reply: ReplyEmpty,
    ) {
        let flags = flags.bits().cast_unsigned();
        self.run(Operation::Allocate { file: file(node, handle), offset, length, flags }, reply);
    }

    fn fsync(&self, _: &Request, node: INodeNo, handle: FileHandle, _: bool, reply: ReplyEmpty) {
        open_files::sync(&mut self.0.lock(), node, handle, reply);
    }

    /// A `close` does not wait for the writes under a lease, since the server recalls the lease before another host sees the file.
    fn flush(
        &self,
        _: &Request,
        node: INodeNo,
        handle: FileHandle,
        owner: LockOwner,
        reply: ReplyEmpty,
    ) {
        let holder = LockHolder { node, family: LockFamily::Fcntl, owner };
        locking::release_holder(&mut self.0.lock(), holder, move |state, error| match error {
            Some(error) => reply.error(error),
            None => open_files::finish_writes(state, node, handle, reply),
        });
    }

    fn release(
        &self,
        _: &Request,
        node: INodeNo,
        handle: FileHandle,
        _: OpenFlags,
        _: Option<LockOwner>,
        _: bool,
        reply: ReplyEmpty,
    ) {
        let state = &mut self.0.lock();
        locking::release_open_file(state, node, handle);
        open_files::close(state, file(node, handle));
        reply.ok();
    }

    fn opendir(&self, _: &Request, node: INodeNo, _: OpenFlags, reply: ReplyOpen) {
        self.check_access(node, Access::READ_OK, |state, result| match result {
            Ok(()) => reply.opened(open_files::local_handle(state), FopenFlags::empty()),
            Err(error) => reply.error(error),
        });
    }

    fn readdir(
        &self,
        _: &Request,
        node: INodeNo,
        handle: FileHandle,
        offset: u64,
        reply: ReplyDirectory,
    ) {
        names::list(&mut self.0.lock(), node, handle, offset, reply);
    }

    fn releasedir(
        &self,
        _: &Request,
        _: INodeNo,
        handle: FileHandle,
        _: OpenFlags,
        reply: ReplyEmpty,
    ) {
        self.0.lock().handles.listings.remove(&handle);
        reply.ok();
    }

    fn statfs(&self, _: &Request, _: INodeNo, reply: ReplyStatfs) {
        self.0.lock().request(Operation::GetUsage, |_, answer| match answer {
            Ok(Output::Usage(Usage { block_size, blocks, free_blocks, files, free_files })) => {
                reply.statfs(
                    blocks,
                    free_blocks,
                    free_blocks,
                    files,
                    free_files,
                    block_size,
                    LONGEST_NAME,
                    block_size,
                );
            }
            other => reply.error(error_in(other)),
        });
    }

    fn getlk(
        &self,
        _: &Request,
        node: INodeNo,
        _: FileHandle,
        owner: LockOwner,
        start: u64,
        end: u64,
        kind: LockType,
        reply: ReplyLock,
    ) {
        let holder = LockHolder { node, family: LockFamily::Fcntl, owner };
        let lock =
            Lock { holder, bytes: start..=end, is_exclusive: kind == LockType::Write, pid: 0 };
        locking::test(&mut self.0.lock(), lock, reply);
    }

    fn setlk(
        &self,
        request: &Request,
        node: INodeNo,
        handle: FileHandle,
        owner: LockOwner,
        start: u64,
        end: u64,
        kind: LockType,
        pid: u32,
        may_wait: bool,
        reply: ReplyEmpty,
    ) {
        let holder = LockHolder { node, family: LockFamily::Fcntl, owner };
        let lock = Lock { holder, bytes: start..=end, is_exclusive: kind == LockType::Write, pid };
        self.set_lock(request, handle, lock, kind, may_wait, reply);
    }

    fn flock(
        &self,
        request: &Request,
        node: INodeNo,
        handle: FileHandle,
        owner: LockOwner,
        kind: LockType,
        pid: u32,
        may_wait: bool,
        reply: ReplyEmpty,
    ) {
        let holder = LockHolder { node, family: LockFamily::Flock, owner };
        let lock =
            Lock { holder, bytes: locking::WHOLE_FILE, is_exclusive: kind == LockType::Write, pid };
        self.set_lock(request, handle, lock, kind, may_wait, reply);
    }
}

fn name_in(directory: INodeNo, name: &OsStr) -> Name {
    Name { directory, name: name.to_owned() }
}

fn bits(mode: Mode) -> u32 {
    mode.bits().into()
}

fn open_flags(flags: OpenFlags) -> OFlags {
    OFlags::from_bits_retain(flags.0.cast_unsigned())
}

fn reply_with_attributes(found: Result<Attributes, Errno>, reply: ReplyAttr) {
    match found {
        Ok(attributes) => reply.attr(&NOT_CACHED, &attributes.for_kernel()),
        Err(error) => reply.error(error),
    }
}
