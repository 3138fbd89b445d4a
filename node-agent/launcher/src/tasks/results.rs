//! Collects a task's result files. Small files are sent inside its report, and large files are uploaded to the store first.

use std::sync::Arc;

use gleaner_files::{Bundle, Entry, FileFilter, LeftOut, Reader, Tree};
use gleaner_protocol::{broker::Setback, files::HostRequest, tasks::log_name};

use crate::{
    host::Host,
    outputs, store,
    transfer::{Fault, Source, blocking},
    workspace::Workspace,
};

/// The size limits, in bytes, of one small file and of all of a task's small files together.
const SMALL: u64 = 256 << 10;
const ALL_SMALL: u64 = 4 << 20;

#[derive(Default)]
pub struct Results {
    pub small: Bundle,
    pub large: Tree,
    pub setback: Option<Setback>,
}

pub async fn collect(
    host: &Host,
    workspace: Arc<Workspace>,
    filter: Arc<FileFilter>,
) -> anyhow::Result<Results> {
    let (mut results, reader) = blocking(move || {
        // The task's log takes this name, so a file of the same name is renamed.
        let own = log_name().under(&workspace.folder);
        std::fs::rename(&own, own.with_extension("log.own")).ok();
        let (tree, setback) = outputs::scan(&workspace, &filter);
        let (reader, mut room) = (Reader::new(&workspace.folder, &tree), ALL_SMALL);
        let (mut small, mut large) = (Tree::default(), Tree::default());
        for (name, entry) in tree {
            let size = entry.file().map_or(0, |file| file.size);
            let is_small = size <= SMALL.min(room);
            room -= if is_small { size } else { 0 };
            if is_small { &mut small } else { &mut large }.insert(name, entry);
        }
        let chunks =
            small.chunks().into_iter().map(|chunk| reader.read(chunk)).collect::<Result<_, _>>()?;
        anyhow::Ok((Results { small: Bundle(small, chunks), large, setback }, reader))
    })
    .await?;
    let source: Source = Arc::new(move |chunk| reader.read(chunk));
    let mut left_out = LeftOut::default();
    while !results.large.is_empty() {
        match store::keep(host, HostRequest::Offer(results.large.clone()), &source).await {
            Ok(()) => break,
            Err(cause) => drop_largest(&mut results.large, &mut left_out, &cause),
        }
    }
    if !left_out.is_empty() {
        results.setback = Some(Setback::OutputsNotStored { cause: left_out.to_string() });
    }
    Ok(results)
}

/// Drops files after a failed upload. If the store refused them, the largest are dropped until under half of the bytes remain.
/// After any other fault, all are dropped.
fn drop_largest(files: &mut Tree, left_out: &mut LeftOut, cause: &Fault) {
    let size_of = |entry: &Entry| entry.file().map_or(0, |file| file.size);
    let mut room = if matches!(cause, Fault::Refused(_)) { files.size() / 2 } else { 0 };
    let mut entries: Vec<_> = std::mem::take(files).into_iter().collect();
    entries.sort_by_key(|(_, entry)| size_of(entry));
    for (name, entry) in entries {
        if size_of(&entry) < room {
            room -= size_of(&entry);
            files.insert(name, entry);
        } else {
            left_out.add(name, cause);
        }
    }
}
