//! Moving the store to another back end while it is in use.
//!
//! A first pass copies everything. Writes are then blocked while a second pass copies what has changed, and resume in the new
//! location. The old location keeps its objects, and gets a marker that redirects any later operator to the new location.

use std::collections::HashMap;

use anyhow::{Context, bail, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use gleaner_common::settings::Settings;
use gleaner_protocol::store::Location;
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client};
use object_store::{ObjectMeta, ObjectStoreExt, path::Path};
use tracing::warn;

use crate::{
    Store,
    backend::{Backend, RESERVE, S3Keys},
    fence::{LEADER, LOCK},
    json,
};

/// Marks a location that the store has left. The object holds the new `Location`, in JSON.
const MOVED: &str = "MOVED";
/// Marks a location that holds an unfinished copy. The object holds the store's id.
const COPYING: &str = "COPYING";
const OBJECTS_AT_ONCE: usize = 8;
const MOST_MOVES: usize = 16;

/// The objects in one backend, by path.
type Listing = HashMap<Path, ObjectMeta>;

pub async fn connect(
    client: &Client,
    settings: &Settings,
    location: &Location,
) -> anyhow::Result<Backend> {
    let Location::S3(s3) = location else {
        let volume = settings.volume.as_ref();
        let volume = volume
            .context("the operator has no volume; set the chart's store.mountVolume to true")?;
        return Ok(Backend::at(volume)?);
    };
    let name = &s3.credentials_secret;
    let secret =
        Api::<Secret>::namespaced(client.clone(), &settings.namespace).get_opt(name).await?;
    let secret =
        secret.with_context(|| format!("namespace {} has no Secret {name}", settings.namespace))?;
    let value = |key: &str| {
        let bytes = secret.data.as_ref().and_then(|data| data.get(key));
        let bytes = bytes.with_context(|| format!("the Secret {name} has no {key}"))?;
        anyhow::Ok(String::from_utf8(bytes.0.clone())?)
    };
    let keys = S3Keys { id: value("AWS_ACCESS_KEY_ID")?, secret: value("AWS_SECRET_ACCESS_KEY")? };
    Ok(Backend::on_s3(s3, keys)?)
}

/// Follows the `MOVED` markers from the backend that the chart names, and returns the store's current backend.
pub(super) async fn follow_moves(
    client: &Client,
    settings: &Settings,
    mut backend: Backend,
) -> anyhow::Result<Backend> {
    for moves in 0..MOST_MOVES {
        let Some(marker) = backend.read(&MOVED.into()).await? else {
            if backend.read(&COPYING.into()).await?.is_some() {
                ensure!(
                    moves > 0,
                    "this location holds an unfinished copy; point the chart back at the original store, and run `gleaner store copy` again"
                );
                // The move finished, but the previous operator stopped before it removed the marker.
                backend.remove(vec![COPYING.into()]).await?;
            }
            return Ok(backend);
        };
        let location =
            serde_json::from_slice(&marker).context("the store's object MOVED is damaged")?;
        backend = connect(client, settings, &location)
            .await
            .context("the store has moved, and its new location cannot be opened")?;
        warn!(to = backend.name, "the store has moved; set the chart's store values to match");
    }
    bail!("the stores' MOVED markers form a loop")
}

impl Store {
    /// Moves the store to `target`. Returns the number of objects, or None if the store is already there.
    ///
    /// Every object is read back from the target and compared. If the copy is interrupted, the next call resumes it.
    pub async fn move_to(
        &self,
        target: Backend,
        location: &Location,
        report: impl Fn(String) + Sync,
    ) -> anyhow::Result<Option<usize>> {
        let source = self.backend();
        if !self.prepare_target(&source, &target).await? {
            return Ok(None);
        }
        let copied = copy_changes(&source, &target, &Listing::new(), &report).await?;

        let _no_writes = self.0.writes.write().await;
        let all = copy_changes(&source, &target, &copied, &report).await?;
        let removed = list(&target).await?.into_keys().filter(|path| !all.contains_key(path));
        target.remove(removed.chain([MOVED.into()]).collect()).await?;
        // The source may be full, so free the reserve to make room for the marker.
        self.0.fence.remove(&source, vec![RESERVE.into()]).await?;
        self.0.fence.put(&source, &MOVED.into(), json(location).into()).await?;
        self.0.backend.send_replace(target.clone());
        target.remove(vec![COPYING.into()]).await?;
        Ok(Some(all.len()))
    }

