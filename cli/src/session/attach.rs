//! Finds or creates the job in whose containers a session runs.

use std::{pin::pin, time::Duration};

use anyhow::{Context, bail, ensure};
use futures::StreamExt;
use gleaner_crds::{
    ClusterPhase, Grant, HarvestJob, JobPhase, VirtualCluster, names::HOST_INDEX_LABEL,
};
use gleaner_protocol::layout::SESSION;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::{api::core::v1::Pod, apimachinery::pkg::apis::meta::v1::Status};
use kube::{
    Api, Client, ResourceExt,
    api::{AttachParams, AttachedProcess, DeleteParams, ListParams},
};
use serde_json::{Value, json};

use crate::{
    connection::{describe_error, get_opt},
    follow::{self, versions},
    manifest::{merge, settings},
    name::JobName,
    output::note,
    reserve,
    submit::{self, CreateOptions},
};

/// The label on a shell job that holds its cluster's UID.
const OWNER_LABEL: &str = "gleaner.dev/session";
/// The shell job ends this long before its cluster, to leave time for storing its files.
const UPLOAD_MARGIN: SignedDuration = SignedDuration::from_secs(15);
const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// The fields of the settings file that apply to a shell job.
const DEFAULTS: [&str; 11] = [
    "image",
    "entrypoint",
    "env",
    "workingDir",
    "imagePullPolicy",
    "imagePullSecrets",
    "runtimeClassName",
    "runAsUser",
    "runAsGroup",
    "mounts",
    "slotsPerHost",
];

#[derive(clap::Args)]
pub struct Target {
    /// A reservation, or a running job
    name: JobName,
    /// The image, if the reservation has none
    #[arg(long)]
    image: Option<String>,
}

pub struct Session {
    pub client: Client,
    pub job: HarvestJob,
    /// The name of each host, and of its pod.
    pub hosts: Vec<(String, String)>,
}

