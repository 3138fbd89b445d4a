//! Objects that say whether they are whole: CBOR, followed by its BLAKE3 hash.

use bytes::Bytes;
use gleaner_protocol::wire;
use serde::{Serialize, de::DeserializeOwned};

pub fn seal(value: &impl Serialize) -> Bytes {
    let mut bytes = Vec::from(wire::encode(value).expect("plain data can be written to memory"));
    bytes.extend(*blake3::hash(&bytes).as_bytes());
    bytes.into()
}

/// Returns None if the object is damaged.
pub fn unseal<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    let whole = bytes.split_last_chunk().filter(|(body, seal)| blake3::hash(body) == **seal);
    whole.and_then(|(body, _)| wire::decode(body).ok())
}
