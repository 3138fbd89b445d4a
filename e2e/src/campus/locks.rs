//! Which test has which of the lab's desktops.
//!
//! Each test is a process of its own, so it holds a lock on the directory of each of its desktops.

use std::{collections::BTreeMap, fs::File, thread, time::Duration};

use crate::cluster_path;

const RETRY_PAUSE: Duration = Duration::from_millis(50);

pub struct DesktopLocks(BTreeMap<&'static str, File>);

impl DesktopLocks {
    /// Waits until it has `count` of the candidates.
    ///
    /// One test at a time collects desktops as they come free. So tests cannot deadlock,
    /// and one that needs many desktops is not starved by those that need few.
    pub fn acquire(count: usize, candidates: &[&'static str]) -> Self {
        assert!(count <= candidates.len(), "the lab has only {} such desktops", candidates.len());
        // The lock on the directory above them is the turn to collect.
        let turn = open(".");
        turn.lock().expect("the file can be locked");
        let mut held = BTreeMap::new();
        loop {
            // From the last, so that room a stays free for the test that needs all of it.
            let free = candidates.iter().rev().map(|&desk| (desk, open(desk)));
            let free = free.filter(|(_, file)| file.try_lock().is_ok());
            held.extend(free.take(count - held.len()));
            if held.len() == count {
                return Self(held);
            }
            thread::sleep(RETRY_PAUSE);
        }
    }

    /// In the order of their names.
    pub fn desks(&self) -> Vec<&'static str> {
        self.0.keys().copied().collect()
    }
}

fn open(name: &str) -> File {
    let path = cluster_path("nodes").join(name);
    File::open(&path).unwrap_or_else(|cause| panic!("{}: {cause}", path.display()))
}
