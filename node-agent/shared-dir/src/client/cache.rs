//! What a client knows about each node.

use std::{
    collections::BTreeSet,
    ffi::{OsStr, OsString},
    path::Path,
    time::Instant,
};

use bytes::Bytes;
use foldhash::HashMap;
use fuser::{FileHandle, FileType, INodeNo};

use crate::{
    attributes::Attributes,
    messages::{CacheEntry, Name},
};

/// After this many new entries the cache is emptied. They take about 50 MiB, which counts against the job's memory.
const MOST_ENTRIES: usize = 300_000;
/// A file's contents count as one entry for each so many bytes.
const ENTRY_SIZE: usize = 175;

#[derive(Default)]
pub struct Cache {
    nodes: HashMap<INodeNo, CachedNode>,
    entries: usize,
}

#[derive(Default)]
pub struct CachedNode {
    copy: ServerCopy,
    /// How often this host's programs have the node open.
    pub opens: usize,
    /// The handles that have a write lease.
    pub leased: BTreeSet<FileHandle>,
    pub unanswered_writes: usize,
    /// Whether the kernel may have cached contents that it has not been told to drop.
    pub has_pages: bool,
    /// Whether the kernel has written changed pages back since the last `close`.
    pub has_written_pages: bool,
    /// How many calls that drop the kernel's cached contents are under way.
    pub page_drops: usize,
    /// Until when the kernel may use a directory's name without asking.
    pub name_cached_until: Option<Instant>,
    pub is_removed: bool,
    /// The directory in which the node was last looked up.
    pub directory: Option<INodeNo>,
    /// For a directory, how many of its small files have been read from the server.
    pub small_reads: usize,
}

/// What the server has sent, and can invalidate.
#[derive(Default)]
struct ServerCopy {
    attributes: Option<Attributes>,
    input_path: Option<OsString>,
    contents: Option<Bytes>,
    /// A directory's names. None stands for a name that is known not to exist.
    names: HashMap<OsString, Option<(INodeNo, FileType)>>,
    has_all_names: bool,
}

pub enum CachedName {
    Exists(INodeNo),
    Missing,
    Unknown,
}

impl Cache {
    pub fn node(&mut self, node: INodeNo) -> &mut CachedNode {
        self.nodes.entry(node).or_default()
    }

    pub fn insert(&mut self, entry: CacheEntry) {
        self.entries += 1;
        match entry {
            CacheEntry::Attributes { attributes, input_path } => {
                let node = self.node(attributes.node);
                (node.copy.attributes, node.copy.input_path) = (Some(attributes), input_path);
                // This host's own changes bring new attributes, and no invalidation.
                node.copy.contents = None;
                // A file can get a name again, through a hard link that the server did not know of.
                node.is_removed = false;
            }
            CacheEntry::Contents(node, bytes) => {
                self.entries += bytes.len() / ENTRY_SIZE;
                self.node(node).copy.contents = Some(bytes);
            }
            CacheEntry::Name(Name { directory, name }, file) => {
                self.node(directory).copy.names.insert(name, file);
            }
            CacheEntry::AllNames(directory) => self.node(directory).copy.has_all_names = true,
        }
    }

    pub fn invalidate(&mut self, node: INodeNo) {
        self.node(node).copy = ServerCopy::default();
    }

    pub fn remove(&mut self, node: INodeNo) {
        self.nodes.remove(&node);
    }

    /// The server need not be told: it merely sends some needless invalidations.
    /// This must not be called in the middle of a listing, whose first names it would lose.
    pub fn empty_if_full(&mut self, now: Instant) {
        if self.entries > MOST_ENTRIES {
            self.empty(now);
        }
    }

    pub fn empty(&mut self, now: Instant) {
        self.entries = 0;
        self.nodes.retain(|_, node| {
            node.copy = ServerCopy::default();
            node.is_in_use() || node.is_removed || node.name_cached_until > Some(now)
        });
    }

    pub fn attributes(&self, node: INodeNo) -> Option<Attributes> {
        self.current_copy(node)?.attributes
    }

    /// Returns None unless the node is known to be a regular file.
    pub fn file_size(&self, node: INodeNo) -> Option<u64> {
        self.attributes(node).filter(|it| it.kind == FileType::RegularFile).map(|it| it.size)
    }

    pub fn contents(&self, node: INodeNo) -> Option<&[u8]> {
        self.current_copy(node)?.contents.as_deref()
    }

    /// Whether this host has the node's contents in any form: prefetched, as an input, or in the kernel's cache.
    pub fn has_contents(&self, node: INodeNo) -> bool {
        self.contents(node).is_some()
            || self.input_path(node).is_some()
            || self.nodes.get(&node).is_some_and(|it| it.has_pages)
    }

    /// Returns the path of the local input that has the same contents as the node.
    pub fn input_path(&self, node: INodeNo) -> Option<&Path> {
        self.current_copy(node)?.input_path.as_deref().map(Path::new)
    }

    /// While writes are on their way, the cached size, times and contents are outdated.
    fn current_copy(&self, node: INodeNo) -> Option<&ServerCopy> {
        Some(&self.nodes.get(&node).filter(|it| it.unanswered_writes == 0)?.copy)
    }

    /// Returns the nodes that the directory is known to contain.
    pub fn children(&self, directory: INodeNo) -> impl Iterator<Item = INodeNo> {
        let names = self.nodes.get(&directory).into_iter().flat_map(|it| it.copy.names.values());
        names.flatten().map(|&(node, _)| node)
    }

    pub fn name(&self, directory: INodeNo, name: &OsStr) -> CachedName {
        let Some(CachedNode { copy, .. }) = self.nodes.get(&directory) else {
            return CachedName::Unknown;
        };
        match copy.names.get(name) {
            Some(&Some((node, _))) => CachedName::Exists(node),
            None if !copy.has_all_names => CachedName::Unknown,
            Some(None) | None => CachedName::Missing,
        }
    }

    /// Returns a directory's entries sorted by name, so that all hosts list them in the same order.
    pub fn listing(&self, directory: INodeNo) -> Option<Listing> {
        let copy = &self.nodes.get(&directory).filter(|it| it.copy.has_all_names)?.copy;
        let existing = copy.names.iter().filter_map(|(name, &file)| Some((name.clone(), file?)));
        let mut listing = existing.collect::<Vec<_>>();
        listing.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
        // No program uses the inode number of `..` in a listing, and the parent is not known here.
        let dots = [".", ".."].map(|name| (name.into(), (directory, FileType::Directory)));
        Some(dots.into_iter().chain(listing).collect())
    }
}

pub type Listing = Vec<(OsString, (INodeNo, FileType))>;

impl CachedNode {
    pub fn is_in_use(&self) -> bool {
        self.opens + self.unanswered_writes + self.page_drops > 0
    }

    pub fn may_have_pages(&self) -> bool {
        self.has_pages || self.page_drops > 0
    }
}
