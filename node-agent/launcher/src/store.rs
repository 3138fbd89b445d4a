//! The launcher's client for the store, which it reaches through the broker. Requests wait while the broker is unreachable.

use std::{cell::Cell, sync::Arc, time::Duration};

use gleaner_files::Unpacker;
use gleaner_protocol::{
    broker::FromLauncher,
    files::{HostRequest, MOST_CONNECTIONS, MOST_TRANSFER_TRIES, Part, Reply, Request},
    wire,
};
use tokio::{
    sync::Semaphore,
    time::{Instant, sleep},
};

use crate::{
    transfer::{self, FileLink, Source, TransferError},
    uplink::Broker,
};

const RETRY_PAUSE: Duration = Duration::from_millis(500);
/// How long to keep retrying while the broker reports that the store is unavailable.
const UNAVAILABLE_LIMIT: Duration = Duration::from_mins(10);

/// Limits the connections to the broker. A sweep's host may have more slots than this, and its tasks then take turns.
static CONNECTIONS: Semaphore = Semaphore::const_new(MOST_CONNECTIONS);

#[derive(Clone, Copy)]
pub struct StoreClient<'a>(pub Broker<'a>);

impl StoreClient<'_> {
    pub async fn part(self, request: HostRequest) -> Result<Part, TransferError> {
        self.with_retries(async |link, _| {
            match transfer::ask(link, Request::Host(request.clone())).await? {
                Reply::Part(part) => Ok(part),
                other => Err(TransferError::from_reply(other)),
            }
        })
        .await
    }

    pub async fn download(
        self,
        unpacker: &Arc<Unpacker>,
        on_arrival: impl Fn(),
    ) -> Result<(), TransferError> {
        self.with_retries(async |link, left| {
            left.set(unpacker.lacking().len());
            transfer::download(link, unpacker, Duration::MAX, &on_arrival).await
        })
        .await
    }

    /// Stores a part, and uploads the chunks of it that the store lacks.
    pub async fn upload(self, request: HostRequest, source: &Source) -> Result<(), TransferError> {
        self.with_retries(async |link, left| {
            for _ in 0..MOST_TRANSFER_TRIES {
                match transfer::ask(link, Request::Host(request.clone())).await? {
                    Reply::Done => return Ok(()),
                    Reply::Lacking(chunks) => {
                        left.set(chunks.len());
                        transfer::upload(link, &chunks, source).await?;
                    }
                    other => return Err(TransferError::from_reply(other)),
                }
            }
            Err(TransferError::Unavailable("the store keeps losing the uploaded data".to_owned()))
        })
        .await
    }

    /// Runs `work` on a new connection, and retries if the connection is lost or the store is unavailable. `work` records how many
    /// chunks are left. Any progress restarts `UNAVAILABLE_LIMIT`.
    async fn with_retries<T>(
        self,
        work: impl AsyncFn(&mut FileLink, &Cell<usize>) -> Result<T, TransferError>,
    ) -> Result<T, TransferError> {
        let (left, mut unavailable_since) = (Cell::new(usize::MAX), None);
        loop {
            let before = left.get();
            let attempt = async {
                let _permit = CONNECTIONS.acquire().await;
                let link = self.0.connect(FromLauncher::Files).await?;
                work(&mut wire::into_file_link(link), &left).await
            };
            let result = attempt.await;
            unavailable_since.take_if(|_| left.get() < before);
            match result {
                Err(TransferError::Lost(_)) => {}
                Err(TransferError::Unavailable(_))
                    if unavailable_since.get_or_insert_with(Instant::now).elapsed()
                        < UNAVAILABLE_LIMIT => {}
                result => return result,
            }
            sleep(RETRY_PAUSE).await;
        }
    }
}
