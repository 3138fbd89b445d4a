//! Tasks' directories. One that is left empty is used again, since freeing its block can wait for the disk.

use std::{
    cell::Cell,
    fs, io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

pub struct Directories {
    parent: PathBuf,
    /// How many empty ones are set aside.
    spares: Cell<usize>,
}

/// It goes when this is dropped.
pub struct Directory<'a> {
    all: &'a Directories,
    pub path: PathBuf,
    mode: Cell<Option<u32>>,
}

impl Directories {
    pub fn inside(parent: &Path) -> Self {
        Self { parent: parent.to_owned(), spares: Cell::new(0) }
    }

    /// It has the same path on every host, and is yet to be made.
    pub fn of(&self, task: u32) -> Directory<'_> {
        Directory {
            all: self,
            path: self.parent.join(format!("gleaner-task-{task}")),
            mode: Cell::new(None),
        }
    }

    fn spare(&self, number: usize) -> PathBuf {
        self.parent.join(format!(".gleaner-spare-{number}"))
    }
}

impl Directory<'_> {
    /// In place of anything that is there.
    pub fn make(&self) -> io::Result<()> {
        let spare = self.all.spares.get().checked_sub(1).inspect(|&last| self.all.spares.set(last));
        if spare.is_none_or(|last| fs::rename(self.all.spare(last), &self.path).is_err()) {
            fs::remove_dir_all(&self.path).ok();
            fs::create_dir(&self.path)?;
        }
        self.mode.set(Some(fs::symlink_metadata(&self.path)?.mode()));
        Ok(())
    }

    pub fn is_untouched(&self) -> bool {
        fs::symlink_metadata(&self.path).is_ok_and(|it| Some(it.mode()) == self.mode.get())
            && fs::read_dir(&self.path).is_ok_and(|mut entries| entries.next().is_none())
    }

    /// For one that is untouched, and whose task has no process left.
    pub fn set_aside(self) {
        let spares = self.all.spares.get();
        if fs::rename(&self.path, self.all.spare(spares)).is_ok() {
            self.all.spares.set(spares + 1);
        }
    }
}

impl Drop for Directory<'_> {
    fn drop(&mut self) {
        // What is left goes with the pod.
        fs::remove_dir_all(&self.path).ok();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_task_begins_with_an_empty_directory_and_leaves_no_file() {
        let parent = tempfile::tempdir().unwrap();
        let directories = Directories::inside(parent.path());
        let [first, second] = [1, 2].map(|task| directories.of(task));
        first.make().unwrap();
        first.set_aside();
        for _ in 0..2 {
            second.make().unwrap();
            assert!(second.is_untouched());
            fs::write(second.path.join("file"), "").unwrap();
            assert!(!second.is_untouched());
        }
        drop(second);
        assert_eq!(fs::read_dir(parent.path()).unwrap().count(), 0);
    }
}
