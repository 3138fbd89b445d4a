//! Objects that are stored twice, because much else depends on them: catalogs, the ledger, sweeps' plans, and who owns which files.
//!
//! The original is written before the copy and removed after it. So a copy without its original proves a loss.

use bytes::Bytes;
use object_store::{Result, path::Path};
use tracing::warn;

use crate::{Store, audit::Audit};

pub struct Mirrored {
    pub original: Path,
    pub copy: Path,
}

pub enum MirroredRead<T> {
    /// Neither object exists.
    Absent,
    /// Neither object can be read, and at least one exists.
    Lost,
    Found {
        value: T,
        bytes: Bytes,
        /// The path of the copy that is missing or damaged, if any.
        fault: Option<Path>,
    },
}

impl Mirrored {
    /// The copy lies beside the original, as `NAME.copy`.
    pub fn at(path: &str) -> Self {
        Self { original: path.into(), copy: format!("{path}.copy").into() }
    }
}

pub fn one_copy_lost(path: &Path) -> String {
    format!("{path} is missing or damaged, but its second copy is intact.")
}

pub fn both_copies_lost(path: &Path) -> String {
    format!("{path} is missing or damaged, and has no intact copy.")
}

impl Store {
    /// Writes both copies. The write succeeds once the original is stored.
    pub async fn put_mirrored(&self, object: &Mirrored, bytes: Bytes) -> Result<()> {
        self.put(&object.original, bytes.clone()).await?;
        self.put_copy(object, bytes).await;
        Ok(())
    }

    /// Reads the original, or else the copy. Nothing else may write the object meanwhile.
    ///
    /// A missing or outdated copy is rewritten, since a crash between the two writes leaves the copy in that state.
    pub async fn read_mirrored<T>(
        &self,
        object: &Mirrored,
        parse: impl Fn(&[u8]) -> Option<T>,
    ) -> Result<MirroredRead<T>> {
        let (original, copy) =
            tokio::try_join!(self.read(&object.original), self.read(&object.copy))?;
        let parsed = |bytes: &Option<Bytes>| Some((parse(bytes.as_ref()?)?, bytes.clone()?));
        if let Some((value, bytes)) = parsed(&original) {
            let is_damaged = copy != original && copy.is_some() && parsed(&copy).is_none();
            if copy != original && !is_damaged {
                self.put_copy(object, bytes.clone()).await;
            }
            return Ok(MirroredRead::Found {
                value,
                bytes,
                fault: is_damaged.then(|| object.copy.clone()),
            });
        }
        Ok(match parsed(&copy) {
            Some((value, bytes)) => {
                MirroredRead::Found { value, bytes, fault: Some(object.original.clone()) }
            }
            None if original.is_none() && copy.is_none() => MirroredRead::Absent,
            None => MirroredRead::Lost,
        })
    }

    /// Audits an object that is stored twice. A repair rewrites the faulty copy from the intact copy.
    pub async fn audit_mirrored<T>(
        &self,
        audit: &mut Audit,
        object: &Mirrored,
        parse: impl Fn(&[u8]) -> Option<T>,
    ) -> Result<MirroredRead<T>> {
        let reading = self.read_mirrored(object, parse).await?;
        if let MirroredRead::Found { bytes, fault: Some(path), .. } = &reading {
            if audit.repairs {
                self.put(path, bytes.clone()).await?;
            }
            audit.repairable(one_copy_lost(path));
        }
        Ok(reading)
    }

    async fn put_copy(&self, object: &Mirrored, bytes: Bytes) {
        if let Err(cause) = self.put(&object.copy, bytes).await {
            warn!(path = %object.copy, %cause, "cannot store a second copy");
        }
    }
}
