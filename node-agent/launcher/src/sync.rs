//! `gleaner-sync`, which copies files between the hosts of one attempt.
//!
//! The program only tells launchers which host to pull from. In a push, every other host pulls from this one.
//! In a shared working directory there is nothing to copy.

use std::{
    env,
    ffi::OsString,
    path::{Component, Path, PathBuf},
};

use anyhow::{Context, anyhow, bail};
use futures::{SinkExt, StreamExt, TryStreamExt, stream};
use gleaner_files::Patterns;
use gleaner_protocol::shell::{Answer, Call, Keep};

use crate::gang::Gang;

const USAGE: &str = "usage: gleaner-sync push|pull PATH... (a PATH may be a pattern, in quotes)";
const PUSHES_AT_ONCE: usize = 8;

pub async fn call(arguments: Vec<OsString>) -> anyhow::Result<()> {
    let (direction, keep, paths) = match arguments.split_first() {
        Some((verb, paths @ [_, ..])) if verb == "push" => (Direction::Push, Keep::Nothing, paths),
        Some((verb, paths @ [_, ..])) if verb == "pull" => (Direction::Pull, Keep::Newer, paths),
        _ => bail!(USAGE),
    };
    let (gang, here) = (Gang::read()?, env::current_dir()?);
    if gang.shares_folder {
        return Ok(());
    }
    let patterns = paths.iter().map(|path| inside(&gang.folder, &here.join(path)));
    let patterns: Vec<_> = patterns.collect::<Result<_, _>>()?;
    Patterns::new(&patterns)?;

    let unmatched = copy(&gang, direction, keep, &patterns).await?;
    match patterns.iter().find(|pattern| unmatched.iter().all(|all| all.contains(pattern))) {
        Some(pattern) => bail!("nothing matches {pattern:?}"),
        None => Ok(()),
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Direction {
    Push,
    Pull,
}

/// Copies files between this host and every host. Returns, for each host, the patterns that matched nothing.
async fn copy(
    gang: &Gang,
    direction: Direction,
    keep: Keep,
    patterns: &[String],
) -> anyhow::Result<Vec<Vec<String>>> {
    let one = async |other: usize| {
        let (to, from) =
            if direction == Direction::Pull { (gang.own, other) } else { (other, gang.own) };
        let mut link = gang.call(&gang.peers[to]).await?;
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
    stream::iter(0..gang.peers.len()).map(one).buffered(at_once).try_collect().await
}

/// Returns `path` relative to the working directory `folder`, or an error if the path is outside it.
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
    let text = rest.to_str().map(str::to_owned);
    text.context("the path is not UTF-8; name its folder instead, or use a pattern")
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
