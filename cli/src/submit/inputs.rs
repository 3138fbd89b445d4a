//! A job's local inputs. They pass through a folder of the store that is theirs alone.

use std::{
    collections::BTreeSet,
    env,
    path::{Component, Path, PathBuf},
};

use anyhow::{Context, ensure};
use gleaner_files::{Name, Tree};
use kube::Client;
use serde_json::{Value, json};

use crate::{
    files::{Store, put},
    output::{note, some_of},
};

pub struct Inputs {
    folder: Name,
    /// Each with its path in the job's working directory.
    files: Vec<(PathBuf, Name)>,
}

impl Inputs {
    /// A manifest that is only printed has a folder that is the same each time.
    pub fn add_to(
        manifest: &mut Value,
        paths: &[PathBuf],
        is_printed: bool,
    ) -> anyhow::Result<Self> {
        let ending = if is_printed { String::new() } else { format!("-{:08x}", fastrand::u32(..)) };
        let job = crate::name::made_of(manifest["metadata"]["name"].as_str().unwrap_or_default());
        let mut inputs =
            Self { folder: Name::new(format!("inputs/{job}{ending}"))?, files: Vec::new() };
        for path in paths {
            let place = place_of(path)?;
            if let Some((other, _)) = inputs.files.iter().find(|(_, taken)| *taken == place) {
                ensure!(
                    other.canonicalize()? == path.canonicalize()?,
                    "{} and {} would both be {place} in the job",
                    other.display(),
                    path.display()
                );
            }
            inputs.files.push((path.clone(), place));
        }
        let spec = &mut manifest["spec"];
        if spec["inputs"].is_null() {
            inputs.warn_of_the_forgotten(&spec["command"]);
        }
        if !paths.is_empty() {
            let mut all = spec["inputs"].as_array().cloned().unwrap_or_default();
            all.push(json!({"from": inputs.folder.to_string(), "to": "."}));
            spec["inputs"] = all.into();
        }
        Ok(inputs)
    }

    /// Whoever comes from a shared file system expects the job to see this folder.
    fn warn_of_the_forgotten(&self, command: &Value) {
        let lines =
            command.as_array().into_iter().flatten().filter_map(Value::as_str).flat_map(str::lines);
        let lines = lines.filter(|line| !line.trim_start().starts_with('#'));
        // What follows a redirection is written, and is here from an earlier run.
        let words = lines.flat_map(|line| {
            line.split('>')
                .next()
                .unwrap_or_default()
                .split(|c: char| c.is_whitespace() || "\"'=;<|&()".contains(c))
        });
        // Of a path such as `data/$N.txt`, the folder is all that can be found.
        let found = |name: Name| {
            let outermost = name.folders().filter(|it| !it.is_top()).min();
            [Some(name), outermost]
                .into_iter()
                .flatten()
                .find(|it| !it.is_top() && it.as_path().exists())
        };
        let is_forgotten = |name: &Name| {
            self.files.iter().all(|(_, place)| {
                name != place && name.within(place).is_none() && place.within(name).is_none()
            })
        };
        let forgotten: BTreeSet<_> = words
            .filter_map(|word| found(Name::new(word).ok()?))
            .filter(is_forgotten)
            .map(|name| name.to_string())
            .collect();
        if !forgotten.is_empty() {
            note(format_args!(
                "the job names files of this folder that it gets only with --input: {}",
                some_of(&Vec::from_iter(forgotten))
            ));
        }
    }

    pub fn say_how_to_upload(&self) {
        for (path, place) in &self.files {
            let remote = self.folder.join(place).unwrap_or_default();
            note(format_args!("before you apply this: gleaner put {} {remote}", path.display()));
        }
    }

    /// Returns the files under their paths in the job's working directory.
    pub async fn upload(&self, client: &Client) -> anyhow::Result<Tree> {
        let mut uploaded = Vec::new();
        if !self.files.is_empty() {
            let store = Store::find(client.clone()).await?;
            for (path, place) in &self.files {
                uploaded.extend(put::upload(&store, path, &self.folder.join(place)?).await?.1);
            }
        }
        Ok(uploaded
            .into_iter()
            .filter_map(|(name, entry)| Some((name.within(&self.folder)?, entry)))
            .collect())
    }

    /// For when the job has set its own copy aside.
    pub async fn remove(&self, client: &Client) {
        if !self.files.is_empty() {
            let removing = async {
                Store::find(client.clone()).await?.remove(self.folder.clone(), true).await
            };
            // What stays only counts against the quota, and `gleaner ls` shows it.
            tokio::time::timeout(crate::connection::PATIENCE, removing).await.ok();
        }
    }
}

/// What is below this folder keeps its path, and anything else has its last name.
fn place_of(path: &Path) -> anyhow::Result<Name> {
    let whole = path.canonicalize().with_context(|| format!("cannot read {}", path.display()))?;
    let here = env::current_dir()?;
    let below = path.strip_prefix(&here).unwrap_or(path);
    if below.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
        return Ok(Name::new(below)?);
    }
    Ok(Name::new(path.file_name().or(whole.file_name()).unwrap_or_default())?)
}
