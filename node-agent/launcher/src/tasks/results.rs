//! A task's files: small ones travel in its report, and the others go to the store before it.

use std::sync::Arc;

use gleaner_files::{Bundle, Chooser, Reader, Tree};
use gleaner_protocol::{broker::Setback, files::HostRequest, tasks::log_name};

use crate::{
    host::Host,
    outputs, store,
    transfer::{Source, aside},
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
    let (results, reader) = aside(move || {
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
    if !results.large.is_empty() {
        let source: Source = Arc::new(move |chunk| reader.read(chunk));
        store::keep(host, HostRequest::Offer(results.large.clone()), &source).await?;
    }
    Ok(results)
}
