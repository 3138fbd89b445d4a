//! The commands that work on a namespace's files.

pub mod checkpoints;
mod download;
pub mod fetch;
pub mod list;
pub mod local;
pub mod put;

use std::time::{Duration, Instant};

use anyhow::{anyhow, bail};
use gleaner_files::{Digest, Name};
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

#[derive(clap::Args)]
pub struct RemoveOptions {
    /// Paths in the store
    #[arg(required = true, value_name = "REMOTE")]
    paths: Vec<Name>,
    /// Remove folders, with all that is in them
    #[arg(short, long)]
    recursive: bool,
}

pub async fn remove(
    client: Client,
    RemoveOptions { paths, recursive }: RemoveOptions,
) -> anyhow::Result<()> {
    let store = Store::find(client).await?;
    for name in paths {
        store.remove(name, recursive).await?;
    }
    Ok(())
}

/// Returns a task's output, and a description of its failure if it failed.
pub async fn task_log(
    client: Client,
    job: String,
    task: u32,
) -> anyhow::Result<(bytes::Bytes, Option<String>)> {
    match Store::find(client).await?.ask(Request::User(UserRequest::TaskLog { job, task })).await? {
        Reply::TaskLog { log, failure } => Ok((log, failure)),
        _ => Err(unexpected()),
    }
}

#[derive(Debug, thiserror::Error)]
#[error("a chunk is damaged in the store")]
struct Damaged(Digest);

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

    /// Sends a request, and retries while the operator or the store is unavailable. A refusal becomes an error.
    async fn ask(&self, request: Request) -> anyhow::Result<Reply> {
        let (body, began) = (wire::encode(&request)?, Instant::now());
        drop(request);
        let mut has_warned = false;
        loop {
            let why = match self.broker.post(&self.path, body.clone()).await {
                Ok(response) => match wire::decode(response.body())? {
                    Reply::Unavailable { why } => why,
                    Reply::Refused { why } => bail!(why),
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
                bail!("{why}; the same command will go on from here");
            }
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }
}

fn unexpected() -> anyhow::Error {
    anyhow!("the operator's reply makes no sense to this version of gleaner")
}

/// Returns a progress bar, which is drawn only on a terminal.
fn progress(doing: &'static str, bytes: u64) -> ProgressBar {
    let style = ProgressStyle::with_template(
        "{msg} {wide_bar} {bytes}/{total_bytes}, {bytes_per_sec}, {eta}",
    );
    let bar = ProgressBar::new(bytes).with_style(style.expect("the template is valid"));
    bar.with_message(doing).with_finish(indicatif::ProgressFinish::AndClear)
}

fn summary(files: usize, bytes: u64) -> String {
    format!("{} ({})", count(files, "file"), indicatif::HumanBytes(bytes))
}
