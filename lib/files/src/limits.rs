//! Limits on the size of a tree, so that any tree fits in one message.

use crate::{Entry, Name, TreeError};

/// The maximum number of files, folders and links in a tree.
pub const MOST_ENTRIES: usize = 100_000;
/// The maximum total size of a tree's files: 256 GiB.
pub(crate) const LARGEST: u64 = 256 << 30;
/// The maximum total length of a tree's paths, in bytes.
pub(crate) const MOST_TEXT: usize = 12 << 20;

/// Counts the entries of a tree against the limits while the tree is being built.
#[derive(Clone, Copy, Default)]
pub struct TreeSize {
    entries: usize,
    bytes: u64,
    text: usize,
}

impl TreeSize {
    /// Fails if there is no room for one more entry of this size.
    pub fn check_room(&self, bytes: u64) -> Result<(), TreeError> {
        crate::Tree::check_size(self.entries + 1, self.bytes.saturating_add(bytes))
    }

    /// Counts an entry, or fails if it would exceed a limit.
    pub fn add(&mut self, name: &Name, entry: &Entry) -> Result<(), TreeError> {
        let bytes = entry.file().map_or(0, |file| file.size);
        self.check_room(bytes)?;
        let text = self.text + entry.text_length(name);
        if text > MOST_TEXT {
            return Err(TreeError::TooMuchText);
        }
        *self = Self { entries: self.entries + 1, bytes: self.bytes + bytes, text };
        Ok(())
    }
}
