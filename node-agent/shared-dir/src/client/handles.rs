//! What a client remembers about the files and directories that its programs have open.

use std::collections::BTreeMap;

use foldhash::HashMap;
use fuser::{Errno, FileHandle};

use super::cache::Listing;
use crate::messages::{LockHolder, RequestId};

#[derive(Default)]
pub struct Handles {
    /// The listing of each open directory. It is taken when the program reads from the start, so that changes cannot shift it.
    pub listings: HashMap<FileHandle, Listing>,
    /// The holders that may have a lock, each with the open file through which it last took one.
    pub lock_holders: BTreeMap<LockHolder, FileHandle>,
    /// The server's request for each of the kernel's requests that waits for a lock.
    pub lock_waits: HashMap<fuser::RequestId, RequestId>,
    /// The bytes that programs have been told are written, and for which the server has not answered yet.
    pub unanswered_bytes: usize,
    /// The error of a write that its program did not wait for. The handle's later writes, `fsync` and `close` report it.
    pub write_errors: HashMap<FileHandle, Errno>,
}