    /// Marks the target as an unfinished copy. Returns false if the target is the store's current location.
    async fn prepare_target(&self, source: &Backend, target: &Backend) -> anyhow::Result<bool> {
        let id =
            source.id().await?.context("the store's object ID is missing; restart the operator")?;
        let is_unfinished = target.read_line(COPYING).await?.as_ref() == Some(&id);
        let is_former_location =
            target.read(&MOVED.into()).await?.is_some() && target.id().await?.as_ref() == Some(&id);
        if !is_unfinished && !is_former_location {
            if target.read_line(LEADER).await?.as_ref() == Some(&self.0.fence.token) {
                return Ok(false);
            }
            ensure!(list(target).await?.is_empty(), "{} is not empty", target.name);
        }
        target.objects.put(&COPYING.into(), id.into()).await?;
        let is_marker = |path: &Path| path.filename() == Some(COPYING);
        if list(source).await?.keys().any(is_marker) {
            target.remove(vec![COPYING.into()]).await?;
            bail!("{} lies inside the store; choose another prefix", target.name);
        }
        Ok(true)
    }
}

/// Lists a backend's objects, except the markers and the lock file, which must not be copied.
async fn list(backend: &Backend) -> object_store::Result<Listing> {
    let objects = backend.list(&Path::default()).await?.into_iter();
    let objects =
        objects.filter(|object| ![MOVED, COPYING, LOCK].contains(&object.location.as_ref()));
    Ok(objects.map(|object| (object.location.clone(), object)).collect())
}

/// Copies the objects that have changed since the listing `copied`, and returns the new listing.
async fn copy_changes(
    source: &Backend,
    target: &Backend,
    copied: &Listing,
    report: &impl Fn(String),
) -> anyhow::Result<Listing> {
    let all = list(source).await?;
    let changed = all.values().filter(|&object| copied.get(&object.location) != Some(object));
    let changed: Vec<_> = changed.map(|object| object.location.clone()).collect();
    let total = changed.len();
    let mut copies = stream::iter(changed)
        .map(|path| copy_object(source, target, path))
        .buffer_unordered(OBJECTS_AT_ONCE);
    let mut done = 0;
    while copies.try_next().await?.is_some() {
        done += 1;
        report(format!("copied {done} of {total} objects"));
    }
    drop(copies);
    Ok(all)
}

async fn copy_object(source: &Backend, target: &Backend, path: Path) -> anyhow::Result<()> {
    // An object that was removed since the listing is skipped. It will not be in the next listing.
    let Some(bytes) = source.read(&path).await? else { return Ok(()) };
    let is_copied = async || anyhow::Ok(target.read(&path).await?.as_ref() == Some(&bytes));
    if !is_copied().await? {
        target.objects.put(&path, bytes.clone().into()).await?;
        let name = &target.name;
        ensure!(
            is_copied().await?,
            "{name} returned different content for {path} than was written"
        );
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::{Document, backend::random_id};

    #[tokio::test]
    async fn a_move_goes_on_from_an_unfinished_copy_and_later_writes_go_to_the_new_place() {
        let [old, new] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let store = Store::in_directory(old.path()).await;
        let id = random_id();
        for (name, text) in [("ID", id.clone()), ("plan", "whole".to_owned())] {
            store.put(&name.into(), text.into()).await.unwrap();
        }
        let move_it =
            async || store.move_to(Backend::at(new.path()).unwrap(), &Location::Volume, drop).await;
        for (name, text) in [("plan", "wrong"), ("removed", "stale")] {
            fs::write(new.path().join(name), text).unwrap();
        }
        assert!(move_it().await.unwrap_err().to_string().ends_with("is not empty"));

        fs::write(new.path().join(COPYING), id).unwrap();
        assert_eq!(move_it().await.unwrap(), Some(3));
        assert_eq!(move_it().await.unwrap(), None);
        store.put_document(Document::Census, "later".into()).await.unwrap();
        let text = |name| fs::read_to_string(new.path().join(name)).unwrap_or_default();
        assert_eq!(["plan", "census", "removed", COPYING].map(text), ["whole", "later", "", ""]);
        assert!(old.path().join(MOVED).exists() && !old.path().join("census").exists());
    }
}
