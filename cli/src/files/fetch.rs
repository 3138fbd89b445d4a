//! `gleaner fetch` and `gleaner get`: a job's outputs, or any path, out of the store.

use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use gleaner_crds::HarvestJob;
use gleaner_files::{Chunk, MOST_ENTRIES, Name, Tree, Unpacker, batches, is_pack, open_packs};
use gleaner_protocol::files::{MOST_OFFERS, Reply, Request, UserRequest};
use kube::{Api, Client};

use super::{CALLS_AT_ONCE, Damaged, Store, progress, summary, unexpected};
use crate::{
    connection::plainly,
    name::job_name,
    output::{note, say},
};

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
    say(download_outputs(client, job, dir).await?)
}

/// Gives a sentence on what has come.
pub async fn download_outputs(client: Client, job: &str, dir: &Path) -> anyhow::Result<String> {
    let (store, namespace) =
        (Store::find(client.clone()).await?, client.default_namespace().to_owned());
    let found =
        Api::<HarvestJob>::default_namespaced(client).get_opt(job).await.map_err(plainly)?;
    let found = found.with_context(|| {
        format!("namespace {namespace} has no HarvestJob {job}; `gleaner ls` and `gleaner get` reach a deleted job's outputs")
    })?;
    ensure!(
        found.spec.files.outputs.is_some() || found.spec.sweep.is_some(),
        "{job} keeps no outputs, since its spec has no `outputs`"
    );
    let status = found.status.unwrap_or_default();
    let Some(outputs) = status.files.outputs else {
        bail!("{job} is {:?}, and has stored no outputs. {}", status.phase, status.summary.message);
    };
    let (mut after, mut stored, mut fetched) = (Name::default(), 0, Fetched::default());
    loop {
        let tree = tree(&store, UserRequest::Outputs { job: job.to_owned(), after: after.clone() })
            .await?;
        let is_last = tree.len() < MOST_ENTRIES;
        after = tree.iter().next_back().map_or(after, |(name, _)| name.clone());
        stored += tree.files().count();
        ensure!(
            stored > 0 || outputs.amount.files == 0,
            "the outputs of {job} have been removed or replaced"
        );
        download(&store, tree, dir, &mut fetched).await?;
        if is_last {
            break;
        }
    }
    if let lost @ 1.. = usize::try_from(outputs.amount.files).unwrap_or(0).saturating_sub(stored) {
        note(format_args!("{lost} of the outputs have been removed or replaced"));
    }
    if let Some(tasks) = status.sweep.tasks.filter(|_| !status.phase.is_final()) {
        note(format_args!(
            "{job} has not ended; about {} of its {} tasks have",
            tasks.succeeded + tasks.failed,
            tasks.total
        ));
    }
    Ok(fetched.report(dir))
}

#[derive(Default)]
struct Fetched {
    files: usize,
    bytes: u64,
}

impl Fetched {
    fn report(&self, place: &Path) -> String {
        let place =
            if place == "." { "this folder".to_owned() } else { place.display().to_string() };
        format!("Fetched {} to {place}.", summary(self.files, self.bytes))
    }
}

pub async fn path(client: Client, GetOptions { remote, local }: &GetOptions) -> anyhow::Result<()> {
    let store = Store::find(client).await?;
    let tree = tree(&store, UserRequest::Get(remote.clone())).await?;
    let (mut local, mut fetched) = (local.clone(), Fetched::default());
    if tree.is_folder(remote) {
        download(&store, tree.copied(remote, &Name::default())?, &local, &mut fetched).await?;
    } else {
        // A file cannot take a folder's place, so it goes inside.
        local = if local.is_dir() { remote.last_part().under(&local) } else { local };
        let (folder, name) =
            local.parent().zip(local.file_name()).context("LOCAL is the copy's own path")?;
        download(
            &store,
            tree.copied(remote, &Name::new(name)?)?,
            &Path::new(".").join(folder),
            &mut fetched,
        )
        .await?;
    }
    say(fetched.report(&local))
}

async fn tree(store: &Store, request: UserRequest) -> anyhow::Result<Tree> {
    if let Reply::Tree(tree) = store.ask(Request::User(request)).await? {
        Ok(tree)
    } else {
        Err(unexpected())
    }
}

async fn download(
    store: &Store,
    tree: Tree,
    folder: &Path,
    fetched: &mut Fetched,
) -> anyhow::Result<()> {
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
        let round = stream::iter(batches(&lacking))
            .map(Ok)
            .try_for_each_concurrent(CALLS_AT_ONCE, fetch)
            .await;
        round.map_err(|error| {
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
    let tree = unpacker.tree();
    fetched.files +=
        open_packs(folder, tree)? + tree.files().filter(|(name, _)| !is_pack(name)).count();
    fetched.bytes += tree.size();
    Ok(())
}
