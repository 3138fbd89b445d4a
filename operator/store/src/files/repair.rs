//! Checking and repairing one namespace's part of the store.

use std::collections::HashMap;

use futures::{StreamExt, stream};
use gleaner_common::wording::{count, size};
use gleaner_files::{Chunk, Entry, File, Name, Tree};
use object_store::path::Path;

use super::{Error, NamespaceStore, journal::Change, namespace_store::State};
use crate::{Audit, Store, mirrored::both_copies_lost};

const CHUNKS_AT_ONCE: usize = 8;
const LOST_AND_FOUND: &str = "lost+found";

impl NamespaceStore {
    /// Loads a namespace whose catalog has lost entries, and writes a new catalog of all that can be saved.
    pub(super) async fn salvage_catalog(
        store: &Store,
        folder: Path,
        quota: u64,
        audit: &mut Audit,
    ) -> Result<Self, Error> {
        let (namespace, lost) = Self::load_readable(store, folder, quota).await?;
        let Some(lost) = lost else { return Ok(namespace) };
        let mut state = namespace.state.lock().await;
        let State { chunks, catalog, artifacts } = &mut *state;
        // If a lost entry held a removal, a path may now be both a file and a folder.
        let tree = &catalog.tree;
        let clashing = tree.iter().filter(|(name, entry)| tree.check_room(name, entry).is_err());
        let clashing: Vec<_> = clashing.map(|(name, _)| name.clone()).collect();
        catalog.apply(Change { removed: clashing, ..Change::default() }, chunks);

        // Each job keeps a record of its delivered outputs, from which their names can be recovered.
        let mut named = 0;
        for (name, entry) in artifacts.delivered().flat_map(Tree::iter) {
            let is_free =
                catalog.tree.get(name).is_none() && catalog.tree.check_room(name, entry).is_ok();
            if is_free && entry.file().is_some_and(|file| chunks.has_file(file)) {
                catalog.apply(Change::adding(name.clone(), entry.clone()), chunks);
                named += 1;
            }
        }
        let nameless = chunks.unreferenced();
        for &Chunk { digest, length } in &nameless {
            let file = File { size: length, mode: 0o644, modified: 0, digests: vec![digest] };
            let name = Name::new(format!("{LOST_AND_FOUND}/{digest}"))
                .map_err(gleaner_files::TreeError::from)?;
            catalog.apply(Change::adding(name, Entry::File(file)), chunks);
        }
        catalog.compact().await?;
        let loss = format!(
            "The changes in the lost entries are undone. The jobs' records restored {}. \
            Content whose file names are lost is in the namespace's folder {LOST_AND_FOUND}: {}, in pieces of up to 1 MiB.",
            count(named, "output file"),
            size(nameless.iter().map(|chunk| chunk.length).sum()),
        );
        audit.lossy(both_copies_lost(&lost), &loss);
        drop(state);
        Ok(namespace)
    }

    pub(super) async fn audit(&self, audit: &mut Audit) -> Result<(), Error> {
        self.audit_chunks(audit).await?;
        let damaged = {
            let State { chunks, catalog, artifacts } = &mut *self.state.lock().await;
            catalog.audit(audit).await?;
            artifacts.audit(audit, chunks).await?;
            let damaged = catalog.tree.files().filter(|(_, file)| !chunks.has_file(file));
            damaged.map(|(name, file)| (name.clone(), file.clone())).collect::<Vec<_>>()
        };
        for (name, file) in damaged {
            let problem = format!("The file {name:?} in {} is damaged.", self.folder);
            let loss =
                if audit.repairs { self.remove_damaged(name, file).await? } else { String::new() };
            audit.lossy(problem, &loss);
        }
        Ok(())
    }

    /// Drops each chunk that is missing or does not match its hash.
    async fn audit_chunks(&self, audit: &mut Audit) -> Result<(), Error> {
        let expected = self.state.lock().await.chunks.stored();
        let mut objects = self.store.objects_in(&self.chunk_folder()).await?;
        // A quick check reads the most recently modified objects first.
        objects.sort_by_key(|object| std::cmp::Reverse(object.last_modified));
        let listed =
            objects.into_iter().map(|it| (it.location, (it.size, audit.may_read(it.size))));
        let listed: HashMap<_, _> = listed.collect();
        let is_to_be_read = |chunk: &Chunk| {
            listed
                .get(&self.path(chunk.digest))
                .is_none_or(|&(size, may_read)| may_read || size != chunk.length)
        };
        let suspects: Vec<_> = expected.into_iter().filter(is_to_be_read).collect();
        let mut reads = stream::iter(suspects)
            .map(|chunk| self.read_one(chunk))
            .buffer_unordered(CHUNKS_AT_ONCE);
        while let Some(read) = reads.next().await {
            match read {
                Ok(_) | Err(Error::Damaged(_)) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Returns the first unused name among `NAME.damaged`, `NAME.2.damaged` and so on.
    async fn free_name_beside(&self, name: &Name) -> Option<Name> {
        let tree = &self.state.lock().await.catalog.tree;
        let numbered = (2..).map(|number| format!("{number}.damaged"));
        let endings = ["damaged".to_owned()].into_iter().chain(numbered);
        let mut names =
            endings.map_while(|ending| Name::new(name.as_path().with_added_extension(ending)).ok());
        names.find(|name| tree.at(name).next().is_none())
    }

    /// Removes a damaged file, and saves any intact chunks under a new name. Returns a sentence that reports the result.
    async fn remove_damaged(&self, name: Name, mut file: File) -> Result<String, Error> {
        let original = Entry::File(file.clone());
        let lost: Vec<_> = {
            let chunks = &self.state.lock().await.chunks;
            original.chunks().enumerate().filter(|&(_, it)| !chunks.has(it)).collect()
        };
        let rest = self.free_name_beside(&name).await.filter(|_| lost.len() < file.digests.len());
        let (mut added, mut sentence) = (Tree::default(), "It is removed.".to_owned());

        if let Some(rest) = rest {
            for &(index, Chunk { length, .. }) in &lost {
                let zeros = vec![0; length.try_into().unwrap_or_default()];
                file.digests[index] = Chunk::of(&zeros).digest;
                self.write(vec![zeros.into()]).await?;
            }
            let bytes = size(lost.iter().map(|(_, chunk)| chunk.length).sum());
            sentence =
                format!("The intact parts are saved as {rest:?}, with zeros in place of {bytes}.");
            added.insert(rest, Entry::File(file));
        }
        let mut state = self.state.lock().await;
        if state.catalog.tree.get(&name) != Some(&original) {
            return Ok("It was replaced during the repair.".to_owned());
        }
        state.commit(vec![name], added).await?;
        Ok(sentence)
    }
}
