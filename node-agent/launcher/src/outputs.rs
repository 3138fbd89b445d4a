//! Handing in this host's outputs, once no job code is left to change them.

use std::sync::Arc;

use gleaner_files::{Chooser, DiskError, Name, Reader, Tree, TreeError};
use gleaner_protocol::{broker::Setback, duties::Choice, files::HostRequest};

use crate::{
    host::Host,
    store,
    transfer::{Source, aside},
    workspace::{Stamps, Workspace},
};

pub async fn collect(host: &Host, choice: &Choice) -> Option<Setback> {
    let stored = async {
        let (workspace, chooser) = (host.workspace.clone(), choice.chooser()?);
        let (tree, left_out) = aside(move || scan(&workspace, &chooser)).await?;
        let reader = Reader::new(&host.workspace.folder, &tree);
        let source: Source = Arc::new(move |chunk| reader.read(chunk));
        store::keep(host, HostRequest::KeepOutputs(tree.into()), &source).await?;
        anyhow::Ok(setback(&left_out))
    };
    stored
        .await
        .unwrap_or_else(|cause| Some(Setback::OutputsNotStored { cause: cause.to_string() }))
}

/// A link holds no result, and anything else may.
pub fn setback(left_out: &[DiskError]) -> Option<Setback> {
    let is_link = |cause: &&DiskError| matches!(cause, DiskError::Tree(TreeError::LinkLeaves(_)));
    Some(match left_out.iter().find(|cause| !is_link(cause)) {
        Some(cause) => Setback::OutputsNotStored { cause: cause.to_string() },
        None => Setback::LeftOut { count: left_out.len(), cause: left_out.first()?.to_string() },
    })
}

/// One file that cannot be had does not cost the others.
pub fn scan(workspace: &Workspace, chooser: &Chooser) -> Result<(Tree, Vec<DiskError>), TreeError> {
    let (mut stamps, mut left_out) = (Stamps::new(), Vec::new());
    for found in workspace.walk() {
        match found {
            Ok((name, stamp)) if chooser.takes(&name, workspace.has_changed(&name, &stamp)) => {
                stamps.insert(name, stamp);
            }
            Ok(_) => {}
            Err(DiskError::Read(path, _))
                if !path.strip_prefix(&workspace.folder).is_ok_and(|rest| {
                    Name::new(rest).is_ok_and(|name| stamps.contains_key(&name))
                }) => {}
            Err(cause) => left_out.push(cause),
        }
    }
    Tree::check_size(
        stamps.len(),
        stamps.values().map(|stamp| stamp.size).fold(0, u64::saturating_add),
    )?;
    let mut tree = Tree::default();
    for (name, stamp) in stamps {
        match workspace.describe(&name, &stamp, |_, _| Ok(())) {
            Ok(entry) => drop(tree.insert(name, entry)),
            Err(cause) => left_out.push(cause),
        }
    }
    Ok((tree, left_out))
}
