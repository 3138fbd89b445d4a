//! Making one tree of the hosts' outputs, and putting it among the namespace's files.

use std::borrow::Cow;

use gleaner_files::{Entry, Name, Tree, TreeError};

use super::{Error, Shelf, Space, catalog::Change, space::State};

/// Where an attempt's outputs have gone.
#[derive(Debug)]
pub struct Delivery {
    pub folder: Name,
    pub files: usize,
    pub bytes: u64,
    /// How many hosts handed theirs in.
    pub hosts: usize,
    /// The files that several hosts wrote differently.
    pub contested: Vec<Name>,
    /// What they would have replaced in the folder that was asked for.
    pub obstacle: Option<Name>,
}

impl Space {
    /// Puts them in the first of the folders where they replace nothing but the job's own, or else in the last.
    /// It can be done twice. An earlier attempt's go only if this one `has_succeeded`.
    pub async fn deliver(
        &self,
        job: &str,
        (attempt, has_succeeded): (u32, bool),
        folders @ [_, own, _]: &[Name; 3],
    ) -> Result<Option<Delivery>, Error> {
        let State { chunks, catalog, shelves } = &mut *self.state.lock().await;
        let parts = shelves.of(job).filter_map(|(shelf, record)| match shelf {
            Shelf::Outputs { attempt: of, host } if of == attempt => {
                Some((host, &record.part.tree))
            }
            _ => None,
        });
        let (parts, nothing): (Vec<_>, _) = (parts.collect(), Tree::default());
        if parts.is_empty() {
            return Ok(None);
        }
        let tree_on = |shelf| shelves.get(job, shelf).map_or(&nothing, |part| &part.tree);
        let (gathered, contested) = gather(&parts, tree_on(Shelf::Inputs))?;
        let earlier = still_there(tree_on(Shelf::Delivered), &catalog.tree);

        let is_in_the_way = |(name, entry): &(&Name, &Entry)| {
            let is_others =
                |there: &Entry| !there.holds_the_same(entry) && earlier.get(name).is_none();
            catalog.tree.get(name).is_some_and(is_others)
                || catalog.tree.check_room(name, entry).is_err()
        };
        let (mut folder, mut added, mut obstacle) = Default::default();
        for next in folders {
            (folder, added) = (next.clone(), gathered.copied(&Name::default(), next)?);
            let Some((name, _)) = Tree::iter(&added).find(is_in_the_way) else { break };
            obstacle = Option::or(obstacle, Some(name.clone()));
        }
        catalog.check_room(&added)?;

        let (files, bytes, hosts) = (added.files().count(), added.size(), parts.len());
        // An earlier attempt's go only from the job's own folder. Elsewhere another job may have delivered the same.
        let (removed, left): (Vec<_>, Vec<_>) = earlier
            .into_iter()
            .filter(|(name, entry)| !entry.is_folder() && added.get(name).is_none())
            .partition(|(name, _)| has_succeeded && name.within(own).is_some());
        let removed = removed.into_iter().map(|(name, _)| name).collect();
        catalog.commit(Change { removed, added: Cow::Borrowed(&added) }, chunks).await?;
        let left = left.into_iter().filter(|_| !has_succeeded);
        let delivered: Tree = left.chain(added).collect();
        shelves.put(job, Shelf::Delivered, delivered.into(), chunks).await?;
        Ok(Some(Delivery { folder, files, bytes, hosts, contested, obstacle }))
    }

    /// What nobody has removed or replaced of a job's outputs, under their whole names.
    pub async fn outputs(&self, job: &str) -> Tree {
        let state = self.state.lock().await;
        let delivered = state.shelves.get(job, Shelf::Delivered);
        delivered.map(|part| still_there(&part.tree, &state.catalog.tree)).unwrap_or_default()
    }
}

fn still_there(delivered: &Tree, all: &Tree) -> Tree {
    let mut tree = delivered.clone();
    tree.retain(|name, entry| all.get(name).is_some_and(|there| there.holds_the_same(entry)));
    tree
}

/// Of the hosts that wrote one path differently, the first keeps it, and each other's goes under `gleaner-host-N`.
/// A host that only has the input there has not written it. Also gives those paths.
fn gather(parts: &[(usize, &Tree)], inputs: &Tree) -> Result<(Tree, Vec<Name>), TreeError> {
    let entries = parts
        .iter()
        .flat_map(|&(host, tree)| tree.iter().map(move |(name, entry)| (host, name, entry)));
    let (unchanged, written): (Vec<_>, Vec<_>) = entries.partition(|(_, name, entry)| {
        inputs.get(name).is_some_and(|input| input.holds_the_same(entry))
    });
    let (mut all, mut contested) = (Tree::default(), Vec::new());
    let is_free = |all: &Tree, name: &Name, entry: &Entry| {
        all.get(name).is_none() && all.check_room(name, entry).is_ok()
    };
    for (host, name, entry) in written {
        if is_free(&all, name, entry) {
            all.insert(name.clone(), entry.clone());
        } else if !all.get(name).is_some_and(|first| first.holds_the_same(entry)) {
            all.insert(Name::new(format!("gleaner-host-{host}"))?.join(name)?, entry.clone());
            contested.push(name.clone());
        }
    }
    for (_, name, entry) in unchanged {
        if is_free(&all, name, entry) {
            all.insert(name.clone(), entry.clone());
        }
    }
    contested.sort();
    contested.dedup();
    all.check()?;
    Ok((all, contested))
}
