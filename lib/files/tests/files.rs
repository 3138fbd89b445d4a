//! Trees, from one folder to another.

#![cfg(test)]

use std::{
    fs::{self, Permissions},
    os::unix::fs::{PermissionsExt, symlink},
    path::Path,
};

use gleaner_files::{
    CHUNK, DiskError, Entry, File, Name, Patterns, Reader, Tree, TreeError, Unpacker, describe,
    walk,
};
use proptest::{collection::vec, prelude::*, test_runner::RngSeed};
use tempfile::{TempDir, tempdir};

fn name(text: &str) -> Name {
    text.parse().unwrap()
}

fn link(target: &str) -> Entry {
    Entry::Link { target: target.as_bytes().to_vec().into() }
}

fn empty_file() -> Entry {
    Entry::File(File { size: 0, mode: 0o644, modified: 0, digests: Vec::new() })
}

fn scan(folder: &Path) -> Tree {
    let entry = |(name, stamp): (Name, _)| {
        let entry = describe(&name.under(folder), &stamp, |_, _| Ok(())).unwrap();
        (name, entry)
    };
    walk(folder, |_| false).map(Result::unwrap).map(entry).collect()
}

/// A folder to copy from. Its file `large` has two and a half chunks, which all differ.
fn source() -> TempDir {
    let folder = tempdir().unwrap();
    let path = |name| folder.path().join(name);
    fs::create_dir_all(path("un café/vide")).unwrap();
    let large: Vec<_> = (0..=250).cycle().take(usize::try_from(CHUNK * 5 / 2).unwrap()).collect();
    for (name, bytes) in [("large", &large[..]), ("run", b"x"), ("un café/é t é", b"x"), ("0", b"")]
    {
        fs::write(path(name), bytes).unwrap();
    }
    fs::set_permissions(path("run"), Permissions::from_mode(0o510)).unwrap();
    symlink("../large", path("un café/link")).unwrap();
    folder
}

#[test]
fn a_cut_copy_shows_no_file_and_goes_on_with_what_is_lacking_or_damaged() {
    let (from, to) = (source(), tempdir().unwrap());
    let tree = scan(from.path());
    let reader = Reader::new(from.path(), &tree);

    let first = Unpacker::begin(to.path(), tree.clone()).unwrap();
    let chunks = first.lacking();
    assert_eq!(chunks.len(), 4);
    first.write(&reader.read(chunks[0]).unwrap()).unwrap();
    first.write(&reader.read(chunks[1]).unwrap()[1..]).unwrap();
    assert!(first.finish().is_err() && !to.path().join("large").exists());

    let second = Unpacker::begin(to.path(), tree.clone()).unwrap();
    assert_eq!(second.lacking(), chunks[1..]);
    for chunk in second.lacking() {
        second.write(&reader.read(chunk).unwrap()).unwrap();
        assert_eq!(second.read(chunk).unwrap(), reader.read(chunk).unwrap());
    }
    second.finish().unwrap();
    assert_eq!(scan(to.path()), tree);
    assert_eq!(Unpacker::begin(to.path(), tree).unwrap().lacking(), []);
}

#[test]
fn a_file_that_changed_since_it_was_scanned_is_named() {
    let from = source();
    let tree = scan(from.path());
    fs::write(from.path().join("large"), "shorter").unwrap();
    let error = Reader::new(from.path(), &tree).read(tree.chunks()[0]).unwrap_err();
    assert!(matches!(error, DiskError::Changed(path) if path.ends_with("large")));
}

#[test]
fn nothing_is_written_through_a_link_that_is_there() {
    let (to, outside) = (tempdir().unwrap(), tempdir().unwrap());
    symlink(outside.path(), to.path().join("a")).unwrap();
    let tree = [(name("a/b"), empty_file())].into_iter().collect();
    assert!(matches!(Unpacker::begin(to.path(), tree), Err(DiskError::ThroughLink(_))));
    assert!(scan(outside.path()).is_empty());
}

#[test]
fn names_are_tidied_and_those_that_could_leave_are_refused() {
    assert_eq!(name("./a//b c/"), name("a/b c"));
    assert!(name(".").is_top());
    let long = "a".repeat(256);
    for (text, why) in [("/a", "absolute"), ("a/../b", "`..`"), ("a\0", "NUL"), (&long, "too long")]
    {
        assert!(Name::new(text).unwrap_err().to_string().contains(why), "{text}");
    }
    assert_eq!(name("a\x1b[2J").to_string(), "a?[2J");
}

#[test]
fn a_copy_takes_what_is_inside_and_not_what_begins_alike() {
    let names = ["a", "a.b", "a/b", "a/c/d", "a0"];
    let entry = |text| if text == "a" { Entry::Folder { mode: 0o755 } } else { empty_file() };
    let tree: Tree = names.into_iter().map(|text| (name(text), entry(text))).collect();
    let copied = |from, to| {
        let copy = tree.copied(&name(from), &name(to))?;
        Ok(copy.iter().map(|(name, _)| name.to_string()).collect::<Vec<_>>().join(" "))
    };
    assert_eq!(copied("a", "x/y").as_deref(), Ok("x/y x/y/b x/y/c/d"));
    assert_eq!(copied("a", ".").as_deref(), Ok("b c/d"));
    assert_eq!(copied("a/b", "x").as_deref(), Ok("x"));
    assert_eq!(copied("a/b", "."), Err(TreeError::Clash(name("."))));
    assert_eq!(tree.check_room(&name("a/c"), &empty_file()), Err(TreeError::Clash(name("a/c"))));
    assert_eq!(tree.check_room(&name("a0/b"), &empty_file()), Err(TreeError::Clash(name("a0"))));
}

#[test]
fn patterns_match_as_in_a_shell_and_a_folder_brings_its_files() {
    let cases = [
        ("*.out", "a.out", true),
        ("*.out", "run/a.out", false),
        ("**/*.out", "a.out", true),
        ("**/*.out", "run/1/a.out", true),
        ("./processor*/", "processor3/0.5/U", true),
        (".", ".hidden/a", true),
        ("run [1].dat", "run [1].dat", true),
        ("state", "state2", false),
    ];
    for (pattern, text, expected) in cases {
        assert_eq!(
            Patterns::new(&[pattern]).unwrap().matches(&name(text)),
            expected,
            "{pattern} {text}"
        );
    }
    for bad in ["../*", "/tmp/*", "[a"] {
        assert!(Patterns::new(&[bad]).unwrap_err().to_string().contains(bad));
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        cases: 1000,
        ..Default::default()
    })]

    #[test]
    fn no_link_of_a_tree_that_is_taken_leads_out_of_it(
        links in vec(("[ab](/[ab]){0,2}", r"(\.\.|\.|a|b)(/(\.\.|a|b)){0,2}"), 1..3),
    ) {
        let tree: Tree = links.iter().map(|(at, target)| (name(at), link(target))).collect();
        let outer = tempdir().unwrap();
        let top = outer.path().canonicalize().unwrap().join("a");
        if let Ok(unpacker) = Unpacker::begin(&top, tree.clone()) {
            unpacker.finish().unwrap();
            for (name, _) in tree.iter() {
                let end = name.under(&top).canonicalize().ok();
                prop_assert!(end.is_none_or(|end| end.starts_with(&top)));
            }
        }
    }
}
