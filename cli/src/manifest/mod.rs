//! Making a HarvestJob's manifest. The settings file lies beneath the user's file or command, and flags above it.

mod flags;
mod mpi_job;
mod sbatch;
pub mod settings;

use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
pub use flags::{DemandFlags, JobFlags};
use gleaner_crds::{HarvestJobSpec, yaml};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    connection::Connection,
    input, name,
    output::{ObjectFormat, note},
};

/// In MiB. The API server takes no larger object.
pub const LARGEST: usize = 3;

#[derive(clap::Args)]
pub struct ConvertOptions {
    /// An sbatch script or an MPIJob, or - for standard input
    file: PathBuf,
    /// The script's arguments. Put -- before them if any begins with -
    arguments: Vec<String>,
    /// The form of the output
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: ObjectFormat,
    #[command(flatten)]
    flags: JobFlags,
}

pub fn convert(connection: &Connection, options: &ConvertOptions) -> anyhow::Result<()> {
    let ConvertOptions { file, arguments, output, flags } = options;
    output.print(&build(connection, Some(file), arguments, flags)?)
}

/// `words` are the script's arguments, or with no file the command.
pub fn build(
    connection: &Connection,
    file: Option<&Path>,
    words: &[String],
    flags: &JobFlags,
) -> anyhow::Result<Value> {
    let (mut flags, mut defaults) = (flags.clone(), settings::read()?);
    let own = if let Some(file) = file {
        read(file, words, &mut flags)?
    } else {
        let program = words.iter().rfind(|word| word.starts_with("./")).or(words.first());
        let program = program.context("expected a FILE, or a command after --")?;
        let name = name::made_of(program.rsplit('/').next().unwrap_or_default());
        let command: Vec<_> = words.iter().map(|word| flags.word(word)).collect();
        json!({"metadata": {"name": name}, "spec": {"command": command, "outputs": {}}})
    };
    // The two are one range.
    if !own["spec"]["hosts"].is_null() || flags.demand.hosts.is_some() {
        defaults.remove("minHosts");
    }
    let mut manifest =
        json!({"apiVersion": "gleaner.dev/v1", "kind": "HarvestJob", "spec": defaults});
    for layer in [own, flags.layer()] {
        merge(&mut manifest, layer);
    }
    if let Some(namespace) = connection.namespace(manifest["metadata"]["namespace"].as_str())? {
        manifest["metadata"]["namespace"] = namespace.into();
    }
    ensure!(!manifest["spec"]["image"].is_null(), "{}", settings::no_image());
    let spec =
        HarvestJobSpec::deserialize(&manifest["spec"]).context("the job's spec is not valid")?;
    spec.demand.checked_resources()?;
    Ok(manifest)
}

/// Flags that have gone into a script's shape are taken out.
fn read(file: &Path, words: &[String], flags: &mut JobFlags) -> anyhow::Result<Value> {
    let text = input::text(file, LARGEST)?;
    let is_manifest = text.lines().any(|line| line.starts_with("kind:") || line.starts_with('{'));
    if text.starts_with("#!") || !is_manifest {
        return sbatch::convert(file, &text, words, flags);
    }
    ensure!(words.is_empty(), "{} is a manifest, and takes no arguments", file.display());
    let job =
        only_one(&text, &["MPIJob", "HarvestJob"]).with_context(|| file.display().to_string())?;
    if job["kind"] == "HarvestJob" {
        return Ok(json!({"metadata": own_metadata(&job), "spec": job["spec"]}));
    }
    let (spec, warnings) = mpi_job::convert(&job).with_context(|| file.display().to_string())?;
    for warning in warnings {
        note(format_args!("{}: {warning}", file.display()));
    }
    Ok(json!({"metadata": own_metadata(&job), "spec": spec}))
}

/// Without what a cluster adds.
fn own_metadata(job: &Value) -> Value {
    let Value::Object(mut metadata) = job["metadata"].clone() else {
        return json!({"name": "job"});
    };
    metadata.retain(|field, _| ["name", "namespace", "labels", "annotations"].contains(&&**field));
    if let Some(Value::Object(annotations)) = metadata.get_mut("annotations") {
        annotations.remove("kubectl.kubernetes.io/last-applied-configuration");
    }
    let made =
        || name::made_of(job["metadata"]["generateName"].as_str().unwrap_or_default()).into();
    metadata.entry("name").or_insert_with(made);
    metadata.into()
}

/// The document that has one of these kinds.
pub fn only_one(text: &str, kinds: &[&str]) -> anyhow::Result<Value> {
    let (mut found, others): (Vec<_>, Vec<_>) = yaml::documents(text)?
        .into_iter()
        .partition(|it| kinds.iter().any(|kind| it["kind"] == *kind));
    if found.len() != 1 {
        bail!("it must have one {}, and has {}", kinds.join(" or "), found.len());
    }
    for other in others {
        note(format_args!(
            "the file's {} is left out; kubectl applies it",
            other["kind"].as_str().unwrap_or("other document")
        ));
    }
    Ok(found.remove(0))
}

/// Maps are merged and lists replaced, but for the variables, the dependencies, the inputs and a sweep's parameters, which add up. A null says nothing.
pub fn merge(whole: &mut Value, layer: Value) {
    let Value::Object(fields) = layer else { return };
    for (field, value) in fields {
        match (whole.get_mut(&field), value) {
            (_, Value::Null) => {}
            (Some(Value::Array(items)), Value::Array(more))
                if ["env", "after", "inputs", "parameters"].contains(&&*field) =>
            {
                items.retain(|item| {
                    item["name"].is_null() || more.iter().all(|new| new["name"] != item["name"])
                });
                items.extend(more);
            }
            (Some(inner @ Value::Object(_)), value @ Value::Object(_)) => merge(inner, value),
            (_, Value::Object(more)) => {
                let (mut inner, was_empty) = (json!({}), more.is_empty());
                merge(&mut inner, more.into());
                if was_empty || inner != json!({}) {
                    whole[field] = inner;
                }
            }
            (_, value) => whole[field] = value,
        }
    }
}

/// Keeps the kubelet from reading `$$` and `$(NAME)` in a word of a command or a variable's value.
fn literally(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for (index, next) in text.char_indices() {
        escaped.push(next);
        if next == '$' && text[index + 1..].starts_with(['$', '(']) {
            escaped.push('$');
        }
    }
    escaped
}

fn variable(name: &str, value: &str) -> Value {
    json!({"name": name, "value": literally(value)})
}

/// A null in place of a list with nothing in it.
fn list(items: impl IntoIterator<Item = impl Into<Value>>) -> Value {
    let items: Vec<_> = items.into_iter().map(Into::into).collect();
    (!items.is_empty()).then_some(items).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_layer_wins_field_by_field_and_variable_by_variable() {
        let mut whole = json!({"image": "a", "command": ["x"], "resources": {"cpu": 1}, "env": [{"name": "A"}, {"name": "B"}]});
        let env = [json!({"name": "A", "value": "1"})];
        merge(
            &mut whole,
            json!({"image": null, "command": ["y"], "resources": {"memory": 2}, "env": env, "outputs": {}, "placement": {"within": null}}),
        );
        let env = [&json!({"name": "B"}), &env[0]];
        assert_eq!(
            whole,
            json!({"image": "a", "command": ["y"], "resources": {"cpu": 1, "memory": 2}, "env": env, "outputs": {}})
        );
    }

    #[test]
    fn only_what_the_kubelet_would_change_is_escaped() {
        assert_eq!(literally("$A ${B} $(c) $((1)) $$ $"), "$A ${B} $$(c) $$((1)) $$$ $");
    }
}
