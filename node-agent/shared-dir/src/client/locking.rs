//! Passes this host's locks on to the server, and releases them when their files are closed.

use std::ops::RangeInclusive;

use fuser::{Errno, FileHandle, INodeNo, LockType, ReplyEmpty, ReplyLock};

use super::{
    open_files,
    session::{State, error_in},
};
use crate::messages::{Lock, LockHolder, Operation, Output, ToServer};

pub const WHOLE_FILE: RangeInclusive<u64> = 0..=u64::MAX;

pub fn test(state: &mut State, lock: Lock, reply: ReplyLock) {
    state.request(Operation::TestLock(lock), |_, answer| match answer {
        Ok(Output::Conflict(None)) => reply.locked(0, 0, LockType::Unlock, 0),
        Ok(Output::Conflict(Some(Lock { bytes, is_exclusive, pid, .. }))) => {
            let kind = if is_exclusive { LockType::Write } else { LockType::Read };
            reply.locked(*bytes.start(), *bytes.end(), kind, pid);
        }
        other => reply.error(error_in(other)),
    });
}

pub fn lock(
    state: &mut State,
    request: fuser::RequestId,
    handle: FileHandle,
    lock: Lock,
    may_wait: bool,
    reply: ReplyEmpty,
) {
    let holder = lock.holder;
    let id = state.request(Operation::SetLock { lock, may_wait }, move |state, answer| {
        state.handles.lock_waits.remove(&request);
        match answer {
            Ok(_) => {
                state.handles.lock_holders.insert(holder, handle);
                reply.ok();
            }
            Err(error) => reply.error(error),
        }
    });
    state.handles.lock_waits.insert(request, id);
}

/// The lock's next holder must see what this one has written through `mmap`, so the kernel first writes such pages back.
pub fn unlock(state: &mut State, handle: FileHandle, lock: Lock, reply: ReplyEmpty) {
    let node = lock.holder.node;
    let release = move |state: &mut State| {
        state.request(Operation::Unlock(lock.holder, lock.bytes), |_, answer| match answer {
            Ok(_) => reply.ok(),
            Err(error) => reply.error(error),
        });
    };
    let is_writable = open_files::file(node, handle).handle.is_some();
    if is_writable { state.drop_pages(node, release) } else { release(state) }
}

/// A signal has reached a process that is waiting. Only the wait for a lock can be long, so no other request is interrupted.
pub fn interrupt(state: &State, request: fuser::RequestId) {
    if let Some(&id) = state.handles.lock_waits.get(&request) {
        state.send(ToServer::Cancel(id));
    }
}

/// Releases all of a holder's locks, and then calls `then`. A process's `fcntl` locks end when it closes any descriptor of the file.
pub fn release_holder(
    state: &mut State,
    holder: LockHolder,
    then: impl FnOnce(&mut State, Option<Errno>) + Send + 'static,
) {
    if state.handles.lock_holders.remove(&holder).is_none() {
        return then(state, None);
    }
    state.request(Operation::Unlock(holder, WHOLE_FILE), |state, it| then(state, it.err()));
}

/// Releases the locks that belong to an open file and not to a process: those of `flock` and of `F_OFD_SETLK`.
pub fn release_open_file(state: &mut State, node: INodeNo, handle: FileHandle) {
    let of_file =
        state.handles.lock_holders.iter().filter(|&(it, &used)| (it.node, used) == (node, handle));
    for holder in of_file.map(|(&holder, _)| holder).collect::<Vec<_>>() {
        release_holder(state, holder, |_, _| ());
    }
}
