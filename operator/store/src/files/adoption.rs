//! Transfers a deleted namespace's files to a new namespace of the same name.

use futures::{StreamExt, TryStreamExt, stream};
use gleaner_files::{Chunk, Entry, Name, Tree, TreeError};

use super::{Error, NamespaceStore, namespace_store::State};

const COPIES_AT_ONCE: usize = 16;

pub struct Adoption {
    pub files: usize,
    /// The folder that holds the adopted files. It is the root, unless they would have replaced files of the new namespace.
    pub folder: Name,
}

impl NamespaceStore {
    /// Adds all files of the deleted namespace `orphan`, ignoring the quota. It is safe to repeat after a crash.
    pub(super) async fn adopt(&self, orphan: &Self, orphan_id: &str) -> Result<Adoption, Error> {
        let (tree, stored) = {
            let State { chunks, catalog, .. } = &*orphan.state.lock().await;
            let mut stored = catalog.tree.chunks();
            stored.retain(|&chunk| chunks.has(chunk));
            (catalog.tree.clone(), stored)
        };
        // This lock blocks garbage collection until the catalog refers to the copied chunks.
        let _writing = self.writing.read().await;
        let copies = stream::iter(stored).map(|chunk| self.copy_from(orphan, chunk));
        copies.buffer_unordered(COPIES_AT_ONCE).try_collect::<()>().await?;

        let mut state = self.state.lock().await;
        let catalog = &state.catalog;
        let clashes = |(name, entry): (&Name, &Entry)| {
            catalog.tree.get(name).is_some_and(|own| !own.holds_the_same(entry))
                || catalog.tree.check_room(name, entry).is_err()
        };
        let mut folder = Name::default();
        if tree.iter().any(clashes) {
            folder = Name::new(format!("adopted-{orphan_id}")).map_err(TreeError::from)?;
        }
        let added: Tree = tree.copied(&Name::default(), &folder)?;
        let files = added.files().count();
        state.commit(Vec::new(), added).await?;
        Ok(Adoption { files, folder })
    }

    async fn copy_from(&self, orphan: &Self, chunk: Chunk) -> Result<(), Error> {
        if !self.state.lock().await.chunks.has(chunk) {
            self.store.copy_chunk(&orphan.path(chunk.digest), &self.path(chunk.digest)).await?;
        }
        self.state.lock().await.chunks.mark_stored(chunk);
        Ok(())
    }
}
