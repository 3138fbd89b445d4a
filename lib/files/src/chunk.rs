//! The pieces in which content is stored and sent.

use std::{fmt, str::FromStr};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

/// The length of every chunk of a file except the last. It is part of the store's format.
pub const CHUNK: u64 = 1 << 20;
/// The maximum number of chunks that are sent together.
const MOST_IN_A_BATCH: usize = 64;

/// The BLAKE3 hash of a chunk.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "Bytes", into = "Bytes")]
pub struct Digest([u8; blake3::OUT_LEN]);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Chunk {
    pub digest: Digest,
    pub length: u64,
}

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        Self(blake3::hash(bytes).into())
    }
}

impl Chunk {
    pub fn of(bytes: &[u8]) -> Self {
        Self { digest: Digest::of(bytes), length: bytes.len() as u64 }
    }
}

/// Splits chunks into consecutive batches, each with at most [`CHUNK`] bytes in total.
pub fn batches(mut chunks: &[Chunk]) -> impl Iterator<Item = &[Chunk]> {
    std::iter::from_fn(move || {
        let mut length = 0_u64;
        let fitting = chunks.iter().take(MOST_IN_A_BATCH).take_while(|chunk| {
            length = length.saturating_add(chunk.length);
            length <= CHUNK
        });
        chunks.split_off(..fitting.count().max(1))
    })
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        blake3::Hash::from(self.0).fmt(f)
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for Digest {
    type Err = blake3::HexError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        blake3::Hash::from_hex(text).map(|hash| Self(hash.into()))
    }
}

impl TryFrom<Bytes> for Digest {
    type Error = std::array::TryFromSliceError;

    fn try_from(bytes: Bytes) -> Result<Self, Self::Error> {
        bytes[..].try_into().map(Self)
    }
}

impl From<Digest> for Bytes {
    fn from(digest: Digest) -> Self {
        Self::copy_from_slice(&digest.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_chunks_travel_together_and_whole_ones_alone() {
        let lengths = [CHUNK, 1, CHUNK - 1, CHUNK].into_iter().chain([1; 65]);
        let chunks: Vec<_> = lengths.map(|length| Chunk { length, ..Chunk::of(b"") }).collect();
        assert_eq!(batches(&chunks).map(<[_]>::len).collect::<Vec<_>>(), [1, 2, 1, 64, 1]);
    }
}
