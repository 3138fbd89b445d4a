//! Putting a tree on a disk.
//!
//! Each file grows under another name beside its own, and takes that only when all are whole.
//! What an earlier try has left is kept as far as its hashes bear it out.

use std::{
    collections::HashMap,
    ffi::OsStr,
    fs::{self, OpenOptions, Permissions},
    io,
    os::unix::{
        ffi::OsStrExt,
        fs::{FileExt, OpenOptionsExt, PermissionsExt, symlink},
    },
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, SystemTime},
};

use bytes::Bytes;

use crate::{
    Chunk, Digest, DiskError, Entry, File, Name, Reader, Tree,
    disk::{Place, read_at},
    scan::MODE_BITS,
};

pub struct Unpacker {
    folder: PathBuf,
    tree: Tree,
    /// In the order of the files.
    chunks: Vec<Chunk>,
    /// Where each chunk that has not come yet belongs.
    wanted: Mutex<HashMap<Chunk, Vec<Place>>>,
    reader: Reader,
}

impl Unpacker {
    /// Makes the folders, and finds out what is there already.
    pub fn begin(folder: &Path, tree: Tree) -> Result<Self, DiskError> {
        tree.check()?;
        fs::create_dir_all(folder).map_err(unwritable(folder))?;
        let (mut wanted, mut reader) = (HashMap::<_, Vec<_>>::new(), Reader::default());
        for (name, entry) in tree.iter() {
            for name in name.folders().chain(entry.is_folder().then(|| name.clone())) {
                make_folder(&name.under(folder))?;
            }
            let (path, Some(file)) = (name.under(folder), entry.file()) else { continue };
            if is_in_place(&path, file) {
                fs::remove_file(draft_of(folder, name)).ok();
                reader.add(&path.into(), file);
                continue;
            }
            let draft: Arc<Path> = draft_of(folder, name).into();
            for (offset, chunk) in prepare(&draft, file).map_err(unwritable(&path))? {
                wanted.entry(chunk).or_default().push((draft.clone(), offset));
            }
            reader.add(&draft, file);
        }
        let (folder, chunks) = (folder.to_owned(), tree.chunks());
        Ok(Self { folder, tree, chunks, wanted: Mutex::new(wanted), reader })
    }

    pub fn tree(&self) -> &Tree {
        &self.tree
    }

    /// The chunks that have yet to come, in the order of the files.
    pub fn lacking(&self) -> Vec<Chunk> {
        let wanted = self.wanted();
        self.chunks.iter().copied().filter(|chunk| wanted.contains_key(chunk)).collect()
    }

    pub fn lacks(&self, chunk: Chunk) -> bool {
        self.wanted().contains_key(&chunk)
    }

    /// Writes a chunk wherever it belongs. One that was damaged on its way belongs nowhere.
    pub fn write(&self, bytes: &[u8]) -> Result<(), DiskError> {
        let chunk = Chunk::of(bytes);
        let places = self.wanted().get(&chunk).cloned().unwrap_or_default();
        for (draft, offset) in places {
            let file = OpenOptions::new().write(true).open(&draft);
            file.and_then(|file| file.write_all_at(bytes, offset)).map_err(unwritable(&draft))?;
        }
        self.wanted().remove(&chunk);
        Ok(())
    }

    /// A chunk that has come, until [`Self::finish`].
    pub fn read(&self, chunk: Chunk) -> Result<Bytes, DiskError> {
        self.reader.read(chunk)
    }

    /// Gives everything its own name, mode and time.
    pub fn finish(&self) -> Result<(), DiskError> {
        if let Some(chunk) = self.wanted().keys().next() {
            return Err(DiskError::Unknown(chunk.digest));
        }
        for (name, entry) in self.tree.iter() {
            let (path, draft) = (name.under(&self.folder), draft_of(&self.folder, name));
            settle(&draft, &path, entry).map_err(unwritable(&path))?;
        }
        Ok(())
    }

    fn wanted(&self) -> MutexGuard<'_, HashMap<Chunk, Vec<Place>>> {
        self.wanted.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn unwritable(path: &Path) -> impl Fn(io::Error) -> DiskError {
    |cause| DiskError::Write(path.to_owned(), cause)
}

fn make_folder(path: &Path) -> Result<(), DiskError> {
    match fs::symlink_metadata(path) {
        Ok(found) if found.is_dir() => Ok(()),
        Ok(found) if found.is_symlink() => Err(DiskError::ThroughLink(path.to_owned())),
        _ => fs::create_dir(path).map_err(unwritable(path)),
    }
}

/// It is short, however long the file's own name is.
fn draft_of(folder: &Path, name: &Name) -> PathBuf {
    let digest = Digest::of(name.last_part().as_path().as_os_str().as_bytes()).to_string();
    name.under(folder).with_file_name(format!(".gleaner-{}.part", &digest[..24]))
}

fn is_in_place(path: &Path, file: &File) -> bool {
    let has_all = |found| {
        file.chunks().all(|(offset, chunk)| matches!(read_at(&found, offset, chunk), Ok(Some(_))))
    };
    fs::symlink_metadata(path).is_ok_and(|found| found.is_file() && found.len() == file.size)
        && fs::File::open(path).is_ok_and(has_all)
}

/// Gives the chunks that the draft lacks, each with its offset.
fn prepare(draft: &Path, file: &File) -> io::Result<Vec<(u64, Chunk)>> {
    let is_begun = fs::symlink_metadata(draft).is_ok_and(|found| found.is_file());
    if !is_begun {
        fs::remove_file(draft).ok();
    }
    let found =
        OpenOptions::new().read(true).write(true).create_new(!is_begun).mode(0o600).open(draft)?;
    // A draft is as long as the last chunk that was written to it.
    found.set_len(found.metadata()?.len().min(file.size))?;
    let is_there =
        |offset, chunk| is_begun && matches!(read_at(&found, offset, chunk), Ok(Some(_)));
    Ok(file.chunks().filter(|&(offset, chunk)| !is_there(offset, chunk)).collect())
}

fn settle(draft: &Path, path: &Path, entry: &Entry) -> io::Result<()> {
    match entry {
        Entry::Folder { mode } => {
            // Its owner can always fill it. One that is somebody else's keeps its mode.
            fs::set_permissions(path, Permissions::from_mode(mode & MODE_BITS | 0o700)).ok();
            Ok(())
        }
        Entry::Link { target } => {
            fs::remove_file(draft).ok();
            symlink(OsStr::from_bytes(target), draft)?;
            fs::rename(draft, path)
        }
        Entry::File(file) => {
            let mark = |path| {
                let found = fs::File::open(path)?;
                let since_1970 = Duration::from_nanos(file.modified.try_into().unwrap_or(0));
                found.set_modified(SystemTime::UNIX_EPOCH + since_1970)?;
                found.set_permissions(Permissions::from_mode(file.mode & MODE_BITS))
            };
            if !draft.exists() {
                // It was in place, and may be somebody else's.
                return mark(path).or(Ok(()));
            }
            mark(draft)?;
            fs::rename(draft, path)
        }
    }
}
