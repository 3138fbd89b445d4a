//! Objects whose damage can be detected: the content is followed by its BLAKE3 hash.

use bytes::Bytes;
use gleaner_protocol::wire;
use serde::{Serialize, de::DeserializeOwned};

/// Encodes a value as CBOR with a checksum.
pub fn encode_with_checksum(value: &impl Serialize) -> Bytes {
    with_checksum(wire::encode(value).expect("plain data can be written to memory").into())
}

/// Returns None if the object is damaged.
pub fn decode_checked<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    wire::decode(without_checksum(bytes)?).ok()
}

pub fn with_checksum(mut content: Vec<u8>) -> Bytes {
    content.extend(*blake3::hash(&content).as_bytes());
    content.into()
}

/// Returns the content, or None if the checksum does not match.
pub fn without_checksum(bytes: &[u8]) -> Option<&[u8]> {
    let (content, checksum) = bytes.split_last_chunk()?;
    (blake3::hash(content) == *checksum).then_some(content)
}
