//! Converts a Kubeflow MPIJob to a HarvestJob. Each field is removed as it is used, and the remaining fields cause warnings.

use anyhow::{Context, ensure};
use gleaner_protocol::layout::HOSTFILE;
use gleaner_units::Duration;
use serde_json::{Value, json};

use super::{layer::list, merge};

const VERSIONS: [&str; 2] = ["kubeflow.org/v1", "kubeflow.org/v2beta1"];
const LAUNCHER: &str = "/mpiReplicaSpecs/Launcher";
const WORKER: &str = "/mpiReplicaSpecs/Worker";
const POD: &str = "/template/spec";
const CONTAINER: &str = "/template/spec/containers/0";
const THEIR_HOSTFILE: &str = "/etc/mpi/hostfile";

/// The part of the MPIJob's spec that has not been converted yet.
struct Source {
    rest: Value,
    warnings: Vec<String>,
}

/// Returns the HarvestJob's spec, and warnings.
pub fn convert(job: &Value) -> anyhow::Result<(Value, Vec<String>)> {
    let version = &job["apiVersion"];
    let expected = VERSIONS.join(" or ");
    let is_known = VERSIONS.iter().any(|known| version == known);
    ensure!(is_known, "expected apiVersion {expected}, and found {version}");
    let mut source = Source { rest: job["spec"].clone(), warnings: Vec::new() };
    let launcher = source.rest.pointer(&format!("{LAUNCHER}{CONTAINER}"));
    ensure!(launcher.is_some(), "expected a container in spec.mpiReplicaSpecs.Launcher");
    let (command, resources) = (source.command()?, source.resources());
    let workers = source.number(&format!("{WORKER}/replicas"))?;
    let has_workers = source.rest.pointer(WORKER).is_some_and(Value::is_object);
    let hosts = workers.unwrap_or(has_workers.into())
        + u64::from(source.take("/runLauncherAsWorker") == true);
    let seconds = source.number("/runPolicy/activeDeadlineSeconds")?;
    if seconds.is_none() {
        source.warnings.push(
            "activeDeadlineSeconds is not set, so the default walltime applies unless you give --walltime"
                .to_owned(),
        );
    }
    let mut spec = json!({
        "command": command,
        "hosts": hosts.max(1),
        "slotsPerHost": source.number("/slotsPerWorker")?.unwrap_or(1),
        "resources": resources,
        "walltime": seconds.map(|seconds| Duration::from_secs(seconds).to_string()),
        "retries": source.number("/runPolicy/backoffLimit")?,
        "suspend": source.take("/runPolicy/suspend"),
        "placement": {"hostSelector": {"matchLabels": source.take(&format!("{WORKER}{POD}/nodeSelector"))}},
        "mounts": list(source.mounts()),
        "outputs": {},
    });
    for field in ["image", "imagePullPolicy", "workingDir"] {
        spec[field] = source.take_from_roles(&format!("{CONTAINER}/{field}"));
    }
    for field in ["imagePullSecrets", "runtimeClassName"] {
        spec[field] = source.take_from_roles(&format!("{POD}/{field}"));
    }
    for field in ["runAsUser", "runAsGroup"] {
        let [own, pods] = [CONTAINER, POD]
            .map(|place| source.take_from_roles(&format!("{place}/securityContext/{field}")));
        match if own.is_null() { pods } else { own } {
            id if id == 0 => source
                .warnings
                .push(format!("{field} is 0, but no job runs as root, so it is left out")),
            id => spec[field] = id,
        }
    }
    for role in [WORKER, LAUNCHER] {
        merge(&mut spec, json!({"env": source.take(&format!("{role}{CONTAINER}/env"))}));
    }
    Ok((spec, source.finish()))
}

impl Source {
    fn take(&mut self, pointer: &str) -> Value {
        self.rest.pointer_mut(pointer).map(Value::take).unwrap_or_default()
    }

    fn number(&mut self, pointer: &str) -> anyhow::Result<Option<u64>> {
        let value = self.take(pointer);
        let number = value.as_u64().filter(|&number| number <= u32::MAX.into());
        let field = path(pointer);
        let is_valid = value.is_null() || number.is_some();
        ensure!(is_valid, "{field}: expected a whole number, and found {value}");
        Ok(number)
    }

    /// Takes a field from both roles, and prefers the Worker's value. All of a job's hosts are alike, and the ranks run on
    /// workers.
    fn take_from_roles(&mut self, pointer: &str) -> Value {
        let [launchers, workers] =
            [LAUNCHER, WORKER].map(|role| self.take(&format!("{role}{pointer}")));
        if !launchers.is_null() && !workers.is_null() && launchers != workers {
            let field = pointer.rsplit('/').next().unwrap_or_default();
            self.warnings.push(format!("all hosts use the Worker's {field} ({workers}), and not the Launcher's ({launchers})"));
        }
        if workers.is_null() { launchers } else { workers }
    }

