//! Showing the job's inputs in the directory of an array's task, where its script expects them.

use std::{
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use anyhow::Context;
use gleaner_files::{Kind, walk};

use crate::tasks::directory::PREFIX;

/// Folders are made anew, so that what a task writes into them is its own. What is left unused goes when this is dropped.
pub struct Mirror {
    /// Each with the target of its link, if it is one.
    made: Vec<(PathBuf, Option<PathBuf>)>,
}

impl Mirror {
    pub fn of(inputs: &Path, task: &Path) -> anyhow::Result<Self> {
        let is_a_task = |path: &Path| {
            path.strip_prefix(inputs).is_ok_and(|name| {
                name.as_os_str().as_encoded_bytes().starts_with(PREFIX.as_bytes())
            })
        };
        let mut mirror = Self { made: Vec::new() };
        for (name, stamp) in walk(inputs, is_a_task).flatten() {
            let (place, target) =
                (name.under(task), (stamp.kind != Kind::Folder).then(|| name.under(inputs)));
            if place.symlink_metadata().is_err() {
                let made = target
                    .as_ref()
                    .map_or_else(|| fs::create_dir(&place), |it| symlink(it, &place));
                made.with_context(|| format!("cannot make {}", place.display()))?;
                mirror.made.push((place, target));
            }
        }
        Ok(mirror)
    }
}

impl Drop for Mirror {
    fn drop(&mut self) {
        for (place, target) in self.made.iter().rev() {
            if target.is_none() {
                fs::remove_dir(place).ok();
            } else if fs::read_link(place).ok() == *target {
                fs::remove_file(place).ok();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_task_sees_the_inputs_and_keeps_only_what_it_has_written() {
        let inputs = tempfile::tempdir().unwrap();
        let (inputs, task) = (inputs.path(), &inputs.path().join(format!("{PREFIX}3")));
        for folder in [task, &inputs.join("data"), &inputs.join("out")] {
            fs::create_dir(folder).unwrap();
        }
        fs::write(inputs.join("data/in"), "input").unwrap();
        let mirror = Mirror::of(inputs, task).unwrap();
        fs::copy(task.join("data/in"), task.join("out/copy")).unwrap();
        drop(mirror);
        let left: Vec<_> =
            walk(task, |_| false).map(|found| found.unwrap().0.to_string()).collect();
        assert_eq!(left, ["out", "out/copy"]);
        assert!(inputs.join("data/in").exists() && !inputs.join("out/copy").exists());
    }
}
