//! Mirrors the job's inputs into the directory of an array task, where its script expects them.

use std::{
    fs::{self, File, Metadata, Permissions},
    io,
    os::unix::fs::{MetadataExt, PermissionsExt, symlink},
    path::{Path, PathBuf},
};

use anyhow::Context;

use crate::tasks::directory::PREFIX;

/// A larger file is not copied. All tasks on the host share it through read-only hard links.
const LARGEST_COPIED: u64 = 4 << 20;

/// The mirrored inputs. Dropping this removes the files that the task has not changed, so that they are not among its results.
pub struct Mirror {
    made: Vec<(PathBuf, Metadata)>,
}

impl Mirror {
    pub fn of(inputs: &Path, task: &Path) -> anyhow::Result<Self> {
        let mut mirror = Self { made: Vec::new() };
        mirror.fill(inputs, task, fs::metadata(inputs)?.dev())?;
        Ok(mirror)
    }

    fn fill(&mut self, from: &Path, to: &Path, device: u64) -> anyhow::Result<()> {
        // An image may hold folders that its user cannot read.
        for entry in fs::read_dir(from).into_iter().flatten().flatten() {
            let (source, place) = (entry.path(), to.join(entry.file_name()));
            let is_a_task = entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes());
            let Some(data) = entry.metadata().ok().filter(|_| !is_a_task) else { continue };
            // A checkpoint may have restored the file already.
            if place.symlink_metadata().is_err() {
                let made = mirror_entry(&source, &data, &place, device)
                    .and_then(|()| place.symlink_metadata())
                    .with_context(|| format!("cannot create {}", place.display()))?;
                self.made.push((place.clone(), made));
            }
            if data.is_dir() && !place.is_symlink() {
                self.fill(&source, &place, device)?;
            }
        }
        Ok(())
    }
}

/// Copies or links one entry. A mounted volume, or anything else that cannot be copied or hard-linked, gets a symbolic link.
fn mirror_entry(source: &Path, data: &Metadata, place: &Path, device: u64) -> io::Result<()> {
    if data.is_symlink() {
        symlink(fs::read_link(source)?, place)
    } else if data.is_dir() && data.dev() == device {
        fs::create_dir(place)
    } else if data.is_file() && data.len() <= LARGEST_COPIED && File::open(source).is_ok() {
        fs::copy(source, place)?;
        // The copy keeps the old modification time, so that a write within the same clock tick is still detected.
        File::open(place)?.set_modified(data.modified()?)
    } else if data.is_file() && fs::hard_link(source, place).is_ok() {
        fs::set_permissions(place, Permissions::from_mode(data.mode() & !0o222)).ok();
        Ok(())
    } else {
        symlink(source, place)
    }
}

impl Drop for Mirror {
    fn drop(&mut self) {
        let marks = |data: &Metadata| (data.ino(), data.len(), data.modified().ok());
        for (place, made) in self.made.iter().rev() {
            if made.is_dir() {
                fs::remove_dir(place).ok();
            } else if place.symlink_metadata().is_ok_and(|now| marks(&now) == marks(made)) {
                fs::remove_file(place).ok();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{process::Command, time::UNIX_EPOCH};

    use gleaner_files::walk;

    use super::*;

    #[test]
    fn a_task_has_the_inputs_as_files_and_keeps_only_what_it_has_written() {
        let inputs = tempfile::tempdir().unwrap();
        let (inputs, task) = (inputs.path(), &inputs.path().join(format!("{PREFIX}3")));
        for folder in [task, &inputs.join("case"), &inputs.join("unused")] {
            fs::create_dir(folder).unwrap();
        }
        for (name, size) in [("case/in", 4), ("log", 4), ("mesh", LARGEST_COPIED + 1)] {
            let file = File::create(inputs.join(name)).unwrap();
            file.set_len(size).and_then(|()| file.set_modified(UNIX_EPOCH)).unwrap();
        }
        let mirror = Mirror::of(inputs, task).unwrap();
        let script = "cp -r case run; find . -type f ! -perm -200 >found; echo new >log";
        assert!(
            Command::new("sh").args(["-c", script]).current_dir(task).status().unwrap().success()
        );
        drop(mirror);
        let mut left: Vec<_> =
            walk(task, |_| false).map(|found| found.unwrap().0.to_string()).collect();
        left.sort();
        assert_eq!(left, ["found", "log", "run", "run/in"]);
        assert_eq!(fs::read(task.join("found")).unwrap(), b"./mesh\n");
        assert!(!task.join("run/in").is_symlink());
        assert_eq!(fs::read(inputs.join("log")).unwrap(), [0; 4]);
    }
}
