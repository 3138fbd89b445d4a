//! The tree that a namespace's users see, kept as a journal of changes.
//!
//! Once the changes outweigh the tree, the next entry restates all of it, and the earlier ones go.

use std::borrow::Cow;

use futures::TryStreamExt;
use gleaner_files::{Name, Tree};
use gleaner_protocol::files::{Item, ItemKind};
use object_store::path::Path;
use serde::{Deserialize, Serialize};
use tracing::warn;

use super::{Error, chunks::Chunks};
use crate::store::Store;

pub const MOST_FILES: usize = 1_000_000;
/// What reading one more object is worth, in bytes.
const OBJECT_WEIGHT: u64 = 4 << 10;
const LEAST_WEIGHT: u64 = 64 * OBJECT_WEIGHT;

#[derive(Default, Serialize, Deserialize)]
pub struct Change<'a> {
    /// Each with all that is inside it.
    pub removed: Vec<Name>,
    pub added: Cow<'a, Tree>,
}

pub struct Catalog {
    pub tree: Tree,
    store: Store,
    folder: Path,
    /// The numbers of the entries that are stored.
    entries: std::ops::Range<u64>,
    /// Of the first entry, and of the others.
    weights: (u64, u64),
}

impl Catalog {
    pub async fn load(store: &Store, folder: Path, chunks: &mut Chunks) -> Result<Self, Error> {
        let mut objects = store.objects_in(&folder).await?;
        objects.sort_by(|a, b| a.location.cmp(&b.location));
        let mut catalog = Self {
            tree: Tree::default(),
            store: store.clone(),
            folder,
            entries: 0..0,
            weights: (0, 0),
        };
        let mut changes = store.read_sealed(objects);
        while let Some((object, change)) = changes.try_next().await? {
            let number = object.location.filename().and_then(|name| name.parse().ok());
            let (number, change) = number
                .zip(change)
                .ok_or_else(|| Error::DamagedCatalog(object.location.to_string()))?;
            catalog.count(number, object.size);
            catalog.apply(change, chunks);
        }
        Ok(catalog)
    }

    /// Whether a tree can be added, in place of the files of the same names.
    pub fn check_room(&self, added: &Tree) -> Result<(), Error> {
        let new = added.iter().filter(|(name, _)| self.tree.get(name).is_none());
        if self.tree.len() + new.count() > MOST_FILES {
            return Err(Error::TooManyFiles);
        }
        Ok(added.iter().try_for_each(|(name, entry)| self.tree.check_room(name, entry))?)
    }

    pub async fn commit(&mut self, change: Change<'_>, chunks: &mut Chunks) -> Result<(), Error> {
        let (number, path) = (self.entries.end, self.path(self.entries.end));
        let length = match self.store.put_sealed(&path, &change).await {
            Err(Error::Full) if change.added.is_empty() => {
                self.store.remove(vec!["reserve".into()]).await?;
                self.store.put_sealed(&path, &change).await?
            }
            written => written?,
        };
        self.count(number, length);
        self.apply(change, chunks);
        if self.weights.1 > self.weights.0.max(LEAST_WEIGHT)
            && let Err(cause) = self.restate().await
        {
            warn!(folder = %self.folder, %cause, "cannot shorten a catalog");
        }
        Ok(())
    }

    /// What is in a folder, or else the one entry of that name.
    pub fn list(&self, at: &Name) -> Result<Vec<Item>, Error> {
        let mut items = std::collections::BTreeMap::new();
        for (name, entry) in
            self.tree.at(at).filter(|(name, entry)| !(*name == at && entry.is_folder()))
        {
            let rest =
                name.within(at).filter(|rest| !rest.is_top()).unwrap_or_else(|| name.last_part());
            let folder = rest.folders().next();
            let kind = match entry.file() {
                _ if folder.is_some() || entry.is_folder() => ItemKind::Folder,
                Some(_) => ItemKind::File,
                None => ItemKind::Link,
            };
            let name = folder.unwrap_or(rest);
            let item =
                items.entry(name.clone()).or_insert(Item { name, kind, bytes: 0, modified: None });
            if let Some(file) = entry.file() {
                item.bytes += file.size;
                item.modified = item.modified.max(Some(file.modified / 1_000_000_000));
            }
        }
        if items.is_empty() && !self.tree.is_folder(at) {
            return Err(Error::NotFound(at.clone()));
        }
        Ok(items.into_values().collect())
    }

    fn apply(&mut self, Change { removed, added }: Change<'_>, chunks: &mut Chunks) {
        let inside = removed.iter().flat_map(|name| self.tree.at(name));
        let names: Vec<_> = inside.map(|(name, _)| name.clone()).collect();
        let mut dropped: Vec<_> = names.iter().filter_map(|name| self.tree.remove(name)).collect();
        for (name, entry) in added.into_owned() {
            chunks.hold(&entry);
            dropped.extend(self.tree.insert(name, entry));
        }
        for entry in &dropped {
            chunks.release(entry);
        }
    }

    async fn restate(&mut self) -> Result<(), Error> {
        let whole = Change { removed: vec![Name::default()], added: Cow::Borrowed(&self.tree) };
        let number = self.entries.end;
        let length = self.store.put_sealed(&self.path(number), &whole).await?;
        (self.entries.end, self.weights) = (number + 1, (length, 0));
        let earlier = (self.entries.start..number).map(|number| self.path(number));
        self.store.remove(earlier.collect()).await?;
        self.entries.start = number;
        Ok(())
    }

    fn count(&mut self, number: u64, length: u64) {
        if self.entries.is_empty() {
            (self.entries.start, self.weights) = (number, (length, 0));
        } else {
            self.weights.1 += length + OBJECT_WEIGHT;
        }
        self.entries.end = number + 1;
    }

    fn path(&self, number: u64) -> Path {
        self.folder.clone().join(format!("{number:012}"))
    }
}
