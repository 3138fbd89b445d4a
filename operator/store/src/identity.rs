//! Opens the store, and checks that it belongs to this installation.
//!
//! A store has a random id, which the installation records in a ConfigMap. With an empty store or a different store, the operator
//! would report that files are gone and fail running sweeps, so it refuses to start.

use anyhow::{Context, bail};
use gleaner_common::{config_map, settings::Settings};
use gleaner_crds::names::{STORE_CONFIG_MAP, STORE_ID_KEY};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client};
use tracing::warn;

use crate::{
    Audit, Store,
    backend::{Backend, ID, random_id},
    copy,
};

const FORMAT: &str = "FORMAT";
const CURRENT_FORMAT: u32 = 1;

/// Which store the installation may open.
#[derive(Debug)]
enum Expected {
    /// The installation is new.
    Any,
    /// The installation has run before, in a release that recorded no id.
    NotEmpty,
    Id(String),
}

/// What the configured location holds.
#[derive(Debug)]
enum Found {
    Nothing,
    /// A store, or a backup of one, from a release that gave it no id.
    StoreWithoutId,
    Store(String),
}

pub struct Opened {
    pub store: Store,
    /// Whether the store has no id yet, and so has never recorded who owns its files.
    pub needs_migration: bool,
    id: String,
}

/// `has_run_before` says whether any operator has run in this installation.
pub async fn open(
    client: &Client,
    settings: &Settings,
    has_run_before: bool,
) -> anyhow::Result<Opened> {
    let opening = async {
        let backend = copy::follow_moves(client, settings, Backend::at(&settings.store)?).await?;
        let (expected, found) =
            (expected(client, settings, has_run_before).await?, found(&backend).await?);
        if let Some(mismatch) = mismatch(&expected, &found) {
            bail!(
                "{mismatch}. Point the chart back at the installation's store, or restore its backup here. \
                To move a store, point the chart back first, and then run `gleaner store copy`. To abandon the old store and use this one, run: \
                kubectl patch configmap {STORE_CONFIG_MAP} --namespace {} --patch '{{\"data\":{{\"{STORE_ID_KEY}\":\"\"}}}}'",
                settings.namespace
            );
        }
        if matches!((&expected, &found), (Expected::Id(_), Found::StoreWithoutId)) {
            warn!(
                "the store has no id, so the operator assumes that it is this installation's, restored from an earlier release's backup"
            );
        }
        let needs_migration = !matches!(found, Found::Store(_));
        let id = match (found, expected) {
            (Found::Store(id), _) | (_, Expected::Id(id)) => id,
            _ => random_id(),
        };
        Ok(Opened { store: Store::on(backend).await, needs_migration, id })
    };
    opening.await.with_context(|| format!("cannot open the store in {}", settings.store.display()))
}

impl Opened {
    /// Marks the store as migrated, and as the installation's.
    pub async fn record(&self, client: &Client, settings: &Settings) -> anyhow::Result<()> {
        for (name, line) in markers(&self.id) {
            if self.store.read(&name.into()).await?.is_none_or(|stored| stored != line) {
                let written = self.store.put(&name.into(), line.into()).await;
                written.with_context(|| format!("cannot write {name} to the store"))?;
            }
        }
        config_map::apply(client, &settings.namespace, STORE_CONFIG_MAP, (STORE_ID_KEY, &self.id))
            .await
            .with_context(|| format!("cannot write the ConfigMap {STORE_CONFIG_MAP}"))
    }
}

/// Checks the two objects by which the next operator will recognise the store.
pub async fn audit(
    client: &Client,
    settings: &Settings,
    store: &Store,
    audit: &mut Audit,
) -> anyhow::Result<()> {
    let Some(id) = recorded_id(client, settings).await?.filter(|id| !id.is_empty()) else {
        return Ok(());
    };
    for (name, line) in markers(&id) {
        if store.read(&name.into()).await?.is_none_or(|stored| stored != line) {
            if audit.repairs {
                store.put(&name.into(), line.into()).await?;
            }
            audit.repairable(format!("{name} is missing or damaged."));
        }
    }
    Ok(())
}

fn markers(id: &str) -> [(&'static str, String); 2] {
    [(FORMAT, format!("{CURRENT_FORMAT}\n")), (ID, format!("{id}\n"))]
}

async fn recorded_id(client: &Client, settings: &Settings) -> kube::Result<Option<String>> {
    let config_maps = Api::<ConfigMap>::namespaced(client.clone(), &settings.namespace);
    Ok(config_maps.get_opt(STORE_CONFIG_MAP).await?.and_then(|it| it.data?.remove(STORE_ID_KEY)))
}

async fn expected(
    client: &Client,
    settings: &Settings,
    has_run_before: bool,
) -> anyhow::Result<Expected> {
    Ok(match recorded_id(client, settings).await? {
        Some(id) if id.is_empty() => Expected::Any,
        Some(id) => Expected::Id(id),
        None if has_run_before => {
            // The refusal tells the administrator to patch this ConfigMap, so it has to exist.
            config_map::apply(client, &settings.namespace, STORE_CONFIG_MAP, ("note", "no id yet"))
                .await?;
            Expected::NotEmpty
        }
        None => Expected::Any,
    })
}

async fn found(backend: &Backend) -> anyhow::Result<Found> {
    let format = backend.read_line(FORMAT).await?;
    // Any other content is damage, and is overwritten.
    let number = format.as_ref().and_then(|text| text.parse::<u32>().ok());
    if let Some(format) = number.filter(|&number| number > CURRENT_FORMAT) {
        bail!(
            "the store has format \"{format}\", but this Gleaner reads format {CURRENT_FORMAT}; upgrade Gleaner"
        );
    }
    Ok(match (backend.id().await?, format) {
        (Some(id), _) => Found::Store(id),
        (None, Some(_)) => Found::StoreWithoutId,
        (None, None) => Found::Nothing,
    })
}

fn mismatch(expected: &Expected, found: &Found) -> Option<String> {
    match (expected, found) {
        (Expected::NotEmpty | Expected::Id(_), Found::Nothing) => {
            Some("the location is empty, but this installation already has a store".to_owned())
        }
        (Expected::Id(own), Found::Store(other)) if own != other => Some(format!(
            "the location holds the store {other:?}, but this installation's store is {own:?}"
        )),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_new_installation_opens_an_empty_or_another_store() {
        let places = [
            Found::Nothing,
            Found::StoreWithoutId,
            Found::Store("own".into()),
            Found::Store("other".into()),
        ];
        let cases = [
            (Expected::Any, [true, true, true, true]),
            (Expected::NotEmpty, [false, true, true, true]),
            (Expected::Id("own".into()), [false, true, true, false]),
        ];
        for (expected, opens) in cases {
            assert_eq!(
                places.each_ref().map(|it| mismatch(&expected, it).is_none()),
                opens,
                "{expected:?}"
            );
        }
    }

    #[tokio::test]
    async fn a_later_format_is_refused() {
        let directory = tempfile::tempdir().unwrap();
        std::fs::write(directory.path().join(FORMAT), "2\n").unwrap();
        let refusal = found(&Backend::at(directory.path()).unwrap()).await.unwrap_err().to_string();
        assert!(refusal.starts_with("the store has format \"2\""), "{refusal}");
    }
}
