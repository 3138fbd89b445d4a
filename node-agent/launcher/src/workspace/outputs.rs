//! Selects the files of a working directory that are kept as outputs.

use gleaner_files::{
    DiskError, FileFilter, LeftOut, Name, NameError, Tree, TreeError, TreeSize, shortened,
};
use gleaner_protocol::broker::HostProblem;

use super::working_dir::{Stamps, WorkingDir};

/// Returns all the selected files that can be read and are within the limits, and a problem that describes any others.
pub fn scan(dir: &WorkingDir, filter: &FileFilter) -> (Tree, Option<HostProblem>) {
    let mut lost = LeftOut::default();
    let mut chosen: Vec<_> = choose(dir, filter, &mut lost).into_iter().collect();
    // Shallow paths come first. If a limit is reached, top-level results matter more than a deep folder of countless files.
    chosen.sort_by_key(|(name, _)| name.as_path().components().count());

    let (mut tree, mut size, mut links) = (Tree::default(), TreeSize::default(), Vec::new());
    for (name, stamp) in chosen {
        let mut describe = || {
            size.check_room(stamp.size)?;
            let entry = dir.describe(&name, &stamp, |_, _| Ok(()))?;
            size.add(&name, &entry)?;
            Ok(entry)
        };
        match describe() {
            Ok(entry) => drop(tree.insert(name, entry)),
            Err(cause @ DiskError::Tree(TreeError::LinkLeaves(_))) => links.push(cause),
            Err(cause) => lost.add(name, cause),
        }
    }
    // A link holds no result, so the job can succeed without it.
    let problem = if lost.is_empty() {
        links
            .first()
            .map(|cause| HostProblem::LeftOut { count: links.len(), cause: cause.to_string() })
    } else {
        Some(HostProblem::OutputsNotStored { cause: lost.to_string() })
    };
    (tree, problem)
}

pub fn choose(dir: &WorkingDir, filter: &FileFilter, lost: &mut LeftOut) -> Stamps {
    let mut stamps = Stamps::new();
    for found in dir.walk() {
        match found {
            Ok((name, stamp)) if dir.is_copy(&name, &stamp) => {}
            Ok((name, stamp)) if filter.takes(&name, dir.has_changed(&name, &stamp)) => {
                stamps.insert(name, stamp);
            }
            Ok(_) => {}
            Err(DiskError::Read(path, cause)) => {
                // An image may hold unreadable folders. They matter only if the job has selected them.
                let name = path.strip_prefix(&dir.path).ok().and_then(|rest| Name::new(rest).ok());
                if let Some(name) = name.filter(|name| stamps.contains_key(name)) {
                    lost.add(name, cause);
                }
            }
            Err(DiskError::Tree(TreeError::Name(NameError::TooLong(path)))) => {
                let start = shortened(&path);
                if filter.takes_new_path(&path) {
                    lost.add(format_args!("{start}…"), "the path is too long");
                }
            }
            Err(cause) => lost.add("a file", cause),
        }
    }
    stamps
}

#[cfg(test)]
mod tests {
    use std::fs;

    use gleaner_files::MOST_ENTRIES;

    use super::*;

    fn scanned(folder: &tempfile::TempDir) -> (Tree, String) {
        match scan(&WorkingDir::at(folder.path().to_owned()), &FileFilter::new(&[], &[]).unwrap()) {
            (tree, Some(HostProblem::OutputsNotStored { cause })) => (tree, cause),
            (_, other) => panic!("{other:?}"),
        }
    }

    #[test]
    fn one_file_too_many_costs_only_that_file() {
        let folder = tempfile::tempdir().unwrap();
        let path = |name: &str| folder.path().join(name);
        fs::create_dir(path("many")).unwrap();
        // Links to one file would pass the file system's limit, and files of their own are slow to make.
        for number in 1..MOST_ENTRIES {
            let (name, first) =
                (format!("many/{number:06}"), format!("many/{:06}", number - (number - 1) % 1000));
            if name == first {
                fs::write(path(&name), "")
            } else {
                fs::hard_link(path(&first), path(&name))
            }
            .unwrap();
        }
        fs::write(path("result"), "42").unwrap();
        let (tree, cause) = scanned(&folder);
        assert!(tree.len() == MOST_ENTRIES && tree.get(&Name::new("result").unwrap()).is_some());
        assert!(
            cause.starts_with("\"many/099999\" was left out: there are more than 100000"),
            "{cause}"
        );
    }

    #[test]
    fn a_path_that_is_too_long_costs_only_that_file() {
        let folder = tempfile::tempdir().unwrap();
        let deep = folder.path().join(vec!["d".repeat(250); 8].join("/"));
        fs::create_dir_all(&deep).unwrap();
        for name in ["short".to_owned(), "f".repeat(100)] {
            fs::write(deep.join(name), "42").unwrap();
        }
        let (tree, cause) = scanned(&folder);
        assert!(
            tree.files().count() == 1 && cause.ends_with("was left out: the path is too long"),
            "{cause}"
        );
        let filter = FileFilter::new(&["**/short".to_owned()], &[]).unwrap();
        let (tree, problem) = scan(&WorkingDir::at(folder.path().to_owned()), &filter);
        assert!(tree.files().count() == 1 && problem.is_none(), "{problem:?}");
    }
}
