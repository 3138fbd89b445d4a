//! `gleaner-sync`, which copies files between the hosts of one attempt.
//!
//! The program only tells launchers which host to pull from. In a push, every other host pulls from this one.

use std::{
    env,
    ffi::OsString,
    path::{Component, Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, anyhow, bail};
use futures::{SinkExt, StreamExt, TryStreamExt, stream};
use gleaner_files::{DiskError, Entry, Name, Patterns, Reader, Tree};
use gleaner_protocol::{
    files::{Reply, Request},
    shell::{Answer, Call, Keep},
};

use crate::{
    gang::{self, Gang},
    host::Host,
    staging,
    transfer::{self, Fault, Source, blocking},
};

const USAGE: &str = "usage: gleaner-sync push|pull PATH... (a PATH may be a pattern, in quotes)";
const PUSHES_AT_ONCE: usize = 8;

pub async fn call(arguments: Vec<OsString>) -> anyhow::Result<()> {
    let (is_push, paths) = match arguments.split_first() {
        Some((direction, paths))
            if (direction == "push" || direction == "pull") && !paths.is_empty() =>
        {
            (direction == "push", paths)
        }
        _ => bail!(USAGE),
    };
    let (gang, here) = (Gang::read()?, env::current_dir()?);
    let patterns: Vec<_> = paths
        .iter()
        .map(|path| inside(&gang.folder, &here.join(path)))
        .collect::<Result<_, _>>()?;
    Patterns::new(&patterns)?;
    let (direction, keep) =
        if is_push { (Direction::Push, Keep::Nothing) } else { (Direction::Pull, Keep::Newer) };
    let unmatched = copy(&gang, 0..gang.peers.len(), direction, keep, &patterns).await?;
    match patterns.iter().find(|pattern| unmatched.iter().all(|all| all.contains(pattern))) {
        Some(pattern) => bail!("nothing matches {pattern:?}"),
        None => Ok(()),
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Push,

    Pull,
}

/// Copies files between this host and each of the `others`. Returns, for each of them, the patterns that matched nothing.
pub async fn copy(
    gang: &Gang,
    others: impl IntoIterator<Item = usize>,
    direction: Direction,
    keep: Keep,
    patterns: &[String],
) -> anyhow::Result<Vec<Vec<String>>> {
    let dialer = gang::credentials()?.dialer()?;
    let one = async |other: usize| {
        let (to, from) =
            if direction == Direction::Pull { (gang.own, other) } else { (other, gang.own) };
        let mut link = gang.call(&dialer, &gang.peers[to]).await?;
        link.send(Call::Sync { from, patterns: patterns.to_vec(), keep }).await?;
        let why = match link.try_next().await {
            Ok(Some(Answer::Synced { unmatched })) => return Ok(unmatched),
            Ok(Some(Answer::Refused { why })) => why,
            _ => "the connection was lost".to_owned(),
        };
        bail!("from {} to {}: {why}", gang.peers[from].name, gang.peers[to].name)
    };
    // Pulls take turns, since they write to the same files.
    let at_once = if direction == Direction::Pull { 1 } else { PUSHES_AT_ONCE };
    stream::iter(others).map(one).buffered(at_once).try_collect().await
}

/// Returns `path` relative to the working directory `folder`, or an error if the path is outside it.
pub fn inside(folder: &Path, path: &Path) -> anyhow::Result<String> {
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

/// Copies files from another host, and returns the patterns that match nothing there.
pub async fn pull(
    host: &Host,
    from: usize,
    mut patterns: Vec<String>,
    keep: Keep,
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
    let workspace = host.workspace.clone();
    let stays = move |name: &Name, entry: &Entry| {
        workspace.stamp(name).zip(entry.file()).is_some_and(|(here, file)| match keep {
            Keep::Nothing => false,
            Keep::Newer => here.modified >= file.modified,
            Keep::News => workspace.is_unsynced(name, &here),
        })
    };
    let tree = blocking(move || {
        tree.retain(|name, entry| !stays(name, entry));
        tree
    });
    let unpacker = staging::begin(&host.workspace.folder, tree.await).await?;
    transfer::download(&mut link, &unpacker, Duration::MAX, || ()).await?;
    // The files must not be replaced while a capture reads them.
    host.run_gate.granted().await;
    let workspace = host.workspace.clone();
    let finishing = blocking(move || {
        unpacker.finish()?;
        let names = unpacker.tree().iter().map(|(name, _)| name);
        let stamps: Vec<_> =
            names.filter_map(|name| Some((name.clone(), workspace.stamp(name)?))).collect();
        workspace.exchanged().extend(stamps);
        anyhow::Ok(())
    });
    finishing.await?;
    Ok(patterns)
}

/// The serving side of [`pull`]. With no patterns, it selects the files with changes that no other host has seen.
pub async fn select(host: &Host, patterns: &[String]) -> anyhow::Result<(Tree, Source)> {
    let workspace = host.workspace.clone();
    let patterns = (!patterns.is_empty()).then(|| Patterns::new(patterns)).transpose()?;
    let tree = blocking(move || {
        let (mut chosen, mut tree) = (workspace.stamps(), Tree::default());
        chosen.retain(|name, stamp| {
            patterns
                .as_ref()
                .map_or_else(|| workspace.is_unsynced(name, stamp), |it| it.matches(name))
        });
        for (name, stamp) in chosen {
            match workspace.describe(&name, &stamp, |_, _| Ok(())) {
                Ok(entry) => drop(tree.insert(name.clone(), entry)),
                Err(_) if patterns.is_none() => continue,
                Err(cause) => return Err(cause),
            }
            workspace.exchanged().insert(name, stamp);
        }
        Ok::<_, DiskError>(tree)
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
