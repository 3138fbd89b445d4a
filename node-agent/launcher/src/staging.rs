//! Puts the inputs and the checkpoint in place.
//!
//! The inputs are relayed along the hosts in their order, in which network neighbours are adjacent. Each host downloads from the
//! previous host while that host is still downloading. So all links work at once, and each carries one copy in each direction.

use std::{fs, io, path::Path, sync::Arc, time::Duration};

use gleaner_files::{Chunk, DiskError, Tree, Unpacker, open_packs};
use gleaner_protocol::{
    broker::Setback,
    files::{HostRequest, Part},
};
use tokio::sync::watch;

use crate::{
    awake,
    gang::Gang,
    host::Host,
    store,
    transfer::{self, Fault, Source, blocking},
};

/// How long a host may be silent before the host before it is tried. A host that is itself waiting for chunks sends keepalives
/// far more often.
const SILENCE_LIMIT: Duration = Duration::from_secs(5);
/// How many hosts are tried before the store.
const MOST_RELAYS: usize = 3;

/// The inputs that have arrived so far, which later hosts can download.
#[derive(Default)]
pub struct Relay(watch::Sender<Option<Arc<Unpacker>>>);

impl Relay {
    /// Waits until `chunks` have arrived, and returns a source that reads them.
    pub async fn source_of(&self, chunks: &[Chunk]) -> Source {
        let has_all = |unpacker: &Arc<Unpacker>| !chunks.iter().any(|&chunk| unpacker.lacks(chunk));
        let mut arrivals = self.0.subscribe();
        loop {
            if let Some(unpacker) = arrivals.borrow_and_update().clone().filter(has_all) {
                return Arc::new(move |chunk| unpacker.read(chunk));
            }
            // `self` owns the sender, so this cannot fail.
            arrivals.changed().await.ok();
        }
    }
}

/// Downloads the inputs. They keep temporary names until [`install_files`], so that nothing changes them while another host needs
/// them.
pub async fn fetch_inputs(host: &Host, gang: &Gang) -> Result<(), Setback> {
    let tree = store::part(host, HostRequest::Inputs).await.map_err(setback)?.tree;
    let unpacker = begin(&host.workspace.folder, tree).await.map_err(setback)?;
    host.relay.0.send_replace(Some(unpacker.clone()));
    let on_arrival = || host.relay.0.send_modify(|_| ());
    for earlier in (0..gang.own).rev().take(MOST_RELAYS) {
        let Some(Ok(mut link)) =
            awake::timeout(SILENCE_LIMIT, gang.call_for_files(&host.dialer, earlier)).await
        else {
            continue;
        };
        if transfer::download(&mut link, &unpacker, SILENCE_LIMIT, on_arrival).await.is_ok() {
            return Ok(());
        }
    }
    store::download(host, &unpacker, on_arrival).await.map_err(|fault| match fault {
        Fault::Damaged(digest) => Setback::InputDamaged {
            name: unpacker.tree().holder_of(digest).map(ToString::to_string).unwrap_or_default(),
        },
        fault => setback(fault),
    })
}

/// Renames the inputs into place, and restores any checkpoint over them. Returns the checkpoint's tree.
pub async fn install_files(host: &Host) -> Result<Tree, Setback> {
    let duties = &host.assignment.duties;
    let (inputs, workspace) = (host.relay.0.send_replace(None), host.workspace.clone());
    let tracks_changes = duties.checkpoint.is_some() || duties.outputs.is_some();
    let installed = blocking(move || {
        if let Some(inputs) = inputs {
            inputs.finish()?;
            open_packs(&workspace.folder, inputs.tree(), |files| files)?;
        }
        if tracks_changes {
            workspace.mark_beginning();
        }
        Ok::<_, DiskError>(())
    });
    installed.await.map_err(|error| setback(error.into()))?;
    let Some(resume) = duties.resume else { return Ok(Tree::default()) };
    restore(host, &host.workspace.folder, HostRequest::Restore(resume.round))
        .await
        .map(|part| part.tree)
        .map_err(|fault| match fault {
            Fault::Damaged(_) | Fault::Missing => Setback::CheckpointDamaged,
            fault => setback(fault),
        })
}

/// Restores a checkpoint over the contents of a folder.
pub async fn restore(host: &Host, folder: &Path, request: HostRequest) -> Result<Part, Fault> {
    let mut part = store::part(host, request).await?;
    let gone: Vec<_> =
        part.gone.iter().filter(|name| !name.is_top()).map(|name| name.under(folder)).collect();
    blocking(move || {
        for path in gone {
            // Errors are ignored, since the path's parent folder may have been removed already.
            fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path)).ok();
        }
    })
    .await;
    part.tree = fetch(host, folder, part.tree).await?;
    Ok(part)
}

/// Downloads a tree from the store into `folder`, and returns the tree.
pub async fn fetch(host: &Host, folder: &Path, tree: Tree) -> Result<Tree, Fault> {
    let unpacker = begin(folder, tree).await?;
    store::download(host, &unpacker, || ()).await?;
    Ok(blocking(move || unpacker.finish().map(|()| unpacker.tree().clone())).await?)
}

pub async fn begin(folder: &Path, tree: Tree) -> Result<Arc<Unpacker>, Fault> {
    let folder = folder.to_owned();
    Ok(blocking(move || Unpacker::begin(&folder, tree)).await?.into())
}

/// Converts a fault to a setback. A full disk, an unavailable store and missing files are not the job's fault.
#[expect(clippy::needless_pass_by_value, reason = "it is what `map_err` takes")]
fn setback(fault: Fault) -> Setback {
    let is_hosts_fault = match &fault {
        Fault::Disk(DiskError::Write(_, cause)) => cause.kind() == io::ErrorKind::StorageFull,
        Fault::Unavailable(_) | Fault::Missing => true,
        _ => false,
    };
    Setback::Staging { cause: fault.to_string(), is_hosts_fault }
}
