//! Transfers chunks over one connection. Requests are pipelined: later requests are sent while a reply is being handled.

use std::{io, path::Path, pin::pin, sync::Arc, time::Duration};

use bytes::Bytes;
use futures::{SinkExt, Stream, StreamExt, TryStreamExt, stream};
use gleaner_files::{Chunk, Digest, DiskError, Reader, Tree, Unpacker, batches};
use gleaner_protocol::{
    files::{Reply, Request},
    wire::Link,
};

use crate::{awake, runtime::blocking};

pub type FileLink = Link<Reply, Request>;
/// Returns a chunk's bytes, verified against its hash. A call may block.
pub type Source = Arc<dyn Fn(Chunk) -> Result<Bytes, DiskError> + Send + Sync>;

#[derive(Debug, thiserror::Error)]
pub enum TransferError {
    /// A retry on a new connection may succeed.
    #[error("the connection was lost: {0}")]
    Lost(io::Error),
    #[error("{0}")]
    Unavailable(String),
    #[error("{0}")]
    Refused(String),
    #[error("a chunk is damaged in the store")]
    Damaged(Digest),
    #[error("the files are missing from the store")]
    Missing,
    #[error(transparent)]
    Disk(#[from] DiskError),
}

impl From<io::Error> for TransferError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::InvalidInput => {
                Self::Refused("the list of files is too long".to_owned())
            }
            _ => Self::Lost(error),
        }
    }
}

impl TransferError {
    /// Converts an error reply, or any unexpected reply.
    pub fn from_reply(reply: Reply) -> Self {
        match reply {
            Reply::Unavailable { why } => Self::Unavailable(why),
            Reply::Refused { why } => Self::Refused(why),
            Reply::Damaged(digest) => Self::Damaged(digest),
            Reply::Missing => Self::Missing,
            _ => Self::Refused("the reply does not match the request".to_owned()),
        }
    }
}

pub async fn ask(link: &mut FileLink, request: Request) -> Result<Reply, TransferError> {
    link.send(request).await?;
    next_reply(link, Duration::MAX).await
}

/// Requests each chunk that the unpacker lacks, once. Fails if the other side is silent for longer than `silence_limit`.
pub async fn download(
    link: &mut FileLink,
    unpacker: &Arc<Unpacker>,
    silence_limit: Duration,
    on_arrival: impl Fn(),
) -> Result<(), TransferError> {
    let lacking = unpacker.lacking();
    let requests = stream::iter(batches(&lacking)).map(|batch| Ok(Request::Read(batch.to_vec())));
    exchange(link, requests, batches(&lacking).count(), silence_limit, async |reply| {
        let Reply::Chunks(batch) = reply else { return Err(TransferError::from_reply(reply)) };
        let unpacker = unpacker.clone();
        blocking(move || batch.iter().try_for_each(|bytes| unpacker.write(bytes))).await?;
        on_arrival();
        Ok(())
    })
    .await?;
    match unpacker.lacking().len() {
        0 => Ok(()),
        left => Err(TransferError::Unavailable(format!("{left} chunks were damaged in transit"))),
    }
}

pub async fn upload(
    link: &mut FileLink,
    chunks: &[Chunk],
    source: &Source,
) -> Result<(), TransferError> {
    let requests = stream::iter(batches(chunks))
        .then(async |batch| Ok(Request::Write(read(source, batch.to_vec()).await?)));
    let is_done = async |reply| {
        if let Reply::Done = reply { Ok(()) } else { Err(TransferError::from_reply(reply)) }
    };
    exchange(link, requests, batches(chunks).count(), Duration::MAX, is_done).await
}

pub async fn read(source: &Source, batch: Vec<Chunk>) -> Result<Vec<Bytes>, DiskError> {
    let source = source.clone();
    blocking(move || batch.into_iter().map(&*source).collect()).await
}

async fn exchange(
    link: &mut FileLink,
    requests: impl Stream<Item = Result<Request, TransferError>>,
    count: usize,
    silence_limit: Duration,
    on_reply: impl AsyncFn(Reply) -> Result<(), TransferError>,
) -> Result<(), TransferError> {
    let (mut sink, mut replies) = link.split();
    let sending = async {
        let mut requests = pin!(requests);
        while let Some(request) = requests.try_next().await? {
            sink.send(request).await?;
        }
        Ok(())
    };
    let receiving = async {
        for _ in 0..count {
            on_reply(next_reply(&mut replies, silence_limit).await?).await?;
        }
        Ok(())
    };
    tokio::try_join!(sending, receiving).map(drop)
}

async fn next_reply(
    replies: &mut (impl Stream<Item = io::Result<Reply>> + Unpin),
    silence_limit: Duration,
) -> Result<Reply, TransferError> {
    loop {
        let reply = awake::timeout(silence_limit, replies.next())
            .await
            .ok_or(io::Error::from(io::ErrorKind::TimedOut))?;
        match reply.ok_or(io::Error::from(io::ErrorKind::UnexpectedEof))?? {
            Reply::Waiting => {}
            reply => return Ok(reply),
        }
    }
}

/// Returns a source that reads a tree's chunks from its files in `folder`.
pub fn source(folder: &Path, tree: &Tree) -> Source {
    let reader = Reader::new(folder, tree);
    Arc::new(move |chunk| reader.read(chunk))
}

/// Prepares `folder` to receive a tree.
pub async fn unpacker(folder: &Path, tree: Tree) -> Result<Arc<Unpacker>, DiskError> {
    let folder = folder.to_owned();
    Ok(blocking(move || Unpacker::begin(&folder, tree)).await?.into())
}
