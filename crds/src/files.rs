//! What a HarvestJob says about files, and about the scripts around its command.

use gleaner_units::Duration;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{DurationField, Written, field::not_zero};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FilesSpec {
    /// Files and folders that every host has in its working directory before anything
    /// runs. They are taken as they are when the job is applied.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub inputs: Vec<Input>,
    /// Files that are collected from every host when the command ends, after a failure too.
    /// By default, all that have changed in the working directory. `gleaner fetch` downloads them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outputs: Option<Outputs>,
    /// Keeps the program's restart files, so that the next attempt finds them in place.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checkpoint: Option<Checkpoint>,
    /// Volumes, ConfigMaps and Secrets of the job's namespace, on every host.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub mounts: Vec<Mount>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.from) || has(self.job)",
    "message": "must have from, job or both",
}]))]
pub struct Input {
    /// Takes it from the outputs of this HarvestJob, and waits for that to succeed.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub job: Option<String>,
    /// Its path in the namespace's store, or among the outputs of `job`, which by default are all taken.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = inner_path)]
    pub from: Option<String>,
    /// The copy's own path in the working directory, by default the last name in `from`.
    /// With `.`, a folder's files go into the working directory itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = inner_path)]
    pub to: Option<String>,
}

impl FilesSpec {
    /// The outputs to collect, or None if the job keeps none.
    pub fn kept_outputs(&self) -> Option<&Outputs> {
        static ALL: Outputs =
            Outputs { keep: None, paths: Vec::new(), exclude: Vec::new(), to: None };
        Some(self.outputs.as_ref().unwrap_or(&ALL)).filter(|outputs| outputs.keep != Some(false))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Outputs {
    /// With false, no file is kept. A sweep then still keeps `results.csv` and what each task has printed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keep: Option<bool>,
    /// Files and folders in the working directory, or patterns such as `*.out` and `**/*.csv`.
    /// By default, all that has changed there.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(transform = inner_paths)]
    pub paths: Vec<String>,
    /// Those that are left out, in the same form.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(transform = inner_paths)]
    pub exclude: Vec<String>,
    /// Their folder in the store. By default, and wherever they would replace other files, it is one of this job's alone.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = inner_path)]
    pub to: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Checkpoint {
    /// The running time between two. One is also taken before a known closing.
    #[serde(default = "ten_minutes")]
    #[schemars(transform = not_zero)]
    pub every: DurationField,
    /// As in `outputs`, whose files are always captured too. By default, all that has changed in the working directory.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(transform = inner_paths)]
    pub paths: Vec<String>,
    /// Sent first, to the innermost processes on each host that handle it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signal: Option<Signal>,
    /// How long a capture waits for files that are being written, and for an answer to the signal.
    #[serde(default = "half_a_minute")]
    pub grace: DurationField,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Signal {
    SigUsr1,
    SigUsr2,
    SigHup,
    SigInt,
    SigTerm,
    SigAlrm,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "[has(self.claim), has(self.configMap), has(self.secret)].exists_one(is, is)",
    "message": "must have one of claim, configMap and secret",
}]))]
pub struct Mount {
    /// The name of a PersistentVolumeClaim that is bound, and that every desktop can mount.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub claim: Option<String>,
    /// The name of a ConfigMap.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub config_map: Option<String>,
    /// The name of a Secret. Whoever gets root on one of the job's desktops can read it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub secret: Option<String>,
    /// Where it is in the container.
    #[schemars(length(max = 1024), extend("x-kubernetes-validations" = [{
        "rule": "self.matches('^/[^/]') && !self.matches('^/[.]gleaner(/|$)|/[.][.]?(/|$)')",
        "message": "must be a plain absolute path below /, and outside /.gleaner",
    }]))]
    pub path: String,
    /// Mounts only this file or folder of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = inner_path)]
    pub sub_path: Option<String>,
    /// As in a pod.
    #[serde(default)]
    pub read_only: bool,
}

/// The scripts that run on every host, at every attempt.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Scripts {
    /// Runs on every host before the command, at every attempt, once the inputs
    /// and the checkpoint are in place. If it fails, so does the job.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prepare: Option<Script>,
    /// Runs on every host after the command, and before the outputs are collected. It does not
    /// run after an interruption. If it fails, the status says so and the command's result stands.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cleanup: Option<Script>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Script {
    /// The program and its arguments, as they are written.
    #[schemars(length(min = 1))]
    pub command: Vec<String>,
    /// The longest that it may run. The plan sets this much aside.
    #[serde(default = "five_minutes")]
    #[schemars(transform = not_zero)]
    pub timeout: DurationField,
}

impl Scripts {
    /// What their timeouts allow beyond the default.
    pub fn extra_time(&self) -> Duration {
        let both = self.prepare.iter().chain(&self.cleanup);
        both.fold(Duration::default(), |sum, it| {
            sum + it.timeout.0.saturating_sub(five_minutes().0)
        })
    }

    /// The longest that they take together.
    pub fn time(&self) -> Duration {
        let both = self.prepare.iter().chain(&self.cleanup);
        both.fold(Duration::default(), |time, script| time + script.timeout.0)
    }
}

/// What the store holds of a job.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FilesStatus {
    /// The inputs, once they have been found.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inputs: Option<Amount>,
    /// The checkpoint that a next attempt would go on from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checkpoint: Option<CheckpointStatus>,
    /// The outputs, once they are safe.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outputs: Option<OutputsStatus>,
    /// A file that was still being written in a checkpoint that the job has gone on from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restored_unfinished_file: Option<String>,
    /// Whether the job asks for no hosts because its namespace is over its quota, or its files are unavailable.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub waits_for_store: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Amount {
    /// How many files there are.
    pub files: i64,
    /// Their size.
    pub bytes: i64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CheckpointStatus {
    /// The attempt that it was taken from.
    pub attempt: u32,
    /// Which of that attempt's it is.
    pub number: u32,
    /// When it was stored.
    pub time: Time,
    #[serde(flatten)]
    pub kept: Kept,
    #[serde(flatten)]
    pub amount: Amount,
    /// A file that was still being written when this checkpoint was taken.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unfinished_file: Option<String>,
    /// Says if this checkpoint or a later one is doubtful, because a file was still being written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Kept {
    /// How many hosts it has a part of. The next attempt gets as many.
    pub hosts: u32,
    /// The running time that it keeps, which counts against the walltime.
    pub work: DurationField,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct OutputsStatus {
    /// Their folder in the namespace's store.
    pub path: String,
    #[serde(flatten)]
    pub amount: Amount,
}

pub(crate) fn inner_path(path: &mut Schema) {
    let rule = json!({
        "rule": "!self.matches('^/|(^|/)[.][.](/|$)')",
        "message": "must be a relative path without `..`",
    });
    path.insert("minLength".into(), 1.into());
    path.insert("maxLength".into(), 1024.into());
    path.insert("x-kubernetes-validations".into(), json!([rule]));
}

fn inner_paths(paths: &mut Schema) {
    paths.insert("maxItems".into(), 256.into());
    schemars::transform::transform_subschemas(&mut inner_path, paths);
}

fn half_a_minute() -> DurationField {
    Written(Duration::from_secs(30))
}

fn five_minutes() -> DurationField {
    Written(Duration::from_mins(5))
}

fn ten_minutes() -> DurationField {
    Written(Duration::from_mins(10))
}
