//! Objects that say whether they are whole: CBOR, followed by its BLAKE3 hash.

use bytes::Bytes;
use futures::{Stream, StreamExt, stream};
use gleaner_protocol::wire;
use object_store::{ObjectMeta, ObjectStoreExt, path::Path};
use serde::{Serialize, de::DeserializeOwned};

use super::Error;
use crate::store::Store;

const READS_AT_ONCE: usize = 16;

impl Store {
    /// Gives the object's length.
    pub(in crate::store) async fn put_sealed(
        &self,
        path: &Path,
        value: &impl Serialize,
    ) -> Result<u64, Error> {
        let body = wire::encode(value).map_err(|_| Error::Unexpected("it cannot be encoded"))?;
        let seal = Bytes::copy_from_slice(blake3::hash(&body).as_bytes());
        let length = body.len() + seal.len();
        self.0.put(path, [body, seal].into_iter().collect()).await?;
        Ok(length as u64)
    }

    /// In the same order, each with its value unless it is damaged.
    pub(super) fn read_sealed<T: DeserializeOwned>(
        &self,
        objects: Vec<ObjectMeta>,
    ) -> impl Stream<Item = Result<(ObjectMeta, Option<T>), Error>> + Unpin {
        let read = move |object: ObjectMeta| async move {
            let value = unseal(&self.read(&object.location).await?.unwrap_or_default());
            Ok((object, value))
        };
        stream::iter(objects).map(read).buffered(READS_AT_ONCE)
    }
}

pub(in crate::store) fn unseal<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    let whole = bytes.split_last_chunk().filter(|(body, seal)| blake3::hash(body) == **seal);
    whole.and_then(|(body, _)| wire::decode(body).ok())
}
