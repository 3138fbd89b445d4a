//! Each namespace's files: the tree that its users see, and what its jobs keep beside that.
//!
//! ```text
//! namespaces/NAME/chunks/XX/DIGEST    content, shared by all that follows
//! namespaces/NAME/catalog/NUMBER      changes to the tree, in order
//! namespaces/NAME/jobs/UID/SHELF      a job's inputs, a part of a checkpoint or of the outputs, or the outputs' names
//! ```
//!
//! Chunks are written first, and one object then makes them files. So every write is all or nothing.

mod catalog;
mod checkpoints;
mod chunks;
mod outputs;
mod results;
pub(super) mod sealed;
mod shelves;
mod space;
#[cfg(test)]
mod tests;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
};

pub use checkpoints::Saved;
use gleaner_files::{Digest, Name, TreeError};
pub use outputs::Delivery;
pub use results::{Packer, Results};
pub use shelves::{Life, Shelf};
pub use space::Space;
use tokio::sync::OnceCell;

use super::{Store, backend};
use crate::{settings::Quotas, words::size};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Tree(#[from] TreeError),
    #[error("the store has no {0:?}")]
    NotFound(Name),
    #[error("{0:?} is a folder; remove it with --recursive")]
    IsFolder(Name),
    #[error(
        "this takes {} more, and the namespace has {} left of its quota of {}; remove files or finished jobs",
        size(*needed), size(*left), size(*quota)
    )]
    Quota { needed: u64, left: u64, quota: u64 },
    #[error(
        "unfinished uploads take as much as the namespace's whole quota; they are cleared after ten minutes"
    )]
    TooMuchLoose,
    #[error("a namespace holds at most {} files; remove some", catalog::MOST_FILES)]
    TooManyFiles,
    #[error("the store is full; remove files, or ask the administrator for more room")]
    Full,
    #[error("the chunk {0} is damaged or gone")]
    Damaged(Digest),
    #[error("the store's object {0} is damaged; the administrator has to restore it")]
    DamagedCatalog(String),
    #[error("{0}")]
    Unexpected(&'static str),
    #[error("the store does not answer: {0}")]
    Unavailable(object_store::Error),
}

impl Error {
    /// Whether it is the store's own trouble, which a job's results wait out.
    pub fn may_pass(&self) -> bool {
        matches!(self, Self::Unavailable(_) | Self::Full)
    }
}

impl From<object_store::Error> for Error {
    fn from(error: object_store::Error) -> Self {
        if backend::is_full(&error) { Self::Full } else { Self::Unavailable(error) }
    }
}

pub struct Files {
    store: Store,
    quotas: Quotas,
    spaces: Mutex<HashMap<String, Arc<OnceCell<Arc<Space>>>>>,
}

impl Files {
    pub fn new(store: Store, quotas: Quotas) -> Self {
        Self { store, quotas, spaces: Mutex::default() }
    }

    /// It is read from the store when it is first asked for.
    pub async fn space(&self, namespace: &str) -> Result<Arc<Space>, Error> {
        let cell = {
            let mut spaces = self.spaces.lock().unwrap_or_else(PoisonError::into_inner);
            spaces.entry(namespace.to_owned()).or_default().clone()
        };
        let load = async || {
            Space::load(&self.store, namespace, self.quotas.of(namespace)).await.map(Arc::new)
        };
        cell.get_or_try_init(load).await.cloned()
    }

    /// Only if that takes no reading.
    pub fn loaded(&self, namespace: &str) -> Option<Arc<Space>> {
        self.spaces.lock().unwrap_or_else(PoisonError::into_inner).get(namespace)?.get().cloned()
    }

    /// Those that have anything in the store.
    pub async fn namespaces(&self) -> Result<Vec<String>, Error> {
        Ok(self.store.folders_in(&"namespaces".into()).await?)
    }
}
