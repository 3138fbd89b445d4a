//! Which test has which of the lab's desktops.
//!
//! Each test is a process of its own, so it holds a lock on a file for each desktop.

use std::{fs::File, thread, time::Duration};

use crate::client::state;

const RETRY_PAUSE: Duration = Duration::from_millis(50);

pub struct DesktopLocks(Vec<(&'static str, File)>);

impl DesktopLocks {
    /// Waits until `count` of the candidates are free at once.
    ///
    /// It holds none while it waits, so tests cannot deadlock, and a small test can pass a large one.
    pub fn acquire(count: usize, candidates: &[&'static str]) -> Self {
        assert!(count <= candidates.len(), "there are only {} desktops", candidates.len());
        loop {
            if let Some(locks) = Self::try_acquire(count, candidates) {
                return locks;
            }
            thread::sleep(RETRY_PAUSE);
        }
    }

    fn try_acquire(count: usize, candidates: &[&'static str]) -> Option<Self> {
        // Two tests that tried at the same moment could each find only half of what is free.
        let one_at_a_time = open("desktops");
        one_at_a_time.lock().expect("the file can be locked");
        // Tests that name their desktops mostly name the first ones, so the others go first.
        let files = candidates.iter().rev().map(|&desk| (desk, open(desk)));
        let mut held: Vec<_> =
            files.filter(|(_, file)| file.try_lock().is_ok()).take(count).collect();
        held.reverse();
        (held.len() == count).then_some(Self(held))
    }

    pub fn desks(&self) -> Vec<&'static str> {
        self.0.iter().map(|(desk, _)| *desk).collect()
    }
}

fn open(name: &str) -> File {
    let path = state().join(format!("admin/{name}.lock"));
    File::create(&path).unwrap_or_else(|cause| {
        panic!("{}: {cause}; `e2e/test` boots the lab that this test needs", path.display())
    })
}
