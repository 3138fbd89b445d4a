//! A task's files: small ones travel in its report, and the others go to the store before it.

use std::sync::Arc;

use gleaner_files::{Bundle, Chooser, Entry, LeftOut, Reader, Tree};
use gleaner_protocol::{broker::Setback, files::HostRequest, tasks::log_name};

use crate::{
    host::Host,
    outputs, store,
    transfer::{Fault, Source, blocking},
    workspace::Workspace,
};

/// In bytes: the largest small file, and all of a task's together.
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
    chooser: Arc<Chooser>,
) -> anyhow::Result<Results> {
    let (mut results, reader) = blocking(move || {
        // What the task prints has that name.
        let own = log_name().under(&workspace.folder);
        std::fs::rename(&own, own.with_extension("log.own")).ok();
        let (tree, setback) = outputs::scan(&workspace, &chooser);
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

/// After a refusal, the largest files go until half of the bytes have gone. After any other fault, all of them go.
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
