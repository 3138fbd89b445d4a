//! Downloads a tree of files from the store to the local disk.

use std::path::Path;

use anyhow::ensure;
use gleaner_files::{Chunk, LeftOut, Tree, Unpacker, is_pack, open_packs};
use gleaner_protocol::files::{MOST_TRANSFER_TRIES, Reply, Request};

use super::{
    Store,
    client::{Damaged, summary, transfer, unexpected},
    local::LocalFolder,
};

pub struct Download<'a> {
    store: &'a Store,
    folder: &'a Path,
    /// Protects local files from being overwritten. If this is `None`, files of the same names are replaced.
    pub local: Option<LocalFolder>,
    files: usize,
    bytes: u64,
    damaged: LeftOut,
}

impl<'a> Download<'a> {
    pub fn new(store: &'a Store, folder: &'a Path, local: Option<LocalFolder>) -> Self {
        Self { store, folder, local, files: 0, bytes: 0, damaged: LeftOut::default() }
    }

    /// Downloads `tree`. A file that is damaged in the store is skipped, and reported by [`Self::finish`].
    pub async fn add(&mut self, mut tree: Tree) -> anyhow::Result<()> {
        let unpacker = loop {
            let unpacker = Unpacker::begin(self.folder, self.place(&tree))?;
            match self.fill(&unpacker).await.map_err(anyhow::Error::downcast) {
                Err(Ok(Damaged(digest))) => tree.retain(|name, entry| {
                    let is_damaged =
                        entry.file().is_some_and(|file| file.digests.contains(&digest));
                    if is_damaged {
                        self.damaged
                            .add(name, "damaged in the store, or just removed; `gleaner store check` shows which");
                    }
                    !is_damaged
                }),
                Err(Err(error)) => return Err(error),
                // A local file may have been edited during the download.
                Ok(()) if self.place(&tree) != *unpacker.tree() => {}
                Ok(()) => break unpacker,
            }
        };
        let mut record = |files: Tree| match &mut self.local {
            Some(local) => local.place_and_record(&files),
            None => files,
        };
        record(tree);
        unpacker.finish()?;
        let tree = unpacker.tree();
        self.files += open_packs(self.folder, tree, record)?
            + tree.files().filter(|(name, _)| !is_pack(name)).count();
        self.bytes += tree.size();
        Ok(())
    }

    /// Returns a summary of what was downloaded to `place`, or fails if any file was damaged.
    pub fn finish(self, place: &Path) -> anyhow::Result<String> {
        let place =
            if place == "." { "this folder".to_owned() } else { place.display().to_string() };
        let sentence = format!("Fetched {} to {place}.", summary(self.files, self.bytes));
        ensure!(self.damaged.is_empty(), "{}. {sentence}", self.damaged);
        Ok(sentence)
    }

    fn place(&mut self, tree: &Tree) -> Tree {
        self.local.as_mut().map_or_else(|| tree.clone(), |local| local.place(tree))
    }

    async fn fill(&self, unpacker: &Unpacker) -> anyhow::Result<()> {
        let fetch = async |batch: &[Chunk]| {
            let Reply::Chunks(chunks) = self.store.ask(Request::Read(batch.to_vec())).await? else {
                return Err(unexpected());
            };
            Ok(chunks.iter().try_for_each(|bytes| unpacker.write(bytes))?)
        };
        // A chunk that is corrupted in transit stays missing, so the next round fetches it again.
        for _ in 0..MOST_TRANSFER_TRIES {
            transfer("Fetching", &unpacker.lacking(), fetch).await?;
        }
        ensure!(unpacker.lacking().is_empty(), "the data keeps being damaged in transit");
        Ok(())
    }
}
