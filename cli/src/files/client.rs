//! The client for a namespace's files.

use std::time::{Duration, Instant};

use anyhow::{anyhow, bail};
use futures::{StreamExt, TryStreamExt, stream};
use gleaner_files::{Chunk, Digest, Name, Tree, batches};
use gleaner_protocol::{
    api,
    files::{Reply, Request, UserRequest},
    wire,
};
use indicatif::{ProgressBar, ProgressStyle};
use kube::Client;

use crate::{
    broker::{self, Broker},
    output::{count, note},
};

/// Enough to keep a link busy across the API server's proxy.
const CALLS_AT_ONCE: usize = 4;

const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// Long enough for the operator to restart.
const RETRY_TIMEOUT: Duration = Duration::from_mins(1);

#[derive(Debug, thiserror::Error)]
#[error("a chunk is damaged in the store")]
pub struct Damaged(pub Digest);

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Refused(String);

/// The files of the caller's namespace.
pub struct Store {
    broker: Broker,
    path: String,
}

impl Store {
    pub async fn find(client: Client) -> anyhow::Result<Self> {
        let path = api::files_path(client.default_namespace());
        Ok(Self { broker: Broker::find(client).await?, path })
    }

    pub async fn remove(&self, name: Name, is_recursive: bool) -> anyhow::Result<()> {
        self.ask(Request::User(UserRequest::Remove { name, is_recursive })).await.map(drop)
    }

    /// Whether the store can list this file or folder.
    pub async fn has(&self, name: Name) -> anyhow::Result<bool> {
        match self.ask(Request::User(UserRequest::List(name))).await {
            Err(error) if error.is::<Refused>() => Ok(false),
            listed => listed.map(|_| true),
        }
    }

    pub async fn tree(&self, request: UserRequest) -> anyhow::Result<Tree> {
        let Reply::Tree(tree) = self.ask(Request::User(request)).await? else {
            return Err(unexpected());
        };
        Ok(tree)
    }

    /// Sends a request, and retries while the operator or the store is unavailable. A refusal becomes an error.
    pub async fn ask(&self, request: Request) -> anyhow::Result<Reply> {
        let (body, began) = (wire::encode(&request)?, Instant::now());
        drop(request);
        let mut has_warned = false;
        loop {
            let why = match self.broker.post(&self.path, body.clone()).await {
                Ok(response) => match wire::decode(response.body())? {
                    Reply::Unavailable { why } => why,
                    Reply::Refused { why } => bail!(Refused(why)),
                    Reply::Damaged(digest) => bail!(Damaged(digest)),
                    reply => return Ok(reply),
                },
                Err(error @ broker::Error::Unavailable(_)) => error.to_string(),
                Err(error) => return Err(error.into()),
            };
            if !std::mem::replace(&mut has_warned, true) {
                note(format_args!("{why}; trying again"));
            }
            if began.elapsed() >= RETRY_TIMEOUT {
                bail!("{why}; run the same command again to resume");
            }
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }
}

pub fn unexpected() -> anyhow::Error {
    anyhow!("this version of gleaner does not understand the operator's reply")
}

/// Returns a progress bar, which is drawn only on a terminal.
pub fn progress(doing: &'static str, bytes: u64) -> ProgressBar {
    let style = ProgressStyle::with_template(
        "{msg} {wide_bar} {bytes}/{total_bytes}, {bytes_per_sec}, {eta}",
    );
    let bar = ProgressBar::new(bytes).with_style(style.expect("the template is valid"));
    bar.with_message(doing).with_finish(indicatif::ProgressFinish::AndClear)
}

pub fn summary(files: usize, bytes: u64) -> String {
    format!("{} ({})", count(files, "file"), indicatif::HumanBytes(bytes))
}

/// Transfers chunks in batches, a few at a time, with a progress bar. Returns their total size.
pub async fn transfer(
    doing: &'static str,
    chunks: &[Chunk],
    each: impl AsyncFn(&[Chunk]) -> anyhow::Result<()>,
) -> anyhow::Result<u64> {
    let size = |chunks: &[Chunk]| chunks.iter().map(|chunk| chunk.length).sum();
    let bar = progress(doing, size(chunks));
    let one = async |batch| each(batch).await.map(|()| bar.inc(size(batch)));
    stream::iter(batches(chunks)).map(Ok).try_for_each_concurrent(CALLS_AT_ONCE, one).await?;
    Ok(size(chunks))
}
