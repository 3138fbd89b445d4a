//! A working directory on disk: its files, and which of them the job has changed.

use std::{
    collections::BTreeMap,
    env, io,
    path::{Path, PathBuf},
    sync::OnceLock,
};

use gleaner_files::{DiskError, Entry, Kind, Name, Stamp, describe, walk};
use gleaner_protocol::layout;
use parking_lot::Mutex;

pub type Stamps = BTreeMap<Name, Stamp>;

pub struct WorkingDir {
    /// The path by which the launcher reads and writes the files.
    pub path: PathBuf,
    /// The path at which the job sees them.
    pub job_path: PathBuf,
    /// Paths that may lie inside the folder but are not the job's own, such as mounts.
    foreign: Vec<PathBuf>,
    /// The files as they were right after the inputs were staged.
    beginning: OnceLock<Stamps>,
    /// The files that `gleaner-sync` has brought from the first host, as they were when they arrived.
    copies: Mutex<Stamps>,
}

impl WorkingDir {
    pub fn new(folder: &Path, mounts: &[PathBuf]) -> Self {
        let system = [layout::OWN, "/proc", "/sys", "/dev"].map(PathBuf::from);
        let folder = folder.canonicalize().unwrap_or_else(|_| folder.to_owned());
        Self { foreign: [mounts, &system].concat(), ..Self::at(folder) }
    }

    /// Returns the same directory by way of the launcher's current directory, which a later mount does not hide.
    pub fn bypassing_mount(self) -> io::Result<Self> {
        env::set_current_dir(&self.job_path)?;
        let path = PathBuf::from(".");
        let inside = self.foreign.iter().filter_map(|it| it.strip_prefix(&self.job_path).ok());
        Ok(Self { foreign: inside.map(|it| path.join(it)).collect(), path, ..self })
    }

    /// Returns a task's newly created directory, which holds no mounts.
    pub fn at(folder: PathBuf) -> Self {
        Self {
            job_path: folder.clone(),
            path: folder,
            foreign: Vec::new(),
            beginning: OnceLock::new(),
            copies: Mutex::default(),
        }
    }

    /// Lists the files. Errors are skipped: files come and go while a job runs, and an image may hold unreadable folders.
    pub fn stamps(&self) -> Stamps {
        self.walk().flatten().collect()
    }

    pub fn walk(&self) -> impl Iterator<Item = Result<(Name, Stamp), DiskError>> {
        walk(&self.path, |path| self.foreign.iter().any(|foreign| foreign == path))
            .filter(|found| !matches!(found, Ok((_, stamp)) if stamp.kind == Kind::Special))
    }

    pub fn mark_beginning(&self) {
        self.beginning.get_or_init(|| self.stamps());
    }

    pub fn has_changed(&self, name: &Name, stamp: &Stamp) -> bool {
        self.beginning.get().and_then(|stamps| stamps.get(name)) != Some(stamp)
    }

    /// Records that these files have just arrived from the first host.
    pub fn mark_copies<'a>(&self, names: impl Iterator<Item = &'a Name>) {
        let stamps: Vec<_> =
            names.filter_map(|name| Some((name.clone(), self.stamp(name)?))).collect();
        self.copies.lock().extend(stamps);
    }

    /// Whether the file came from the first host, and this host has not written it since. It is then no output of this host.
    pub fn is_copy(&self, name: &Name, stamp: &Stamp) -> bool {
        self.copies.lock().get(name) == Some(stamp)
    }

    pub fn stamp(&self, name: &Name) -> Option<Stamp> {
        name.under(&self.path).symlink_metadata().ok().map(|data| Stamp::from(&data))
    }

    /// Returns the names in the directory's first listing that are missing from `now`, or have another file type there.
    pub fn gone<'a>(&'a self, now: &'a Stamps) -> impl Iterator<Item = &'a Name> {
        let before = self.beginning.get().into_iter().flatten();
        before
            .filter(|(name, stamp)| now.get(name).is_none_or(|now| now.kind != stamp.kind))
            .map(|(name, _)| name)
    }

    /// Returns a file's entry, and passes each of its chunks to `each`. A link that leads out of the folder is an error.
    pub fn describe(
        &self,
        name: &Name,
        stamp: &Stamp,
        each: impl FnMut(gleaner_files::Chunk, &[u8]) -> Result<(), DiskError>,
    ) -> Result<Entry, DiskError> {
        let entry = describe(&name.under(&self.path), stamp, each)?;
        entry.check(name)?;
        Ok(entry)
    }
}
