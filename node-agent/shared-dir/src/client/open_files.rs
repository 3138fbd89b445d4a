//! Opens, reads, writes and closes files.
//!
//! A file that is opened only for reading uses the kernel's page cache, and has no handle on the server. A file that is opened for
//! writing bypasses that cache, which would split appends, and would keep pages locked while a write waits for other hosts.

use std::io;

use bytes::Bytes;
use fuser::{Errno, FileHandle, FopenFlags, INodeNo, ReplyData, ReplyEmpty, ReplyOpen, ReplyWrite};
use rustix::fs::{Access, Mode, OFlags, openat};

use super::{
    prefetch,
    session::{State, error_in},
};
use crate::{
    disk,
    messages::{OpenFile, Operation, Output, ToServer, WriteSource},
};

/// The handles that the client numbers itself have this bit, and the server's handles do not.
const LOCAL_HANDLE: u64 = 1 << 63;
/// The most bytes of writes that may be on their way to the server while their programs go on.
const WINDOW: usize = 8 << 20;
/// Each write counts as at least this many bytes of the window.
const SMALLEST_WRITE: usize = 4 << 10;

pub fn file(node: INodeNo, handle: FileHandle) -> OpenFile {
    OpenFile { node, handle: Some(handle).filter(|it| it.0 & LOCAL_HANDLE == 0) }
}

/// Returns a handle for a file or directory that is only read.
pub fn local_handle(state: &mut State) -> FileHandle {
    FileHandle(state.next_number() | LOCAL_HANDLE)
}

pub fn open(state: &mut State, node: INodeNo, flags: OFlags, reply: ReplyOpen) {
    // The open is counted at once, so that the node is not forgotten during the request.
    state.cache.node(node).opens += 1;
    let fail = move |state: &mut State, reply: ReplyOpen, error| {
        close(state, OpenFile { node, handle: None });
        reply.error(error);
    };
    if flags.intersects(OFlags::WRONLY | OFlags::RDWR | OFlags::TRUNC) {
        let operation = Operation::Open { node, flags: flags.bits() };
        state.request(operation, move |state, answer| match answer {
            Ok(Output::Opened(_, handle)) => {
                reply.opened(handle, FopenFlags::FOPEN_DIRECT_IO | keep_cache(state, node));
            }
            other => fail(state, reply, error_in(other)),
        });
    } else {
        state.with_attributes(node, move |state, found| match found {
            Ok(it) if it.permits(Access::READ_OK) => {
                reply.opened(local_handle(state), keep_cache(state, node));
            }
            other => fail(state, reply, other.err().unwrap_or(Errno::EACCES)),
        });
    }
}

/// Without this flag, the kernel drops the file's pages when it opens the file. That covers pages of which the cache has lost
/// track, and pages whose drop has not finished.
fn keep_cache(state: &mut State, node: INodeNo) -> FopenFlags {
    let cached = state.cache.node(node);
    let are_current = cached.has_pages && cached.page_drops == 0;
    if are_current { FopenFlags::FOPEN_KEEP_CACHE } else { FopenFlags::empty() }
}

pub fn read(
    state: &mut State,
    file: OpenFile,
    offset: u64,
    size: u32,
    fills_cache: bool,
    reply: ReplyData,
) {
    state.cache.node(file.node).has_pages |= fills_cache;
    if let Some(Ok(bytes)) = read_input(state, file.node, offset, size) {
        return reply.data(&bytes);
    }
    if let Some(contents) = state.cache.contents(file.node) {
        let rest =
            usize::try_from(offset).ok().and_then(|it| contents.get(it..)).unwrap_or_default();
        return reply.data(&rest[..rest.len().min(size as usize)]);
    }
    state.request(Operation::Read { file, offset, size, fills_cache }, |_, answer| match answer {
        Ok(Output::Bytes(bytes)) => reply.data(&bytes),
        other => reply.error(error_in(other)),
    });
    if fills_cache && offset == 0 {
        prefetch::after_read(state, file.node);
    }
}

