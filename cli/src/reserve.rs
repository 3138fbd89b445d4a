//! `gleaner reserve`: a VirtualCluster for interactive work.

use std::time::Duration;

use anyhow::{Context, bail};
use gleaner_crds::{ClusterPhase, VirtualCluster};
use jiff::Timestamp;
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, PostParams},
    runtime::wait::await_condition,
};
use serde_json::{Value, json};

use crate::{
    clock,
    connection::{Connection, describe_error},
    manifest::{DemandFlags, merge, settings},
    name::job_name,
    output::{ObjectFormat, list, note, say},
};

const DECISION_TIMEOUT: Duration = Duration::from_secs(30);
/// The fields of the settings file that also apply to a VirtualCluster.
const DEFAULTS: [&str; 5] = ["image", "hosts", "walltime", "resources", "placement"];

#[derive(clap::Args)]
pub struct Options {
    /// The reservation's name. By default, a name is generated
    #[arg(long, value_parser = job_name)]
    name: Option<String>,
    /// The start time, such as 19:00 or "2027-03-01 19:00". By default, as soon as possible
    #[arg(long, value_name = "TIME", value_parser = clock::moment)]
    at: Option<Timestamp>,
    /// Print the manifest, and create nothing
    #[arg(long)]
    dry_run: bool,
    /// Print the VirtualCluster in this format
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<ObjectFormat>,
    #[command(flatten)]
    demand: DemandFlags,
}

pub async fn run(
    connection: &Connection,
    Options { name, at, dry_run, output, demand }: &Options,
) -> anyhow::Result<()> {
    let mut defaults = settings::read()?;
    defaults.retain(|field, _| DEFAULTS.contains(&&**field));
    let metadata = json!({"name": name, "generateName": name.is_none().then_some("hosts-"), "namespace": connection.namespace(None)?});
    let mut manifest = json!({"apiVersion": "gleaner.dev/v1", "kind": "VirtualCluster", "spec": Value::Object(defaults)});
    let start = at.map(|time| time.to_string());
    merge(&mut manifest, json!({"metadata": metadata, "spec": {"startAt": start}}));
    merge(&mut manifest["spec"], demand.spec());
    if *dry_run {
        return output.unwrap_or(ObjectFormat::Yaml).print(&manifest);
    }
    let cluster = make(connection.connect().await?, &serde_json::from_value(manifest)?).await?;
    let name = cluster.name_any();
    let image = if cluster.spec.image.is_some() { "" } else { " --image IMAGE" };
    let estimate = estimate(&cluster);
    let is_planned = cluster.status.as_ref().is_some_and(|it| it.estimate.planned_start.is_some());
    let news = if cluster.phase() == ClusterPhase::Pending && !is_planned {
        format!("Queued {name}. {estimate} To cancel it: gleaner cancel {name}")
    } else {
        format!("Reserved {name}. {estimate} For a terminal there: gleaner shell {name}{image}")
    };
    match output {
        Some(format) => format.print(&cluster).map(|()| note(news)),
        None => say(news),
    }
}

/// Describes when the cluster has its hosts.
pub fn estimate(cluster: &VirtualCluster) -> String {
    let status = cluster.status.clone().unwrap_or_default();
    let walltime = cluster.spec.demand.walltime.0;
    match (&status.grant, cluster.spec.start_at.as_ref(), &status.estimate.planned_start) {
        (Some(grant), ..) => {
            let hosts = list(&grant.host_names);
            format!("It has {hosts} until {}.", clock::show(grant.ends_at.0))
        }
        (None, Some(start), _) => format!("It begins at {}, for {walltime}.", clock::show(start.0)),
        (None, None, Some(start)) => {
            format!("Its planned start is {}. {}", clock::show(start.0), status.summary.message)
        }
        (None, None, None) => format!("It has no planned start. {}", status.summary.message),
    }
}

/// Creates the cluster, and returns it with the operator's decision. A refused cluster is deleted, and reported as an error.
pub async fn make(client: Client, cluster: &VirtualCluster) -> anyhow::Result<VirtualCluster> {
    let clusters = Api::default_namespaced(client);
    let name =
        clusters.create(&PostParams::default(), cluster).await.map_err(describe_error)?.name_any();
    let is_answered = |cluster: Option<&VirtualCluster>| {
        cluster.is_none_or(|it| {
            it.status.is_some()
                && (it.spec.start_at.is_none() || it.phase() != ClusterPhase::Pending)
        })
    };
    let answer = await_condition(clusters.clone(), &name, is_answered);
    let answered = tokio::time::timeout(DECISION_TIMEOUT, answer).await;
    let cluster = answered.with_context(|| {
        format!("the VirtualCluster {name} was created, but the operator has not answered yet")
    })??;
    let cluster = cluster.with_context(|| format!("the VirtualCluster {name} has been deleted"))?;
    if cluster.phase() == ClusterPhase::Refused {
        clusters.delete(&name, &DeleteParams::default()).await.map_err(describe_error)?;
        bail!("{}", cluster.status.unwrap_or_default().summary.message);
    }
    Ok(cluster)
}
