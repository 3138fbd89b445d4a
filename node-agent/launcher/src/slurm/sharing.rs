//! Copies files between hosts before and after each step, because a batch script expects a shared file system.

use std::{collections::BTreeSet, env, ffi::OsString, fs, path::Path};

use gleaner_files::{Kind, Name, Stamp};
use gleaner_protocol::shell::Keep;

use super::{allocation::Allocation, batch::SCRIPT};
use crate::{
    procfs,
    runtime::block_on,
    sync::{self, Direction},
    workspace::WorkingDir,
};

/// A larger file is pushed only if the step names it. Such a file is more often a result than an input for every rank.
const LARGEST_UNNAMED: u64 = 16 << 20;
const NAMES_AT_ONCE: usize = 1000;

/// Runs `step`. Beforehand, all other hosts get the files that the script has written. Afterwards, this host gets the files that
/// `hosts` have written.
pub fn with_shared_files(
    allocation: &Allocation,
    hosts: &[usize],
    words: &[OsString],
    step: impl FnOnce() -> anyhow::Result<u8>,
) -> anyhow::Result<u8> {
    let gang = &allocation.gang;
    let is_other = |host: &usize| *host != gang.own;
    if !hosts.iter().any(is_other) {
        return step();
    }
    // A concurrent step may change a file while it is being copied, so a failed copy does not fail the step.
    let with_lock = |copy: &dyn Fn() -> anyhow::Result<()>| {
        if let Err(cause) = allocation.lock("sharing").map_err(Into::into).and_then(|_lock| copy())
        {
            eprintln!("gleaner: cannot copy the script's files between its hosts: {cause:#}");
        }
    };
    with_lock(&|| {
        let [mark, next] = ["pushed", "pushing"].map(|name| allocation.folder.join(name));
        let begun = changed(&allocation.folder.join(SCRIPT)).unwrap_or(0);
        let since = fs::metadata(&mark).map_or(begun, |data| Stamp::from(&data).modified);
        fs::write(&next, "-")?;
        let (patterns, too_large) = written(&gang.folder, words, begun, since);
        if let Some(name) = too_large.first() {
            let message = format!(
                "{name} is larger than {} MiB, so it is not copied to the other hosts; name it in the step's command, or run: gleaner-sync push {name}",
                LARGEST_UNNAMED >> 20
            );
            allocation.print_once("large", &message);
        }
        for names in patterns.chunks(NAMES_AT_ONCE) {
            let others = (0..gang.peers.len()).filter(is_other);
            block_on(sync::copy(gang, others, Direction::Push, Keep::Unsynced, names))?;
        }
        Ok(fs::rename(next, mark)?)
    });
    let code = step();
    with_lock(&|| {
        let others = hosts.iter().copied().filter(is_other);
        block_on(sync::copy(gang, others, Direction::Pull, Keep::Unsynced, &[])).map(drop)
    });
    code
}

fn changed(path: &Path) -> Option<i64> {
    fs::metadata(path).ok().map(|data| Stamp::from(&data).changed)
}

/// Returns patterns for the files to push: small files that have changed after `since`, and large files that `words` name and
/// that have changed after `begun`. Also returns the files that are left out only because of their size.
fn written(folder: &Path, words: &[OsString], begun: i64, since: i64) -> (Vec<String>, Vec<Name>) {
    let here = env::current_dir().unwrap_or_default();
    let words = words.iter().filter_map(|word| word.to_str());
    let parts = words.flat_map(|word| word.split([' ', '=']).chain([word]));
    let named: BTreeSet<_> = parts
        .filter_map(|part| Name::new(sync::inside(folder, &here.join(part)).ok()?).ok())
        .filter(|name| !name.is_top())
        .collect();
    let (stamps, open) = (WorkingDir::new(folder, &[]).stamps(), procfs::open_for_writing(folder));
    let (mut patterns, mut too_large) = (Vec::new(), Vec::new());
    for (name, stamp) in &stamps {
        let is_named = named.contains(name) || name.folders().any(|folder| named.contains(&folder));
        // A pattern for a folder would match everything in it, so only empty folders are listed.
        let is_leaf = match stamp.kind {
            Kind::Folder => {
                fs::read_dir(name.under(folder)).is_ok_and(|mut all| all.next().is_none())
            }
            Kind::Link => {
                fs::read_link(name.under(folder)).is_ok_and(|target| target.is_relative())
            }
            _ => !open.contains(name),
        };
        let is_large = stamp.size > LARGEST_UNNAMED;
        if !is_leaf || stamp.changed < if is_large && is_named { begun } else { since } {
            continue;
        }
        if is_large && !is_named {
            too_large.push(name.clone());
        } else {
            patterns.extend(name.as_path().to_str().map(escape_pattern));
        }
    }
    (patterns, too_large)
}

fn escape_pattern(name: &str) -> String {
    name.replace('[', "[[]").replace('*', "[*]").replace('?', "[?]")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_file_travels_only_if_the_step_names_it_and_nothing_old_does() {
        let folder = tempfile::tempdir().unwrap();
        let folder = &folder.path().canonicalize().unwrap();
        fs::create_dir_all(folder.join("out/empty")).unwrap();
        for (name, size) in
            [("a[1]*", 1), ("mesh", LARGEST_UNNAMED + 1), ("out/result", LARGEST_UNNAMED + 1)]
        {
            fs::File::create(folder.join(name)).unwrap().set_len(size).unwrap();
        }
        let words = [format!("--mesh={}/mesh", folder.display()).into()];
        let (patterns, too_large) = written(folder, &words, 0, 0);
        assert_eq!(patterns, ["a[[]1][*]", "mesh", "out/empty"]);
        assert_eq!(too_large, [Name::new("out/result").unwrap()]);
        assert_eq!(written(folder, &words, 0, i64::MAX), (vec!["mesh".to_owned()], vec![]));
        assert_eq!(written(folder, &words, i64::MAX, i64::MAX), (vec![], vec![]));
    }
}
