//! The stored form of a catalog: numbered changes, each stored twice.
//!
//! The numbers are consecutive from the last entry that holds the whole tree, so a gap reveals a lost entry. The object
//! `catalog-end` holds the number after the last entry, which reveals the loss of the newest entries too.

use std::{borrow::Cow, collections::BTreeSet, ops::Range};

use futures::{StreamExt, TryStreamExt, stream};
use gleaner_files::{Entry, Name, Tree};
use object_store::path::Path;
use serde::{Deserialize, Serialize};
use tracing::warn;

use super::Error;
use crate::{
    Store,
    checksum::{decode_checked, encode_with_checksum},
    mirrored::{Mirrored, MirroredRead},
};

const READS_AT_ONCE: usize = 16;

#[derive(Default, Serialize, Deserialize)]
pub struct Change<'a> {
    /// The paths that are removed, each with everything inside it.
    pub removed: Vec<Name>,
    pub added: Cow<'a, Tree>,
}

impl Change<'_> {
    pub fn adding(name: Name, entry: Entry) -> Self {
        Self { removed: Vec::new(), added: Cow::Owned([(name, entry)].into_iter().collect()) }
    }
}

#[derive(Clone)]
pub struct Journal {
    pub store: Store,
    /// The namespace's folder.
    pub folder: Path,
}

/// The result of reading the whole journal.
#[derive(Default)]
pub struct Scan {
    /// The range of entry numbers, starting at the first stored entry.
    pub numbers: Range<u64>,
    /// The first entry that the tree depends on and of which neither copy can be read.
    pub first_lost: Option<u64>,
    /// The missing or damaged objects whose other copy is intact.
    pub faults: Vec<Path>,
}

impl Journal {
    /// Calls `each` with every readable change in order, and with the length of its object.
    pub async fn scan(&self, mut each: impl FnMut(Change<'static>, u64)) -> Result<Scan, Error> {
        let mut numbers = BTreeSet::<u64>::new();
        for folder in self.folders() {
            let objects = self.store.objects_in(&folder).await?;
            numbers.extend(
                objects.iter().filter_map(|it| it.location.filename()?.parse::<u64>().ok()),
            );
        }
        let mut scan = Scan::default();
        scan.numbers.start = numbers.first().copied().unwrap_or(0);
        let mut entries =
            stream::iter(numbers).map(|number| self.read(number)).buffered(READS_AT_ONCE);
        while let Some((number, reading)) = entries.try_next().await? {
            if number > scan.numbers.end {
                scan.first_lost.get_or_insert(scan.numbers.end);
            }
            scan.numbers.end = number + 1;
            let MirroredRead::Found { value: change, bytes, fault } = reading else {
                scan.first_lost.get_or_insert(number);
                continue;
            };
            if change.removed.iter().any(Name::is_top) {
                (scan.first_lost, scan.faults) = (None, Vec::new());
            }
            scan.faults.extend(fault);
            each(change, bytes.len() as u64);
        }
        let recorded_end =
            self.store.read(&self.end_path()).await?.and_then(|bytes| decode_checked(&bytes));
        match recorded_end.unwrap_or(0) {
            end if end > scan.numbers.end => {
                scan.first_lost.get_or_insert(scan.numbers.end);
                scan.numbers.end = end;
            }
            end if end < scan.numbers.end => self.record_end(scan.numbers.end).await,
            _ => {}
        }
        Ok(scan)
    }

    /// Writes an entry, and returns the length of its object.
    pub async fn write(&self, number: u64, change: &Change<'_>) -> Result<u64, Error> {
        let bytes = encode_with_checksum(change);
        self.store.put_mirrored(&self.entry(number), bytes.clone()).await?;
        self.record_end(number + 1).await;
        Ok(bytes.len() as u64)
    }

    /// Writes `catalog-end`. A failure is only logged, because the entry is valid regardless and the next scan retries.
    async fn record_end(&self, end: u64) {
        if let Err(cause) = self.store.put(&self.end_path(), encode_with_checksum(&end)).await {
            warn!(folder = %self.folder, %cause, "cannot record the end of a catalog");
        }
    }

    fn end_path(&self) -> Path {
        self.folder.clone().join("catalog-end")
    }

    pub async fn remove(&self, numbers: Range<u64>) -> Result<(), Error> {
        let entries = numbers.map(|number| self.entry(number));
        let (originals, copies) = entries.map(|entry| (entry.original, entry.copy)).unzip();
        self.store.remove(copies).await?;
        Ok(self.store.remove(originals).await?)
    }

    pub fn entry(&self, number: u64) -> Mirrored {
        let [original, copy] = self.folders().map(|folder| folder.join(format!("{number:012}")));
        Mirrored { original, copy }
    }

    async fn read(&self, number: u64) -> Result<(u64, MirroredRead<Change<'static>>), Error> {
        Ok((number, self.store.read_mirrored(&self.entry(number), decode_checked).await?))
    }

    fn folders(&self) -> [Path; 2] {
        ["catalog", "catalog-copy"].map(|name| self.folder.clone().join(name))
    }
}
