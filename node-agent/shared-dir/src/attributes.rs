//! A file's attributes as they travel between hosts, and their conversions from the disk and to the kernel.

use std::{
    fs::Metadata,
    os::unix::fs::MetadataExt,
    time::{Duration, SystemTime},
};

use fuser::{FileAttr, FileType, INodeNo, TimeOrNow};
use rustix::{
    fs::{Access, Timespec, UTIME_NOW, UTIME_OMIT},
    process::{getegid, geteuid},
};
use serde::{Deserialize, Serialize};

/// Programs such as Python and `cp` size their buffers by this. Each full buffer is one request.
const BLOCK_SIZE: u32 = 128 << 10;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Attributes {
    pub node: INodeNo,
    pub kind: FileType,
    pub size: u64,
    blocks: u64,
    /// The permission bits.
    mode: u16,
    links: u32,
    uid: u32,
    gid: u32,
    accessed: Time,
    modified: Time,
    changed: Time,
}

/// Seconds since 1970, and nanoseconds. Unlike a `SystemTime`, it can also be serialized if it is before 1970.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Time(i64, i64);

impl Attributes {
    pub fn of(node: INodeNo, metadata: &Metadata) -> Self {
        Self {
            node,
            kind: FileType::from_std(metadata.file_type()).unwrap_or(FileType::RegularFile),
            size: metadata.size(),
            blocks: metadata.blocks(),
            mode: (metadata.mode() & 0o7777) as u16,
            links: metadata.nlink().try_into().unwrap_or(u32::MAX),
            uid: metadata.uid(),
            gid: metadata.gid(),
            accessed: Time(metadata.atime(), metadata.atime_nsec()),
            modified: Time(metadata.mtime(), metadata.mtime_nsec()),
            changed: Time(metadata.ctime(), metadata.ctime_nsec()),
        }
    }

    pub fn is_directory(&self) -> bool {
        self.kind == FileType::Directory
    }

    /// Whether the mode gives this process's user all of `access`. The whole job runs as that user.
    pub fn permits(&self, access: Access) -> bool {
        let shift = match (self.uid == geteuid().as_raw(), self.gid == getegid().as_raw()) {
            (true, _) => 6,
            (false, true) => 3,
            (false, false) => 0,
        };
        Access::from_bits_truncate(u32::from(self.mode >> shift) & 0o7).contains(access)
    }

    pub fn for_kernel(&self) -> FileAttr {
        FileAttr {
            ino: self.node,
            size: self.size,
            blocks: self.blocks,
            atime: self.accessed.into(),
            mtime: self.modified.into(),
            ctime: self.changed.into(),
            crtime: SystemTime::UNIX_EPOCH,
            kind: self.kind,
            perm: self.mode,
            nlink: self.links,
            uid: self.uid,
            gid: self.gid,
            rdev: 0,
            blksize: BLOCK_SIZE,
            flags: 0,
        }
    }
}

impl Time {
    /// Converts a time that a program sets, or leaves as it is, to the form that `utimensat` takes.
    pub fn to_set(time: Option<TimeOrNow>) -> Self {
        let time = match time {
            None => return Self(0, UTIME_OMIT),
            Some(TimeOrNow::Now) => return Self(0, UTIME_NOW),
            Some(TimeOrNow::SpecificTime(time)) => time,
        };
        let timespec = |duration| Timespec::try_from(duration).unwrap_or_default();
        let since_1970 = match time.duration_since(SystemTime::UNIX_EPOCH) {
            Ok(after) => timespec(after),
            Err(before) => -timespec(before.duration()),
        };
        Self(since_1970.tv_sec, since_1970.tv_nsec)
    }
}

impl From<Time> for Timespec {
    fn from(Time(tv_sec, tv_nsec): Time) -> Self {
        Self { tv_sec, tv_nsec }
    }
}

impl From<Time> for SystemTime {
    fn from(Time(seconds, nanoseconds): Time) -> Self {
        let distance = Duration::from_secs(seconds.unsigned_abs());
        let whole = if seconds < 0 {
            Self::UNIX_EPOCH.checked_sub(distance)
        } else {
            Self::UNIX_EPOCH.checked_add(distance)
        };
        let fraction = Duration::from_nanos(nanoseconds.unsigned_abs());
        whole.and_then(|it| it.checked_add(fraction)).unwrap_or(Self::UNIX_EPOCH)
    }
}
