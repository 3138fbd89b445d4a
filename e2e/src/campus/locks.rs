//! Which test has which of the lab's desktops.
//!
//! Each test is a process of its own, so it holds a lock on the directory of each of its desktops.

use std::{collections::BTreeMap, fs::File, thread, time::Duration};

use crate::cluster_path;

const RETRY_PAUSE: Duration = Duration::from_millis(50);

pub struct DesktopLocks(BTreeMap<&'static str, File>);

impl DesktopLocks {
    /// Waits until this test has locked `count` of the candidates.
    ///
    /// One test at a time collects desktops as they come free. So tests cannot deadlock,
    /// and a test that needs many desktops is not starved by tests that need few.
    pub fn acquire(count: usize, candidates: &[&'static str]) -> Self {
        assert!(count <= candidates.len(), "the lab has only {} such desktops", candidates.len());
        // Only the test that holds the lock on the parent directory may collect desktops.
        let turn = open(".");
        turn.lock().expect("the file can be locked");
        let mut held = BTreeMap::new();
        loop {
            // Starts from the last desktop, so that room a stays free for the test that needs the whole room.
            let free = candidates.iter().rev().map(|&desk| (desk, open(desk)));
            let free = free.filter(|(_, file)| file.try_lock().is_ok());
            held.extend(free.take(count - held.len()));
            if held.len() == count {
                return Self(held);
            }
            thread::sleep(RETRY_PAUSE);
        }
    }

    /// The locked desktops, sorted by name.
    pub fn desks(&self) -> Vec<&'static str> {
        self.0.keys().copied().collect()
    }
}

fn open(name: &str) -> File {
    let path = cluster_path("nodes").join(name);
    File::open(&path).unwrap_or_else(|cause| panic!("{}: {cause}", path.display()))
}
