//! The system calls on a host's own disk. Files are named by `O_PATH` descriptors, and symbolic links are never followed.

use std::{
    ffi::{OsStr, OsString},
    fs::{self, File, Permissions},
    io,
    os::{
        fd::AsRawFd,
        unix::fs::{FileExt, PermissionsExt},
    },
    path::{Path, PathBuf},
};

use bytes::Bytes;
use rustix::{
    buffer::spare_capacity,
    fs::{
        AtFlags, CWD, FileType, Gid, Mode, OFlags, Timestamps, Uid, chownat, fstatvfs, linkat,
        mknodat, openat, utimensat,
    },
    io::{Errno, pread},
};

use crate::messages::{AttributeChanges, Usage};

/// The most bytes that one request reads.
const LARGEST_READ: usize = 1 << 20;
/// The flags of `open` that the server applies. The kernel of the program's own host deals with the others.
const OPEN_FLAGS: OFlags = OFlags::RWMODE.union(OFlags::TRUNC);

/// Returns an `O_PATH` descriptor.
pub fn find(directory: &File, path: &Path) -> io::Result<File> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Ok(openat(directory, path, flags, Mode::empty())?.into())
}

/// Opens the file of an `O_PATH` descriptor. It does not wait if the file is a FIFO.
pub fn open(file: &File, flags: OFlags) -> io::Result<File> {
    let flags = (flags & OPEN_FLAGS) | OFlags::NONBLOCK | OFlags::CLOEXEC;
    Ok(openat(CWD, path_of(file), flags, Mode::empty())?.into())
}

/// Creates and opens a regular file, which must not exist yet.
pub fn create(directory: &File, name: &OsStr, flags: OFlags, mode: u32) -> io::Result<File> {
    let flags = (flags & OPEN_FLAGS) | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    Ok(openat(directory, name, flags, Mode::from_raw_mode(mode))?.into())
}

pub fn make_file(
    directory: &File,
    name: &OsStr,
    kind: fuser::FileType,
    mode: u32,
) -> io::Result<()> {
    let kind = match kind {
        fuser::FileType::RegularFile => FileType::RegularFile,
        fuser::FileType::NamedPipe => FileType::Fifo,
        fuser::FileType::Socket => FileType::Socket,
        _ => return Err(Errno::PERM.into()),
    };
    Ok(mknodat(directory, name, kind, Mode::from_raw_mode(mode), 0)?)
}

pub fn link(file: &File, directory: &File, name: &OsStr) -> io::Result<()> {
    Ok(linkat(CWD, path_of(file), directory, name, AtFlags::SYMLINK_FOLLOW)?)
}

/// Returns the names in a directory, up to `limit` of them.
pub fn list(directory: &File, limit: usize) -> io::Result<Vec<OsString>> {
    fs::read_dir(path_of(directory))?.take(limit).map(|entry| Ok(entry?.file_name())).collect()
}

/// Returns fewer bytes than `size` only at the end of the file.
pub fn read(file: &File, offset: u64, size: u32) -> io::Result<Bytes> {
    let size = Some(size as usize).filter(|&size| size <= LARGEST_READ).ok_or(Errno::INVAL)?;
    let mut bytes = Vec::with_capacity(size);
    while bytes.len() < size {
        let position = offset.saturating_add(bytes.len() as u64);
        if pread(file, spare_capacity(&mut bytes), position)? == 0 {
            break;
        }
    }
    bytes.truncate(size);
    Ok(bytes.into())
}

/// With no offset, appends the bytes. That is atomic, because the server carries out one request at a time.
pub fn write(file: &File, offset: Option<u64>, bytes: &[u8]) -> io::Result<()> {
    let offset = offset.map_or_else(|| file.metadata().map(|it| it.len()), Ok)?;
    file.write_all_at(bytes, offset)
}

/// `writable` is the program's handle, if it has one. With that it may truncate a file whose mode forbids writing.
pub fn set_attributes(
    file: &File,
    writable: Option<&File>,
    &AttributeChanges { mode, uid, gid, size, times }: &AttributeChanges,
) -> io::Result<()> {
    if uid.is_some() || gid.is_some() {
        let (uid, gid) = (uid.map(Uid::from_raw_unchecked), gid.map(Gid::from_raw_unchecked));
        chownat(file, "", uid, gid, AtFlags::EMPTY_PATH)?;
    }
    if let Some(mode) = mode {
        fs::set_permissions(path_of(file), Permissions::from_mode(mode))?;
    }
    match (size, writable) {
        (Some(size), Some(writable)) => writable.set_len(size)?,
        (Some(size), None) => open(file, OFlags::WRONLY)?.set_len(size)?,
        (None, _) => {}
    }
    if let Some((accessed, modified)) = times {
        let times = Timestamps { last_access: accessed.into(), last_modification: modified.into() };
        utimensat(CWD, path_of(file), &times, AtFlags::empty())?;
    }
    Ok(())
}

pub fn usage(file: &File) -> io::Result<Usage> {
    let disk = fstatvfs(file)?;
    Ok(Usage {
        block_size: disk.f_frsize.try_into().unwrap_or(u32::MAX),
        blocks: disk.f_blocks,
        free_blocks: disk.f_bavail,
        files: disk.f_files,
        free_files: disk.f_ffree,
    })
}

/// Many system calls take no `O_PATH` descriptor. This path leads to the same file, even to one that has been removed.
fn path_of(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}
