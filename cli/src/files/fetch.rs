//! `gleaner fetch` and `gleaner get`: a job's outputs, or any path, out of the store.

use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use gleaner_crds::HarvestJob;
use gleaner_files::{Chunk, Name, Tree, Unpacker, batches};
use gleaner_protocol::files::{MOST_OFFERS, Reply, Request, UserRequest};
use kube::{Api, Client};

use super::{CALLS_AT_ONCE, Damaged, Store, progress, summary, unexpected};
use crate::{connection::plainly, name::job_name};

#[derive(clap::Args)]
pub struct Options {
    /// The HarvestJob's name
    #[arg(value_parser = job_name)]
    job: String,
    /// The folder that the outputs go into. Files of the same names are replaced
    dir: PathBuf,
}

#[derive(clap::Args)]
pub struct GetOptions {
    /// A file or a folder in the store
    remote: Name,
    /// The copy's own path. Files of the same names are replaced
    local: PathBuf,
}

pub async fn outputs(client: Client, Options { job, dir }: &Options) -> anyhow::Result<()> {
    let (store, namespace) =
        (Store::find(client.clone()).await?, client.default_namespace().to_owned());
    let found =
        Api::<HarvestJob>::default_namespaced(client).get_opt(job).await.map_err(plainly)?;
    let found = found.with_context(|| {
        format!("namespace {namespace} has no HarvestJob {job}; `gleaner ls` and `gleaner get` reach a deleted job's outputs")
    })?;
    ensure!(
        found.spec.files.outputs.is_some(),
        "{job} keeps no outputs, since its spec has no `outputs`"
    );
    let status = found.status.unwrap_or_default();
    let Some(outputs) = status.files.outputs else {
        bail!("{job} is {:?}, and has stored no outputs. {}", status.phase, status.summary.message);
    };
    let tree = tree(&store, UserRequest::Outputs { job: job.clone() }).await?;
    let lost =
        usize::try_from(outputs.amount.files).unwrap_or(0).saturating_sub(tree.files().count());
    ensure!(
        lost == 0 || tree.files().next().is_some(),
        "the outputs of {job} have been removed or replaced"
    );
    if lost > 0 {
        eprintln!("gleaner: {lost} of the outputs have been removed or replaced");
    }
    download(&store, tree, dir, dir).await
}

pub async fn path(client: Client, GetOptions { remote, local }: &GetOptions) -> anyhow::Result<()> {
    let store = Store::find(client).await?;
    let tree = tree(&store, UserRequest::Get(remote.clone())).await?;
    if tree.is_folder(remote) {
        return download(&store, tree.copied(remote, &Name::default())?, local, local).await;
    }
    // A file cannot take a folder's place, so it goes inside.
    let local = if local.is_dir() { remote.last_part().under(local) } else { local.clone() };
    let (folder, name) =
        local.parent().zip(local.file_name()).context("LOCAL is the copy's own path")?;
    download(&store, tree.copied(remote, &Name::new(name)?)?, &Path::new(".").join(folder), &local)
        .await
}

async fn tree(store: &Store, request: UserRequest) -> anyhow::Result<Tree> {
    if let Reply::Tree(tree) = store.ask(Request::User(request)).await? {
        Ok(tree)
    } else {
        Err(unexpected())
    }
}

async fn download(store: &Store, tree: Tree, folder: &Path, shown: &Path) -> anyhow::Result<()> {
    let unpacker = Unpacker::begin(folder, tree)?;
    let bar = progress("Fetching", unpacker.lacking().iter().map(|chunk| chunk.length).sum());
    let fetch = async |batch: &[Chunk]| {
        let Reply::Chunks(chunks) = store.ask(Request::Read(batch.to_vec())).await? else {
            return Err(unexpected());
        };
        chunks.iter().try_for_each(|bytes| unpacker.write(bytes))?;
        bar.inc(batch.iter().map(|chunk| chunk.length).sum());
        Ok(())
    };
    // A chunk that is damaged on its way is still lacking in the next round.
    for _ in 0..MOST_OFFERS {
        let lacking = unpacker.lacking();
        let fetched = stream::iter(batches(&lacking))
            .map(Ok)
            .try_for_each_concurrent(CALLS_AT_ONCE, fetch)
            .await;
        fetched.map_err(|error| {
            match error
                .downcast_ref()
                .and_then(|Damaged(digest)| unpacker.tree().holder_of(*digest))
            {
                Some(name) => anyhow!("{name:?} is damaged in the store, or has just been removed"),
                None => error,
            }
        })?;
    }
    ensure!(unpacker.lacking().is_empty(), "chunks keep being damaged on their way");
    unpacker.finish()?;
    drop(bar);
    println!("Fetched {} to {}.", summary(unpacker.tree()), shown.display());
    Ok(())
}
