//! The list of namespaces that have used the store, with no I/O.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::backend::random_id;

/// The placeholder UID of a namespace that was deleted before the store recorded UIDs.
const UNKNOWN_UID: &str = "unknown";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Registry {
    /// Keyed by namespace name. Each list has the oldest owner first.
    owners: BTreeMap<String, Vec<Owner>>,
    /// The ledger applies these renames in order, so that a namespace's charges follow its files.
    pub renames: Vec<Rename>,
}

/// One namespace, from its creation to its deletion.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Owner {
    pub name: String,
    uid: String,
    /// The folder under `namespaces/`. It is `NAME` for the first owner of a name, and `NAME.UID` for later owners.
    pub folder: String,
    pub state: OwnerState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum OwnerState {
    Live,
    /// The namespace has been deleted, and its files and charges are orphans.
    Deleted,
    /// A later namespace of the same name has taken its files and charges.
    Adopted,
}

/// Moves charges from one name in the ledger to another. A live namespace is listed by name, and a deleted one by its id.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rename {
    /// A unique key, which lets the ledger apply the rename only once.
    pub key: String,
    pub from: String,
    pub to: String,
}

impl Owner {
    /// Returns `NAME.UID`, which is never a valid namespace name.
    pub fn id(&self) -> String {
        format!("{}.{}", self.name, self.uid)
    }
}

impl Registry {
    /// Adds an owner for a folder that was found in the store. `uid` identifies the namespace that owns the folder, if known.
    pub fn add_found(&mut self, folder: &str, uid: Option<String>) {
        let (name, uid) = match folder.split_once('.') {
            Some((name, uid)) => (name, uid.to_owned()),
            None => (folder, uid.unwrap_or_else(|| UNKNOWN_UID.to_owned())),
        };
        // `observe` then finds out whether the namespace exists.
        let state = if name == folder { OwnerState::Live } else { OwnerState::Deleted };
        let owner = Owner { name: name.to_owned(), uid, folder: folder.to_owned(), state };
        self.owners.entry(name.to_owned()).or_default().push(owner);
    }

    pub fn all(&self) -> impl Iterator<Item = &Owner> {
        self.owners.values().flatten()
    }

    pub fn live(&self, name: &str) -> Option<&Owner> {
        self.owners.get(name)?.iter().find(|owner| owner.state == OwnerState::Live)
    }

    /// Whether the live owner of `name` has this UID. A `uid` of None means that the namespace does not exist.
    pub fn agrees(&self, name: &str, uid: Option<&str>) -> bool {
        self.live(name).map(|owner| &*owner.uid) == uid
    }

    /// Records the current UID of the namespace `name`. A `uid` of None means that the namespace does not exist.
    pub fn observe(&mut self, name: &str, uid: Option<&str>) {
        if self.agrees(name, uid) {
            return;
        }
        let owners = self.owners.entry(name.to_owned()).or_default();
        if let Some(gone) = owners.iter_mut().find(|owner| owner.state == OwnerState::Live) {
            gone.state = OwnerState::Deleted;
            self.renames.push(Rename::new(name.to_owned(), gone.id()));
        }
        let Some(uid) = uid else { return };
        // A restore of etcd can bring a namespace back.
        if let Some(back) =
            owners.iter_mut().find(|it| it.uid == uid && it.state == OwnerState::Deleted)
        {
            back.state = OwnerState::Live;
            self.renames.push(Rename::new(back.id(), name.to_owned()));
            return;
        }
        let folder = if owners.is_empty() { name.to_owned() } else { format!("{name}.{uid}") };
        owners.retain(|owner| owner.folder != folder);
        owners.push(Owner {
            name: name.to_owned(),
            uid: uid.to_owned(),
            folder,
            state: OwnerState::Live,
        });
    }

    pub fn adopt(&mut self, orphan: &Owner) {
        let mut owners = self.owners.get_mut(&orphan.name).into_iter().flatten();
        if let Some(owner) = owners.find(|owner| *owner == orphan) {
            owner.state = OwnerState::Adopted;
            self.renames.push(Rename::new(owner.id(), owner.name.clone()));
        }
    }
}

impl Rename {
    pub fn apply_to(&self, name: &mut String) {
        if *name == self.from {
            name.clone_from(&self.to);
        }
    }

    fn new(from: String, to: String) -> Self {
        Self { key: random_id(), from, to }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn renames(registry: &Registry) -> Vec<String> {
        registry.renames.iter().map(|it| format!("{} > {}", it.from, it.to)).collect()
    }

    #[test]
    fn a_new_namespace_gets_nothing_of_an_earlier_one_and_a_restored_one_gets_its_own_back() {
        let mut registry = Registry::default();
        let folders = ["1", "2", "1"].map(|uid| {
            registry.observe("n", Some(uid));
            registry.live("n").unwrap().folder.clone()
        });
        assert_eq!(folders, ["n", "n.2", "n"]);
        assert_eq!(renames(&registry), ["n > n.1", "n > n.2", "n.1 > n"]);
    }

    #[test]
    fn a_folder_that_is_found_goes_to_a_namespace_only_if_that_is_known_to_own_it() {
        let mut registry = Registry::default();
        registry.add_found("migrated", Some("1".into()));
        registry.add_found("unproven", None);
        registry.add_found("named.1", None);
        let folders = ["migrated", "unproven", "named"].map(|name| {
            registry.observe(name, Some("1"));
            registry.live(name).unwrap().folder.clone()
        });
        assert_eq!(folders, ["migrated", "unproven.1", "named.1"]);
    }
}
