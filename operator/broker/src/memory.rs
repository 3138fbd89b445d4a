//! Bounds the operator's memory that one namespace's messages take, from its users and its jobs together.
//!
//! A message is not read until there is room for it, so a namespace that sends too much only slows itself.

use std::{collections::HashMap, io, sync::Arc, time::Duration};

use bytes::Bytes;
use gleaner_files::CHUNK;
use gleaner_protocol::{files::LARGEST_MESSAGE, wire};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};

const BYTES_PER_NAMESPACE: usize = 4 * LARGEST_MESSAGE;
/// The timeout for transferring a message, to which each 128 KiB adds a second. It frees the memory of a launcher that is frozen
/// in the middle of a message.
const TRANSFER_LIMIT: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct MemoryBudgets(Mutex<HashMap<String, MemoryBudget>>);

#[derive(Clone)]
pub struct MemoryBudget(Arc<Semaphore>);

pub type MemoryPermit = OwnedSemaphorePermit;

impl MemoryBudgets {
    pub fn of(&self, namespace: &str) -> MemoryBudget {
        let mut all = self.0.lock();
        all.retain(|_, budget| Arc::strong_count(&budget.0) > 1);
        let new = || MemoryBudget(Semaphore::new(BYTES_PER_NAMESPACE).into());
        all.entry(namespace.to_owned()).or_insert_with(new).clone()
    }
}

impl MemoryBudget {
    /// Waits until the budget has room for a message of at most `length` bytes, and at least for a reply of one batch of chunks.
    pub async fn reserve(&self, length: u64) -> MemoryPermit {
        let bytes = length.clamp(2 * CHUNK, LARGEST_MESSAGE as u64);
        let permits = bytes.try_into().expect("the largest message is far below 4 GiB");
        self.0.clone().acquire_many_owned(permits).await.expect("the semaphore is never closed")
    }

    /// Reads a launcher's next message, or None at the end of the connection.
    pub async fn receive<T: DeserializeOwned>(
        &self,
        reader: &mut (impl AsyncRead + Unpin),
    ) -> io::Result<Option<(T, MemoryPermit)>> {
        let length = match reader.read_u32().await {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(None),
            length => length?,
        };
        if length as usize > LARGEST_MESSAGE {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let permit = self.reserve(length.into()).await;
        let mut bytes = vec![0; length as usize];
        timeout(time_for(&bytes), reader.read_exact(&mut bytes)).await??;
        Ok(Some((wire::decode_message(&bytes)?, permit)))
    }
}

/// Writes a message to a launcher directly, so that no buffer stays allocated afterwards.
pub async fn send(writer: &mut (impl AsyncWrite + Unpin), message: &[u8]) -> io::Result<()> {
    let sending = async {
        writer.write_u32(message.len().try_into().map_err(io::Error::other)?).await?;
        writer.write_all(message).await?;
        writer.flush().await
    };
    timeout(time_for(message), sending).await?
}

/// Returns the same bytes, which hold `permit` until their last clone is dropped.
pub fn holding(bytes: Bytes, permit: MemoryPermit) -> Bytes {
    struct Held(Bytes, #[expect(dead_code, reason = "it is only held")] MemoryPermit);
    impl AsRef<[u8]> for Held {
        fn as_ref(&self) -> &[u8] {
            &self.0
        }
    }
    Bytes::from_owner(Held(bytes, permit))
}

fn time_for(message: &[u8]) -> Duration {
    TRANSFER_LIMIT + Duration::from_secs(message.len() as u64 >> 17)
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn messages_that_never_end_take_only_their_own_namespaces_room_and_not_for_ever() {
        let budgets = MemoryBudgets::default();
        let (mut senders, mut readers) = (Vec::new(), tokio::task::JoinSet::new());
        for _ in 0..BYTES_PER_NAMESPACE / LARGEST_MESSAGE {
            let ((mut sender, mut receiver), budget) =
                (tokio::io::duplex(16), budgets.of("greedy"));
            sender.write_u32(LARGEST_MESSAGE.try_into().unwrap()).await.unwrap();
            senders.push(sender);
            readers.spawn(async move { budget.receive::<()>(&mut receiver).await.is_err() });
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
        let has_room = |namespace| budgets.of(namespace).reserve(0).now_or_never().is_some();
        assert_eq!(["greedy", "other"].map(has_room), [false, true]);
        assert!(readers.join_all().await.into_iter().all(|has_failed| has_failed));
        assert!(has_room("greedy"));
    }
}