    fn command(&mut self) -> anyhow::Result<Vec<String>> {
        let [command, arguments] = ["command", "args"].map(|field| {
            let pointer = format!("{LAUNCHER}{CONTAINER}/{field}");
            let words = serde_json::from_value::<Option<Vec<String>>>(self.take(&pointer));
            words.map(Option::unwrap_or_default).with_context(|| path(&pointer))
        });
        let (command, arguments) = (command?, arguments?);
        ensure!(
            !command.is_empty() || !arguments.is_empty(),
            "expected a command in the Launcher, since the image's default command is not run"
        );
        if command.is_empty() {
            self.warnings.push("the image's entrypoint is not run; if it sets up the environment, name it as spec.entrypoint".to_owned());
        }
        let words = command.iter().chain(&arguments);
        Ok(words.map(|word| word.replace(THEIR_HOSTFILE, HOSTFILE)).collect())
    }

    /// Merges requests and limits, because a HarvestJob has one value for both. Limits take precedence.
    fn resources(&mut self) -> Value {
        let has_worker = self.rest.pointer(&format!("{WORKER}{CONTAINER}")).is_some();
        let role = if has_worker { WORKER } else { LAUNCHER };
        let mut layers = json!({});
        for kind in ["requests", "limits"] {
            let amounts = self.take(&format!("{role}{CONTAINER}/resources/{kind}"));
            merge(&mut layers, json!({"all": amounts}));
        }
        layers["all"].take()
    }

    /// Converts the volume mounts. Mounts of unsupported kinds of volume stay in `rest`, and so cause a warning.
    fn mounts(&mut self) -> Vec<Value> {
        let mut mounts = Vec::<Value>::new();
        for role in [WORKER, LAUNCHER] {
            let (places, volumes) =
                (format!("{role}{CONTAINER}/volumeMounts"), format!("{role}{POD}/volumes"));
            let all = |pointer| {
                self.rest.pointer(pointer).and_then(Value::as_array).cloned().unwrap_or_default()
            };
            let (all_places, all_volumes) = (all(&places), all(&volumes));
            for (index, place) in all_places.iter().enumerate() {
                let Some(found) =
                    all_volumes.iter().position(|volume| volume["name"] == place["name"])
                else {
                    continue;
                };
                let volume = &all_volumes[found];
                let mut mount = json!({});
                let claim = &volume["persistentVolumeClaim"];
                merge(
                    &mut mount,
                    json!({"claim": claim["claimName"], "configMap": volume["configMap"]["name"], "secret": volume["secret"]["secretName"]}),
                );
                if mount == json!({}) {
                    continue;
                }
                let read_only =
                    (place["readOnly"] == true || claim["readOnly"] == true).then_some(true);
                let location = json!({"path": place["mountPath"], "subPath": place["subPath"], "readOnly": read_only});
                merge(&mut mount, location);
                if mounts.contains(&mount)
                    || mounts.iter().all(|known| known["path"] != mount["path"])
                {
                    mounts.extend((!mounts.contains(&mount)).then_some(mount));
                    self.take(&format!("{places}/{index}"));
                    for used in
                        ["name", "persistentVolumeClaim", "configMap/name", "secret/secretName"]
                    {
                        self.take(&format!("{volumes}/{found}/{used}"));
                    }
                }
            }
        }
        mounts
    }

    fn finish(mut self) -> Vec<String> {
        for role in [LAUNCHER, WORKER] {
            self.take(&format!("{role}{CONTAINER}/name"));
        }
        self.take(&format!("{LAUNCHER}/replicas"));
        let mut left = Vec::new();
        leftovers(&self.rest, "", &mut left);
        let warning = |pointer: &String| {
            format!("ignored, since a HarvestJob has no equivalent: {}", path(pointer))
        };
        self.warnings.extend(left.iter().map(warning));
        self.warnings
    }
}

/// Collects the pointers of unconverted fields. It descends only into containers of fields that the conversion uses.
fn leftovers(value: &Value, pointer: &str, left: &mut Vec<String>) {
    let holders = [
        "",
        "runPolicy",
        "mpiReplicaSpecs",
        "Launcher",
        "Worker",
        "template",
        "spec",
        "containers",
        "securityContext",
    ];
    let is_holder = holders.contains(&pointer.rsplit('/').next().unwrap_or_default())
        || pointer.ends_with(CONTAINER);
    match value {
        Value::Object(fields) if is_holder => {
            for (field, value) in fields {
                leftovers(value, &format!("{pointer}/{field}"), left);
            }
        }
        Value::Array(items) if is_holder => {
            for (index, item) in items.iter().enumerate() {
                leftovers(item, &format!("{pointer}/{index}"), left);
            }
        }
        _ => left.extend((!is_empty(value)).then(|| pointer.to_owned())),
    }
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.values().all(is_empty),
        Value::Array(items) => items.iter().all(is_empty),
        other => other.is_null(),
    }
}

/// Turns a JSON pointer into a short name for messages.
fn path(pointer: &str) -> String {
    let path = pointer.replace(CONTAINER, "").replace(POD, "").replace('/', ".");
    path.strip_prefix(".mpiReplicaSpecs.").map_or_else(
        || format!("spec{path}"),
        |rest| format!("the {}", rest.replacen('.', "'s ", 1)),
    )
}
