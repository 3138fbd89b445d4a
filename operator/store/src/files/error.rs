//! Why an operation on a namespace's files has failed.

use gleaner_common::wording::size;
use gleaner_files::{Digest, Name, TreeError};
use object_store::path::Path;

use crate::backend;

/// The most entries in a namespace's tree.
pub const MOST_FILES: usize = 1_000_000;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Tree(#[from] TreeError),
    #[error("the store has no {0:?}")]
    NotFound(Name),
    #[error("{0:?} is a folder; remove it with --recursive")]
    IsFolder(Name),
    #[error(
        "these files need {} more, but the namespace has only {} left of its quota of {}; remove files or finished jobs",
        size(*needed), size(*left), size(*quota)
    )]
    Quota { needed: u64, left: u64, quota: u64 },
    #[error(
        "unfinished uploads use twice the namespace's quota; they are cleared after ten minutes"
    )]
    TooManyUnfinishedUploads,
    #[error(
        "a namespace holds at most {MOST_FILES} files, and fewer if their paths are long; remove files or finished jobs"
    )]
    TooManyFiles,
    #[error("the store is full; remove files, or ask the administrator for more space")]
    Full,
    #[error("the chunk {0} is damaged or missing")]
    Damaged(Digest),
    #[error(
        "the store's object {0} is missing or damaged; the administrator has to run `gleaner store repair`"
    )]
    DamagedObject(Path),
    #[error("the operator has not seen the namespace yet")]
    UnknownNamespace,
    #[error("{0}")]
    Unexpected(&'static str),
    #[error("the store does not answer: {0}")]
    Unavailable(object_store::Error),
}

impl Error {
    /// Whether the error is a fault of the store that may clear, so that storing a job's results should be retried.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Unavailable(_) | Self::UnknownNamespace) || self.needs_administrator()
    }

    /// Whether the error lasts until somebody frees space in the store, or repairs it.
    pub fn needs_administrator(&self) -> bool {
        matches!(self, Self::Full | Self::DamagedObject(_))
    }
}

impl From<object_store::Error> for Error {
    fn from(error: object_store::Error) -> Self {
        if backend::is_full(&error) { Self::Full } else { Self::Unavailable(error) }
    }
}
