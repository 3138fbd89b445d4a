//! `gleaner-sync`: copying files between the hosts of one attempt.
//!
//! The program only tells launchers whom to copy from. Pushing is every host pulling from this one.

use std::{
    env,
    ffi::OsString,
    fs,
    path::{Component, Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, anyhow, bail};
use futures::{SinkExt, StreamExt, TryStreamExt, stream};
use gleaner_files::{DiskError, Entry, Name, Patterns, Reader, Stamp, Tree};
use gleaner_protocol::{
    files::{Reply, Request},
    shell::{Answer, Call},
};

use crate::{
    gang::{self, Gang},
    host::Host,
    staging,
    transfer::{self, Fault, Source, aside},
};

const USAGE: &str = "usage: gleaner-sync push|pull PATH... (a PATH may be a pattern, in quotes)";
const PUSHES_AT_ONCE: usize = 8;

pub async fn call(arguments: Vec<OsString>) -> anyhow::Result<()> {
    let (is_push, paths) = match arguments.split_first() {
        Some((way, paths)) if (way == "push" || way == "pull") && !paths.is_empty() => {
            (way == "push", paths)
        }
        _ => bail!(USAGE),
    };
    let (gang, dialer, here) = (Gang::read()?, gang::credentials()?.dialer()?, env::current_dir()?);
    let patterns: Vec<_> = paths
        .iter()
        .map(|path| inside(&gang.folder, &here.join(path)))
        .collect::<Result<_, _>>()?;
    Patterns::new(&patterns)?;

    let copy = async |other: usize| {
        let (to, from) = if is_push { (other, gang.own) } else { (gang.own, other) };
        let mut link = gang.call(&dialer, &gang.peers[to]).await?;
        link.send(Call::Sync { from, patterns: patterns.clone(), keeps_newer: !is_push }).await?;
        let why = match link.try_next().await {
            Ok(Some(Answer::Synced { unmatched })) => return Ok(unmatched),
            Ok(Some(Answer::Refused { why })) => why,
            _ => "the connection was lost".to_owned(),
        };
        bail!("from {} to {}: {why}", gang.peers[from].name, gang.peers[to].name)
    };
    // Pulls take turns, since they write to the same files.
    let copies = stream::iter(0..gang.peers.len()).map(copy).buffered(if is_push {
        PUSHES_AT_ONCE
    } else {
        1
    });
    let unmatched: Vec<Vec<String>> = copies.try_collect().await?;
    match patterns.iter().find(|pattern| unmatched.iter().all(|all| all.contains(pattern))) {
        Some(pattern) => bail!("nothing matches {pattern:?}"),
        None => Ok(()),
    }
}

/// An absolute path, as it is named from the working directory on.
fn inside(folder: &Path, path: &Path) -> anyhow::Result<String> {
    let mut plain = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir {
            plain.pop();
        } else {
            plain.push(part);
        }
    }
    let rest = plain.strip_prefix(folder).map_err(|_| {
        anyhow!("{} is outside the working directory, {}", plain.display(), folder.display())
    })?;
    Ok(rest.to_str().context("a path must be UTF-8; name its folder, or a pattern")?.to_owned())
}

/// Copies from another host, and gives the patterns that match nothing there.
pub async fn pull(
    host: &Host,
    from: usize,
    mut patterns: Vec<String>,
    keeps_newer: bool,
) -> anyhow::Result<Vec<String>> {
    let gang = host.gang.borrow().clone().context("the job has not begun")?;
    let mut link = gang.call_for_files(&host.dialer, from).await?;
    let mut tree = match transfer::ask(&mut link, Request::Select(patterns.clone())).await? {
        Reply::Tree(tree) => tree,
        other => return Err(Fault::of(other).into()),
    };
    patterns.retain(|text| {
        Patterns::new(&[text]).is_ok_and(|pattern| {
            !text.is_empty() && !tree.iter().any(|(name, _)| pattern.matches(name))
        })
    });
    if from == gang.own {
        return Ok(patterns);
    }
    let folder = host.workspace.folder.clone();
    let is_newer_here = move |name: &Name, entry: &Entry| {
        let here = fs::symlink_metadata(name.under(&folder)).ok().map(|data| Stamp::from(&data));
        here.zip(entry.file()).is_some_and(|(here, file)| here.modified >= file.modified)
    };
    let tree = aside(move || {
        tree.retain(|name, entry| !(keeps_newer && is_newer_here(name, entry)));
        tree
    });
    let unpacker = staging::begin(&host.workspace.folder, tree.await).await?;
    transfer::download(&mut link, &unpacker, Duration::MAX, || ()).await?;
    // Not while a capture reads the files.
    host.clearance.granted().await;
    aside(move || unpacker.finish()).await?;
    Ok(patterns)
}

/// The other side of [`pull`].
pub async fn select(host: &Host, patterns: &[String]) -> anyhow::Result<(Tree, Source)> {
    let (workspace, patterns) = (host.workspace.clone(), Patterns::new(patterns)?);
    let tree = aside(move || {
        let chosen = workspace.stamps().into_iter().filter(|(name, _)| patterns.matches(name));
        chosen
            .map(|(name, stamp)| {
                Ok((name.clone(), workspace.describe(&name, &stamp, |_, _| Ok(()))?))
            })
            .collect::<Result<Tree, DiskError>>()
    });
    let tree = tree.await?;
    tree.check()?;
    let reader = Reader::new(&host.workspace.folder, &tree);
    Ok((tree, Arc::new(move |chunk| reader.read(chunk))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_named_from_the_working_directory_and_may_not_leave_it() {
        let named = |path: &str| inside(Path::new("/work"), Path::new(path)).ok();
        assert_eq!(named("/work/case/../mesh/./p*").as_deref(), Some("mesh/p*"));
        assert_eq!(named("/work/.").as_deref(), Some(""));
        assert_eq!([named("/work/../etc"), named("/workshop")], [None, None]);
    }
}
