//! Empties a killed job's `/dev/shm`, which would otherwise hold memory until the kubelet cleaned up the pod.

use std::{io, os::fd::OwnedFd, thread};

use rustix::{
    fs::{AtFlags, CWD, Dir, Mode, OFlags, openat, unlinkat},
    io::Errno,
    path::Arg,
    process::Pid,
};

/// Files in directories nested deeper than this are left for the kubelet to remove.
const DEPTH: usize = 32;

/// A job's `/dev/shm`. It must be opened while the job is alive, since it is reachable only through the job's own mounts.
pub struct SharedMemory(OwnedFd);

impl SharedMemory {
    pub fn of(launcher: Pid) -> io::Result<Self> {
        let root = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let root = openat(CWD, format!("/proc/{launcher}/root"), root, Mode::empty())?;
        Ok(Self(subdirectory(&subdirectory(&root, "dev")?, "shm")?))
    }

    /// Removes the files on another thread, since freeing gigabytes would hold up the guard.
    pub fn empty(self) {
        thread::spawn(move || empty(&self.0, DEPTH));
    }
}

/// Opens a subdirectory. Symbolic links are never followed, because the job could point them anywhere.
fn subdirectory(parent: &OwnedFd, name: impl Arg) -> io::Result<OwnedFd> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Ok(openat(parent, name, flags, Mode::empty())?)
}

/// Removes the files. Directories are left, since they take no memory.
fn empty(directory: &OwnedFd, depth: usize) {
    for entry in Dir::read_from(directory).into_iter().flatten().map_while(Result::ok) {
        let name = entry.file_name();
        if ![c".", c".."].contains(&name)
            && unlinkat(directory, name, AtFlags::empty()) == Err(Errno::ISDIR)
            && depth > 0
            && let Ok(below) = subdirectory(directory, name)
        {
            empty(&below, depth - 1);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{fs, os::unix::fs::symlink};

    use super::*;

    #[test]
    fn files_go_at_every_depth_and_no_link_is_followed() {
        let (shm, outside) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let files =
            [shm.path().join("top"), shm.path().join("a/b/deep"), outside.path().join("kept")];
        fs::create_dir_all(shm.path().join("a/b")).unwrap();
        for file in &files {
            fs::write(file, "x").unwrap();
        }
        symlink(outside.path(), shm.path().join("a/link")).unwrap();

        empty(&fs::File::open(shm.path()).unwrap().into(), DEPTH);
        assert_eq!(files.map(|file| file.exists()), [false, false, true]);
    }
}
