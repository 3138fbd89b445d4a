//! An object from a watch, or the reason why it cannot be decoded.
//!
//! kube's own `DeserializeGuard` copies each object twice, including its managed fields.
//! That is too expensive while the operator lists everything at startup.

use std::borrow::Cow;

use kube::{Resource, api::ObjectMeta};
use serde::{
    Deserialize, Deserializer,
    de::{DeserializeOwned, Error, IgnoredAny},
};
use serde_json::{Map, Value};

/// The managed fields are dropped during decoding.
#[derive(Clone, Debug)]
pub struct Parsed<K>(pub Result<K, Unreadable>);

#[derive(Clone, Debug)]
pub struct Unreadable {
    pub metadata: ObjectMeta,
    pub cause: String,
}

#[derive(Deserialize)]
struct Object {
    metadata: Metadata,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Deserialize)]
struct Metadata {
    #[serde(default, rename = "managedFields")]
    _managed_fields: IgnoredAny,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

impl<'de, K: DeserializeOwned> Deserialize<'de> for Parsed<K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Object { metadata, rest } = Object::deserialize(deserializer)?;
        let mut object = Value::from(rest);
        object["metadata"] = metadata.rest.into();
        Ok(Self(match K::deserialize(&object) {
            Ok(object) => Ok(object),
            Err(cause) => {
                let metadata =
                    ObjectMeta::deserialize(&object["metadata"]).map_err(D::Error::custom)?;
                Err(Unreadable { metadata, cause: cause.to_string() })
            }
        }))
    }
}

impl<K: Resource> Resource for Parsed<K> {
    type DynamicType = K::DynamicType;
    type Scope = K::Scope;

    fn kind(dynamic: &Self::DynamicType) -> Cow<'_, str> {
        K::kind(dynamic)
    }

    fn group(dynamic: &Self::DynamicType) -> Cow<'_, str> {
        K::group(dynamic)
    }

    fn version(dynamic: &Self::DynamicType) -> Cow<'_, str> {
        K::version(dynamic)
    }

    fn plural(dynamic: &Self::DynamicType) -> Cow<'_, str> {
        K::plural(dynamic)
    }

    fn meta(&self) -> &ObjectMeta {
        self.0.as_ref().map_or_else(|unreadable| &unreadable.metadata, K::meta)
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        self.0.as_mut().map_or_else(|unreadable| &mut unreadable.metadata, K::meta_mut)
    }
}
