//! Handing in this host's outputs, once no job code is left to change them.

use std::sync::Arc;

use gleaner_files::{DiskError, Reader, Tree, TreeError};
use gleaner_protocol::{broker::Setback, duties::Choice, files::HostRequest};

use crate::{
    host::Host,
    store,
    transfer::{Source, aside},
    workspace::{Chooser, Workspace},
};

pub async fn collect(host: &Host, choice: &Choice) -> Option<Setback> {
    let stored = async {
        let (workspace, chooser) = (host.workspace.clone(), Chooser::new(choice)?);
        let (tree, left_out) = aside(move || scan(&workspace, &chooser)).await?;
        let reader = Reader::new(&host.workspace.folder, &tree);
        let source: Source = Arc::new(move |chunk| reader.read(chunk));
        store::keep(host, HostRequest::KeepOutputs(tree.into()), &source).await?;
        anyhow::Ok(left_out)
    };
    match stored.await {
        Ok(left_out) => left_out
            .first()
            .map(|cause| Setback::LeftOut { count: left_out.len(), cause: cause.to_string() }),
        Err(cause) => Some(Setback::OutputsNotStored { cause: cause.to_string() }),
    }
}

/// One file that cannot be had does not cost the others.
fn scan(workspace: &Workspace, chooser: &Chooser) -> Result<(Tree, Vec<DiskError>), TreeError> {
    let mut stamps = workspace.stamps();
    stamps.retain(|name, stamp| chooser.takes(name, workspace.has_changed(name, stamp)));
    Tree::check_size(
        stamps.len(),
        stamps.values().map(|stamp| stamp.size).fold(0, u64::saturating_add),
    )?;
    let (mut tree, mut left_out) = (Tree::default(), Vec::new());
    for (name, stamp) in stamps {
        match workspace.describe(&name, &stamp, |_, _| Ok(())) {
            Ok(entry) => drop(tree.insert(name, entry)),
            Err(cause) => left_out.push(cause),
        }
    }
    Ok((tree, left_out))
}