impl Session {
    /// Finds or creates the job, and waits until its pod runs on every host.
    pub async fn open(
        client: Client,
        Target { name: asked, image }: &Target,
    ) -> anyhow::Result<Self> {
        let name = &asked.name;
        let found = get_opt::<VirtualCluster>(&client, name).await?;
        let job = match found.filter(|cluster| cluster.spec.job.is_none()) {
            Some(_) => {
                let reservation = await_hosts(&client, name).await?;
                Box::pin(ensure_shell_job(&client, &reservation, image.as_deref())).await?
            }
            None => asked.resolve(&client).await?,
        };
        let mut told = String::new();
        loop {
            let found = get_opt::<HarvestJob>(&client, &job).await?;
            let found = found.with_context(|| {
                format!("namespace {} has no reservation or job {job}", client.default_namespace())
            })?;
            let status = found.status.clone().unwrap_or_default();
            ensure!(!status.phase.is_final(), "{job} has ended. {}", status.summary.message);
            if status.phase == JobPhase::Running
                && let Some(hosts) = pods(&client, &found).await?
            {
                return Ok(Self { client, job: found, hosts });
            }
            let is_slow = status.phase != JobPhase::Running
                && status.summary.reason != "Granted"
                && follow::is_answered(&status);
            if is_slow && told != status.summary.reason {
                note(format_args!("waiting for {job}. {}", status.summary.message));
                told = status.summary.reason;
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    /// Runs the command `words` in the pod, or a shell if `words` is empty.
    pub async fn enter(
        &self,
        pod: &str,
        words: &[String],
        params: AttachParams,
    ) -> anyhow::Result<AttachedProcess> {
        let own = [SESSION.to_owned(), "enter".to_owned()];
        let command = self.job.spec.container.entrypoint.iter().chain(&own).chain(words);
        let pods = Api::<Pod>::default_namespaced(self.client.clone());
        pods.exec(pod, command, &params.container("job")).await.map_err(describe_error)
    }

    /// Returns when the shell job will end, or `None` for an ordinary job.
    pub fn end(&self) -> Option<Timestamp> {
        self.job.labels().get(OWNER_LABEL)?;
        Timestamp::from_second(self.job.spec.container.command.last()?.parse().ok()?).ok()
    }
}

async fn await_hosts(client: &Client, name: &str) -> anyhow::Result<(VirtualCluster, Grant)> {
    let (mut versions, mut has_told) = (pin!(versions::<VirtualCluster>(client, name)), false);
    while let Some(cluster) = versions.next().await.flatten() {
        let Some(status) = cluster.status.clone() else { continue };
        match (status.phase, status.grant.filter(|grant| !grant.host_names.is_empty())) {
            (ClusterPhase::Ended | ClusterPhase::Refused, _) => {
                bail!("{name} is over. {}", status.summary.message)
            }
            (ClusterPhase::Active, Some(grant)) => return Ok((cluster, grant)),
            _ if std::mem::replace(&mut has_told, true) => {}
            _ => note(format_args!("waiting for {name}. {}", reserve::estimate(&cluster))),
        }
    }
    bail!("{name} has been deleted")
}

/// Returns the name of the cluster's shell job.
pub fn shell_job_name(cluster: &VirtualCluster) -> String {
    format!("{}-shell", cluster.name_any())
}

pub fn is_shell_job_of(job: &HarvestJob, cluster: &VirtualCluster) -> bool {
    job.labels().get(OWNER_LABEL).is_some_and(|uid| Some(uid) == cluster.metadata.uid.as_ref())
}

/// Creates the cluster's shell job, unless a usable one exists, and returns its name.
async fn ensure_shell_job(
    client: &Client,
    (cluster, grant): &(VirtualCluster, Grant),
    image: Option<&str>,
) -> anyhow::Result<String> {
    let name = shell_job_name(cluster);
    let jobs = Api::<HarvestJob>::default_namespaced(client.clone());
    let end = grant.ends_at.0 - UPLOAD_MARGIN;
    ensure!(Timestamp::now() < end, "the reservation {} is about to end", cluster.name_any());
    if let Some(job) = jobs.get_opt(&name).await.map_err(describe_error)? {
        ensure!(job.labels().contains_key(OWNER_LABEL), "another job has the name {name}");
        let lacks_hosts = job.phase() == JobPhase::Pending
            && job.spec.demand.most_hosts() > grant.host_names.len();
        if is_shell_job_of(&job, cluster) && !job.phase().is_final() && !lacks_hosts {
            let own = &job.spec.container.image;
            ensure!(
                image.is_none_or(|image| image == own),
                "the hosts already run {own}; to use another image, first run: gleaner cancel {name}"
            );
            return Ok(name);
        }
        jobs.delete(&name, &DeleteParams::default()).await.map_err(describe_error)?;
    }
    let mut defaults = settings::read()?;
    defaults.retain(|field, _| DEFAULTS.contains(&&**field));
    let mut spec = Value::Object(defaults);
    let own = json!({
        "image": image.or(cluster.spec.image.as_deref()),
        "command": [SESSION, "wait", end.as_second().to_string()],
        "virtualCluster": cluster.name_any(),
        "hosts": grant.host_names.len(),
        "resources": cluster.spec.demand.resources,
        "walltime": cluster.spec.demand.walltime,
        "outputs": {},
    });
    merge(&mut spec, own);
    ensure!(!spec["image"].is_null(), "{}", settings::no_image());
    let metadata = json!({"name": name, "labels": {OWNER_LABEL: cluster.uid()}});
    let manifest = json!({"apiVersion": "gleaner.dev/v1", "kind": "HarvestJob", "metadata": metadata, "spec": spec});
    match submit::create(client, &manifest, CreateOptions { is_dry_run: false, may_rename: false })
        .await
    {
        // If several users open a shell at once, only one creates the job, and the others use it.
        Err(error) if jobs.get_metadata_opt(&name).await.map_err(describe_error)?.is_none() => {
            Err(error)
        }
        _ => Ok(name),
    }
}

/// Returns the name of each host and of its pod, or `None` if any host's pod is not running yet.
async fn pods(client: &Client, job: &HarvestJob) -> anyhow::Result<Option<Vec<(String, String)>>> {
    let params = ListParams::default().labels(HOST_INDEX_LABEL).fields("status.phase=Running");
    let pods = Api::<Pod>::default_namespaced(client.clone());
    let mut pods = pods.list(&params).await.map_err(describe_error)?.items;
    pods.retain(|pod| {
        pod.metadata.deletion_timestamp.is_none()
            && pod.owner_references().iter().any(|it| Some(&it.uid) == job.metadata.uid.as_ref())
    });
    let on = |host: &String| {
        let here = pods.iter().filter(|pod| {
            pod.spec.as_ref().is_some_and(|spec| spec.node_name.as_ref() == Some(host))
        });
        Some((host.clone(), here.max_by_key(|pod| pod.creation_timestamp())?.name_any()))
    };
    let hosts = job.status.iter().flat_map(|status| &status.host_names);
    Ok(hosts.map(on).collect::<Option<Vec<_>>>().filter(|all| !all.is_empty()))
}

/// Extracts the exit code from the status of an exec.
pub fn exit_code(status: Option<Status>) -> anyhow::Result<i32> {
    let status = status.context("the connection was lost")?;
    if status.status.as_deref() == Some("Success") {
        return Ok(0);
    }
    let causes = status.details.iter().flat_map(|details| details.causes.iter().flatten());
    let code = causes
        .filter(|cause| cause.reason.as_deref() == Some("ExitCode"))
        .find_map(|cause| cause.message.as_ref()?.parse().ok());
    code.with_context(|| status.message.clone().unwrap_or_default())
}
