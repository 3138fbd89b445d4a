//! The working directories of tasks. A directory that is left empty is reused, since removing it can block on the disk.

use std::{
    cell::{Cell, RefCell},
    fs, io, mem,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

/// A task's directory is named with this prefix and the task's index.
pub const PREFIX: &str = "gleaner-task-";

#[derive(Default)]
pub struct Directories {
    /// The empty directories, which still have the names of their last tasks.
    spares: RefCell<Vec<PathBuf>>,
}

/// One task's directory, which is removed when this is dropped.
pub struct Directory<'a> {
    all: &'a Directories,
    pub path: PathBuf,
    mode: Cell<Option<u32>>,
}

impl Directories {
    /// Returns a task's directory, without creating it. The path is the same on every host.
    pub fn of(&self, parent: &Path, task: u32) -> Directory<'_> {
        let path = parent.join(format!("{PREFIX}{task}"));
        self.spares.borrow_mut().retain(|spare| *spare != path);
        Directory { all: self, path, mode: Cell::new(None) }
    }
}

impl Drop for Directories {
    fn drop(&mut self) {
        for spare in self.spares.take() {
            fs::remove_dir(spare).ok();
        }
    }
}

impl Directory<'_> {
    /// Creates the directory, replacing anything that is at its path.
    pub fn make(&self) -> io::Result<()> {
        let spare = self.all.spares.borrow_mut().pop();
        if spare.is_none_or(|spare| fs::rename(spare, &self.path).is_err()) {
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

    /// Keeps the directory for reuse. It must be untouched, and its task must have no process left.
    pub fn set_aside(mut self) {
        self.all.spares.borrow_mut().push(mem::take(&mut self.path));
    }
}

impl Drop for Directory<'_> {
    fn drop(&mut self) {
        if !self.path.as_os_str().is_empty() {
            // Anything that cannot be removed is deleted with the pod.
            fs::remove_dir_all(&self.path).ok();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_task_begins_with_an_empty_directory_and_leaves_no_file() {
        let parent = tempfile::tempdir().unwrap();
        let directories = Directories::default();
        let [first, second] = [1, 2].map(|task| directories.of(parent.path(), task));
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

    #[test]
    fn a_task_that_runs_again_does_not_lose_its_directory_to_the_next() {
        let parent = tempfile::tempdir().unwrap();
        let directories = Directories::default();
        let made = |tasks: [u32; 2]| {
            tasks
                .map(|task| directories.of(parent.path(), task))
                .map(|it| it.make().map(|()| it).unwrap())
        };
        for tasks in [[1, 2], [1, 3]] {
            let both = made(tasks);
            assert!(both.iter().all(Directory::is_untouched));
            both.into_iter().for_each(Directory::set_aside);
        }
        drop(directories);
        assert_eq!(fs::read_dir(parent.path()).unwrap().count(), 0);
    }
}
