//! Small questions about any object's metadata.

use kube::{Resource, runtime::reflector::ObjectRef};

pub fn is_being_deleted(object: &impl Resource) -> bool {
    object.meta().deletion_timestamp.is_some()
}

/// The key of the object called `name` in the namespace of `other`.
pub fn key_in_namespace_of<K: Resource<DynamicType = ()>>(
    other: &impl Resource,
    name: &str,
) -> ObjectRef<K> {
    let mut key = ObjectRef::new(name);
    key.namespace.clone_from(&other.meta().namespace);
    key
}

pub fn is_owned_by(object: &impl Resource, owner: &impl Resource) -> bool {
    let mut owners = object.meta().owner_references.iter().flatten();
    owners.any(|reference| Some(&reference.uid) == owner.meta().uid.as_ref())
}
