//! Which namespace owns which files and charges.
//!
//! A deleted namespace's name can be reused, so the store identifies a namespace by its UID.

mod registry;

use std::{collections::BTreeSet, sync::Arc};

use futures::stream::BoxStream;
use gleaner_common::published::Published;
pub use registry::{Owner, OwnerState, Registry, Rename};
use tokio::sync::Mutex;
use tracing::warn;

use crate::{
    Audit, Store,
    checksum::{decode_checked, encode_with_checksum},
    mirrored::{Mirrored, MirroredRead},
};

/// Returns the UID of the namespace that currently has the given name.
pub type UidLookup = Box<dyn Fn(&str) -> Option<String> + Send + Sync>;

pub struct Owners {
    store: Store,
    uid_of: UidLookup,
    /// Always matches the stored registry.
    registry: Published<Registry>,
    writing: Mutex<()>,
}

fn object() -> Mirrored {
    Mirrored::at("owners")
}

impl Owners {
    /// Loads the registry, or rebuilds it from the store's folders.
    ///
    /// `namespaces_to_migrate` is set for a store that has never recorded its owners, and lists the namespaces in its ledger.
    /// Such a store's files and charges go to the namespaces that currently have those names.
    pub async fn load(
        store: Store,
        uid_of: UidLookup,
        namespaces_to_migrate: Option<BTreeSet<String>>,
    ) -> object_store::Result<Self> {
        let mut registry = Registry::default();
        if let MirroredRead::Found { value, .. } =
            store.read_mirrored(&object(), decode_checked).await?
        {
            registry = value;
        } else {
            let is_migration = namespaces_to_migrate.is_some();
            if !is_migration {
                warn!(
                    "the store's list of namespace owners is lost; `gleaner store adopt` gives each namespace its files back"
                );
            }
            let mut folders = namespaces_to_migrate.unwrap_or_default();
            folders.extend(store.folders_in(&"namespaces".into()).await?);
            for folder in folders {
                registry.add_found(&folder, uid_of(&folder).filter(|_| is_migration));
            }
            store.put_mirrored(&object(), encode_with_checksum(&registry)).await?;
        }
        let owners =
            Self { store, uid_of, registry: Published::default(), writing: Mutex::default() };
        owners.registry.set(registry);
        Ok(owners)
    }

    pub fn registry(&self) -> Arc<Registry> {
        self.registry.read()
    }

    pub fn ticks(&self) -> BoxStream<'static, ()> {
        self.registry.ticks()
    }

    /// Returns the owner for the namespace of this name, or None if there is no such namespace.
    pub async fn current(&self, name: &str) -> object_store::Result<Option<Owner>> {
        self.observe(&[name]).await?;
        Ok(self.registry().live(name).cloned())
    }

    /// Records which namespaces have been deleted, and registers the namespaces in `in_use`.
    pub async fn refresh(&self, in_use: &[&str]) -> object_store::Result<()> {
        let registry = self.registry();
        let live = registry.all().filter(|owner| owner.state == OwnerState::Live);
        let names: Vec<_> = live.map(|owner| &*owner.name).chain(in_use.iter().copied()).collect();
        self.observe(&names).await
    }

    /// Records that an orphan's files have been adopted, which makes the ledger transfer its charges too.
    pub async fn mark_adopted(&self, orphan: &Owner) -> object_store::Result<()> {
        self.update(|registry| registry.adopt(orphan)).await
    }

    pub async fn audit(&self, audit: &mut Audit) -> object_store::Result<()> {
        let _writing = self.writing.lock().await;
        let reading =
            self.store.audit_mirrored(audit, &object(), decode_checked::<Registry>).await?;
        if !matches!(reading, MirroredRead::Found { .. }) {
            if audit.repairs {
                self.store.put_mirrored(&object(), encode_with_checksum(&self.registry())).await?;
            }
            audit.repairable(
                "Both copies of the object `owners` are missing or damaged.".to_owned(),
            );
        }
        Ok(())
    }

    async fn observe(&self, names: &[&str]) -> object_store::Result<()> {
        let known = self.registry();
        if names.iter().all(|name| known.agrees(name, (self.uid_of)(name).as_deref())) {
            return Ok(());
        }
        self.update(|registry| {
            for name in names {
                registry.observe(name, (self.uid_of)(name).as_deref());
            }
        })
        .await
    }

    async fn update(&self, change: impl FnOnce(&mut Registry)) -> object_store::Result<()> {
        let _writing = self.writing.lock().await;
        let mut registry = Registry::clone(&self.registry());
        change(&mut registry);
        if registry != *self.registry() {
            self.store.put_mirrored(&object(), encode_with_checksum(&registry)).await?;
            self.registry.set(registry);
        }
        Ok(())
    }
}
