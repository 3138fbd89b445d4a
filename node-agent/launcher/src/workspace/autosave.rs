//! Stores a shell job's outputs while it runs. Unlike a checkpoint, this never stops the job, so it saves each file on its own.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use gleaner_files::{Entry, FileFilter, Kind, LeftOut, Name, Stamp, Tree};
use gleaner_protocol::files::HostRequest;
use tokio::time::{Instant, sleep, timeout};

use super::{Sharing, Workspace, outputs};
use crate::{
    run_gate::RunGate,
    runtime::blocking,
    transfer::{self, TransferError},
};

const SHORTEST_PAUSE: Duration = Duration::from_secs(2);
/// The pause after a save is this many times as long as the save, which leaves most of the link and the disk to the job.
const PAUSE_FACTOR: u32 = 4;
/// The longest wait for the other hosts' writes. A host that is silent may have been lost, and then this save is one of the last.
const FLUSH_LIMIT: Duration = Duration::from_millis(500);

/// The files that the store has, each with its stamp from before it was read. An input has no stamp until then.
type Saved = BTreeMap<Name, (Option<Stamp>, Entry)>;

/// Saves the files whenever some have changed. `report` is given the cause of each failure, and `None` after each success.
pub async fn run(
    workspace: &Workspace<'_>,
    filter: FileFilter,
    inputs: Tree,
    gate: &RunGate,
    report: impl Fn(Option<String>),
) -> ! {
    let filter = Arc::new(filter);
    let mut saved = inputs.into_iter().map(|(name, entry)| (name, (None, entry))).collect();
    loop {
        // Saving goes on while the job is paused for another host, since such a pause often ends the attempt.
        gate.until(|state| state.agent).await;
        let began = Instant::now();
        report(save(workspace, &filter, &mut saved).await.err().map(|cause| cause.to_string()));
        sleep(SHORTEST_PAUSE.max(began.elapsed() * PAUSE_FACTOR)).await;
    }
}

/// A file that cannot be stored keeps its earlier copy, and does not hold the others up.
async fn save(
    workspace: &Workspace<'_>,
    filter: &Arc<FileFilter>,
    saved: &mut Saved,
) -> anyhow::Result<()> {
    // One lost write is no reason to stop saving.
    let flushed = match workspace.sharing {
        Sharing::Server(service) => timeout(FLUSH_LIMIT, service.flush()).await.unwrap_or(Ok(())),
        Sharing::Client | Sharing::None => Ok(()),
    };
    let (dir, filter, mut next) = (workspace.dir.clone(), filter.clone(), saved.clone());
    let (mut next, mut changed) = blocking(move || {
        let stamps = outputs::choose(&dir, &filter, &mut LeftOut::default());
        // What is now a folder may have been a file, and the reverse.
        next.retain(|name, (_, old)| {
            stamps.get(name).is_some_and(|now| (now.kind == Kind::Folder) == old.is_folder())
        });
        let is_new =
            |(name, now): &(Name, Stamp)| next.get(name).is_none_or(|it| it.0 != Some(*now));
        let read = |(name, stamp)| {
            let entry = dir.describe(&name, &stamp, |_, _| Ok(())).ok()?;
            Some((name, (Some(stamp), entry)))
        };
        let changed: Saved = stamps.into_iter().filter(is_new).filter_map(read).collect();
        (next, changed)
    })
    .await;

    let refusal = upload_skipping_failures(workspace, &mut changed).await;
    if !changed.is_empty() || next.len() < saved.len() {
        next.append(&mut changed);
        let tree = tree_of(&next);
        let source = transfer::source(&workspace.dir.path, &tree);
        workspace.store.upload(HostRequest::SaveOutputs(tree), &source).await?;
        *saved = next;
    }
    refusal.map_or(flushed, |cause| Err(cause.into()))
}

/// Uploads the files' content, and removes those from `files` that fail. Returns the first error, except that of a file which has
/// changed meanwhile, since the next save takes that file.
async fn upload_skipping_failures(
    workspace: &Workspace<'_>,
    files: &mut Saved,
) -> Option<TransferError> {
    let (mut batches, mut refusal) = (vec![std::mem::take(files)], None);
    while let Some(mut batch) = batches.pop() {
        let Some(middle) = batch.keys().nth(batch.len() / 2).cloned() else { continue };
        let tree = tree_of(&batch);
        let source = transfer::source(&workspace.dir.path, &tree);
        match workspace.store.upload(HostRequest::PrepareUpload(tree), &source).await {
            Ok(()) => files.append(&mut batch),
            Err(TransferError::Disk(_) | TransferError::Refused(_)) if batch.len() > 1 => {
                batches.extend([batch.split_off(&middle), batch]);
            }
            Err(TransferError::Disk(_)) => {}
            Err(cause) => refusal = refusal.or(Some(cause)),
        }
    }
    refusal
}

fn tree_of(files: &Saved) -> Tree {
    files.iter().map(|(name, (_, entry))| (name.clone(), entry.clone())).collect()
}
