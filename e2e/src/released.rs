//! The lists in `e2e/released`, of names that were released and so must not disappear.

use std::{collections::BTreeSet, env, fs};

use crate::checkout;

/// Fails unless today's names match the list. Under `make released`, new names are added to the list instead.
#[track_caller]
pub fn assert_kept(list: &str, today: impl IntoIterator<Item = String>) {
    let path = checkout().join(format!("e2e/released/{list}.txt"));
    let text = fs::read_to_string(&path).expect("the list is in the checkout");
    let released: BTreeSet<_> = text.lines().map(str::to_owned).collect();
    let today = BTreeSet::from_iter(today);
    let gone: Vec<_> = released.difference(&today).collect();
    assert!(gone.is_empty(), "these {list} were released, and must stay: {gone:#?}");
    if env::var_os("RECORD_RELEASED").is_some() {
        let text: String = today.into_iter().map(|line| line + "\n").collect();
        fs::write(path, text).expect("the checkout can be written");
    } else {
        let new: Vec<_> = today.difference(&released).collect();
        assert!(new.is_empty(), "run `make released` to record {new:#?}");
    }
}