/// Reads from this host's own copy, if the node is an input that no host has changed.
fn read_input(state: &State, node: INodeNo, offset: u64, size: u32) -> Option<io::Result<Bytes>> {
    let (inputs, path) = (state.inputs.as_ref()?, state.cache.input_path(node)?);
    let copy = openat(inputs, path, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty()).ok()?;
    Some(disk::read(&copy.into(), offset, size))
}

/// With no offset, appends the bytes. `source` is `Lease` if the program allows its write to be finished later.
pub fn write(
    state: &mut State,
    (node, handle): (INodeNo, FileHandle),
    offset: Option<u64>,
    bytes: &[u8],
    mut source: WriteSource,
    reply: ReplyWrite,
) {
    if let Some(&error) = state.handles.write_errors.get(&handle) {
        return reply.error(error);
    }
    let (length, cost) =
        (bytes.len().try_into().unwrap_or(u32::MAX), bytes.len().max(SMALLEST_WRITE));
    let has_room = state.is_connected() && state.handles.unanswered_bytes + cost <= WINDOW;
    let cached = state.cache.node(node);
    let may_reply_early = has_room && cached.leased.contains(&handle) && !cached.may_have_pages();
    if source == WriteSource::Lease && !may_reply_early {
        source = WriteSource::Program;
    }
    cached.unanswered_writes += 1;
    cached.has_written_pages |= source == WriteSource::PageCache;
    let bytes = Bytes::copy_from_slice(bytes);
    let operation = Operation::Write { file: file(node, handle), offset, bytes, source };
    if source == WriteSource::Lease {
        reply.written(length);
        state.handles.unanswered_bytes += cost;
        state.request(operation, move |state, answer| {
            state.handles.unanswered_bytes -= cost;
            let cached = state.cache.node(node);
            cached.unanswered_writes -= 1;
            if let Some(error) = answer.err().filter(|_| cached.opens > 0) {
                state.handles.write_errors.insert(handle, error);
            }
        });
        return;
    }
    state.request(operation, move |state, answer| {
        state.cache.node(node).unanswered_writes -= 1;
        let finish = move |_: &mut State| match answer {
            Ok(_) => reply.written(length),
            Err(error) => reply.error(error),
        };
        // Before Linux 6.6, a write that bypasses the page cache leaves the old contents there.
        if source == WriteSource::Program { state.drop_pages(node, finish) } else { finish(state) }
    });
}

/// Replies when the handle's writes are in the file, and every host sees them.
pub fn sync(state: &mut State, node: INodeNo, handle: FileHandle, reply: ReplyEmpty) {
    state.request(Operation::Sync(node), move |state, answer| match answer {
        Ok(_) => report_write_error(state, handle, reply),
        Err(error) => reply.error(error),
    });
}

/// Replies to a `close`. Only writes through `mmap` can still be unseen by other hosts.
pub fn finish_writes(state: &mut State, node: INodeNo, handle: FileHandle, reply: ReplyEmpty) {
    if std::mem::take(&mut state.cache.node(node).has_written_pages) {
        sync(state, node, handle, reply);
    } else {
        report_write_error(state, handle, reply);
    }
}

fn report_write_error(state: &State, handle: FileHandle, reply: ReplyEmpty) {
    match state.handles.write_errors.get(&handle) {
        Some(&error) => reply.error(error),
        None => reply.ok(),
    }
}

pub fn close(state: &mut State, OpenFile { node, handle }: OpenFile) {
    let cached = state.cache.node(node);
    cached.opens = cached.opens.saturating_sub(1);
    let is_removed = cached.is_removed;
    if let Some(handle) = handle {
        cached.leased.remove(&handle);
        state.handles.write_errors.remove(&handle);
        state.send(ToServer::Close(handle));
    }
    if is_removed {
        state.forget_if_unused(node);
    }
}
