//! Reference counts for a namespace's chunks, and a record of which chunks are stored.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use gleaner_files::{Chunk, Digest, Entry, File, Tree};
use tokio::time::Instant;

#[derive(Default)]
pub struct Chunks {
    all: HashMap<Digest, ChunkState>,
    /// The total size of the referenced chunks, which is what the quota limits.
    /// The counter is shared, so that it can be read without the namespace's lock.
    pub referenced_bytes: Arc<AtomicU64>,
    /// The total size of the chunks that are stored but unreferenced, such as those of an unfinished upload.
    pub unreferenced_bytes: u64,
}

#[derive(Clone, Copy, Default)]
struct ChunkState {
    /// The length of the chunk's object, if the chunk is stored.
    stored: Option<u64>,
    /// The chunk's length according to the files that refer to it.
    length: u64,
    references: usize,
    /// When an upload last relied on the chunk. It is cleared when a file takes a reference.
    last_needed: Option<Instant>,
}

impl ChunkState {
    /// Returns the chunk's contribution to the referenced bytes and to the unreferenced bytes.
    fn weight(self) -> (u64, u64) {
        if self.references > 0 { (self.length, 0) } else { (0, self.stored.unwrap_or(0)) }
    }
}

impl Chunks {
    pub fn has(&self, chunk: Chunk) -> bool {
        self.all.get(&chunk.digest).is_some_and(|state| state.stored == Some(chunk.length))
    }

    pub fn has_all(&self, tree: &Tree) -> bool {
        tree.files().all(|(_, file)| self.has_file(file))
    }

    pub fn has_file(&self, file: &File) -> bool {
        file.chunks().all(|(_, chunk)| self.has(chunk))
    }

    pub fn stored(&self) -> Vec<Chunk> {
        let all = self.all.iter();
        all.filter_map(|(&digest, it)| Some(Chunk { digest, length: it.stored? })).collect()
    }

    /// Returns the stored chunks to which no file refers.
    pub fn unreferenced(&self) -> Vec<Chunk> {
        self.stored().into_iter().filter(|chunk| self.all[&chunk.digest].references == 0).collect()
    }

    /// Returns how many more bytes of the quota would be used if these chunks were referenced.
    pub fn cost<'a>(&self, chunks: impl IntoIterator<Item = &'a Chunk>) -> u64 {
        let is_referenced =
            |chunk: &Chunk| self.all.get(&chunk.digest).is_some_and(|it| it.references > 0);
        chunks.into_iter().filter(|chunk| !is_referenced(chunk)).map(|chunk| chunk.length).sum()
    }

    /// Records that the chunk is stored, and that an upload relies on it now.
    pub fn mark_stored(&mut self, chunk: Chunk) {
        self.edit(chunk.digest, |it| {
            it.stored = Some(chunk.length);
            it.last_needed = Some(Instant::now());
        });
    }

    pub fn mark_lost(&mut self, digest: Digest) {
        self.edit(digest, |it| it.stored = None);
    }

    pub fn add_references(&mut self, entry: &Entry) {
        for Chunk { digest, length } in entry.chunks() {
            self.edit(digest, |it| {
                *it = ChunkState { length, references: it.references + 1, last_needed: None, ..*it }
            });
        }
    }

    pub fn remove_references(&mut self, entry: &Entry) {
        for Chunk { digest, .. } in entry.chunks() {
            self.edit(digest, |it| it.references = it.references.saturating_sub(1));
        }
    }

    /// Returns the unreferenced chunks that no upload has relied on within the last `idle`.
    pub fn garbage(&self, idle: Duration) -> Vec<Digest> {
        let is_garbage = |it: &ChunkState| {
            it.references == 0 && it.last_needed.is_none_or(|time| time.elapsed() >= idle)
        };
        self.all.iter().filter(|(_, it)| is_garbage(it)).map(|(&digest, _)| digest).collect()
    }

    fn edit(&mut self, digest: Digest, change: impl FnOnce(&mut ChunkState)) {
        let state = self.all.entry(digest).or_default();
        let before = state.weight();
        change(state);
        let after = state.weight();
        self.referenced_bytes
            .store(self.referenced_bytes.load(Relaxed) + after.0 - before.0, Relaxed);
        self.unreferenced_bytes = self.unreferenced_bytes + after.1 - before.1;
        if state.references == 0 && state.stored.is_none() {
            self.all.remove(&digest);
        }
    }
}
