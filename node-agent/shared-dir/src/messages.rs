//! The messages between a client and the server. Each side handles the other's messages in the order in which they were sent.
//!
//! A *node* is a file of any type, and its number is the inode number that programs see. No number is used twice.

use std::{ffi::OsString, ops::RangeInclusive};

use bytes::Bytes;
use fuser::{FileHandle, FileType, INodeNo, LockOwner};
use serde::{Deserialize, Serialize};

use crate::attributes::{Attributes, Time};

/// The largest file that a client fetches before a program reads it.
pub const LARGEST_PREFETCH: u32 = 128 << 10;

/// A client numbers its requests.
pub type RequestId = u64;
/// The server numbers the messages that a client must confirm.
pub type Serial = u64;

#[derive(Debug, Serialize, Deserialize)]
pub enum ToServer {
    Request(RequestId, Operation),
    /// Ends a request's wait for a lock. The request still gets its reply.
    Cancel(RequestId),
    Close(FileHandle),
    Confirm(Serial),
    /// The client has sent all the writes that it made under its write lease.
    ReturnLease(INodeNo),
    /// The client no longer uses a node that has been removed.
    Forget(INodeNo),
    /// The client has sent all its writes, and sends nothing more.
    Leave,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum ToClient {
    /// An error is an `errno`.
    Reply(RequestId, Result<Output, i32>),
    /// The client may rely on this until it is told to invalidate the node.
    Cache(CacheEntry),
    /// The client must drop all that it has cached of the node, and then confirm.
    Invalidate {
        serial: Serial,
        node: INodeNo,
        change: Change,
    },
    /// The client must confirm at once.
    Ping(Serial),
    GrantLease(INodeNo, FileHandle),
    RecallLease(INodeNo),
    /// The node has lost its last name. The server keeps it until the client forgets it.
    Removed(INodeNo),
}

/// Why a node is invalidated. A client's kernel remembers where a directory is, so such a change takes more than the cache.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Change {
    Ordinary,
    DirectoryRemoved,
    DirectoryMovedFrom(Name),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum CacheEntry {
    /// `input_path` is set while the file still has the contents of the input that every host got at that path.
    Attributes { attributes: Attributes, input_path: Option<OsString> },
    /// All of a small file. It is outdated as soon as the client gets the file's attributes again.
    Contents(INodeNo, Bytes),
    /// The node that has this name, or None if the name does not exist.
    Name(Name, Option<(INodeNo, FileType)>),
    /// The client now has all the names in this directory.
    AllNames(INodeNo),
}

/// A name in a directory.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Name {
    pub directory: INodeNo,
    pub name: OsString,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Operation {
    Lookup(Name),
    GetAttributes(INodeNo),
    List(INodeNo),
    ReadLink(INodeNo),
    /// `fills_cache` is set if the data goes to the client's page cache.
    Read {
        file: OpenFile,
        offset: u64,
        size: u32,
        fills_cache: bool,
    },
    /// Asks for a small file's contents, for the cache. It recalls no lease, so the client may get nothing.
    Prefetch(INodeNo),
    GetUsage,

    Make(Name, NewNode),
    /// Creates a regular file unless it exists, and opens it.
    Create {
        name: Name,
        mode: u32,
        flags: u32,
    },
    /// Opens a file for writing. A file that is only read needs no handle.
    Open {
        node: INodeNo,
        flags: u32,
    },
    Remove {
        name: Name,
        is_directory: bool,
    },
    Rename {
        from: Name,
        to: Name,
        flags: u32,
    },
    SetAttributes(OpenFile, AttributeChanges),
    /// With no offset, the bytes are appended.
    Write {
        file: OpenFile,
        offset: Option<u64>,
        bytes: Bytes,
        source: WriteSource,
    },
    Allocate {
        file: OpenFile,
        offset: u64,
        length: u64,
        flags: u32,
    },
    /// Waits until every host sees the earlier changes to the node.
    Sync(INodeNo),

    /// Returns a lock that conflicts with this one.
    TestLock(Lock),
    SetLock {
        lock: Lock,
        may_wait: bool,
    },
    Unlock(LockHolder, RangeInclusive<u64>),
}

/// A node, with the server's handle if the program has opened it for writing.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct OpenFile {
    pub node: INodeNo,
    pub handle: Option<FileHandle>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum NewNode {
    Directory {
        mode: u32,
    },
    /// An empty file, a FIFO or a socket.
    File {
        kind: FileType,
        mode: u32,
    },
    SymbolicLink {
        target: OsString,
    },
    HardLink(INodeNo),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct AttributeChanges {
    pub mode: Option<u32>,
    pub uid: Option<u32>,
    pub gid: Option<u32>,
    pub size: Option<u64>,
    /// The times of the last access and of the last modification.
    pub times: Option<(Time, Time)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum WriteSource {
    /// A program that waits for the reply.
    Program,
    /// A program that was told under a write lease that its write has succeeded.
    Lease,
    /// The kernel, which writes back a page that was changed through `mmap`.
    PageCache,
}

/// On Linux, the locks of `fcntl` and of `flock` never conflict with each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum LockFamily {
    Fcntl,
    Flock,
}

/// One owner's locks on one node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct LockHolder {
    pub node: INodeNo,
    pub family: LockFamily,
    pub owner: LockOwner,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lock {
    pub holder: LockHolder,
    pub bytes: RangeInclusive<u64>,
    pub is_exclusive: bool,
    pub pid: u32,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Output {
    Done,
    Attributes(Attributes),
    Opened(Attributes, FileHandle),
    Bytes(Bytes),
    Usage(Usage),
    Conflict(Option<Lock>),
}

/// How full the first host's disk is.
#[derive(Debug, Serialize, Deserialize)]
pub struct Usage {
    pub block_size: u32,
    pub blocks: u64,
    pub free_blocks: u64,
    pub files: u64,
    pub free_files: u64,
}
