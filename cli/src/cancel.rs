//! `gleaner cancel`: ending jobs, and giving up reservations.

use anyhow::{Context, ensure};
use futures::{StreamExt, stream};
use gleaner_crds::{HarvestJob, VirtualCluster};
use kube::{
    Api, Client,
    api::{DeleteParams, Patch, PatchParams},
};
use serde_json::json;

use crate::{
    connection::describe_error,
    exit::Exit,
    name::JobName,
    output::{note, say},
    queue::JobFilter,
    session,
};

const CONCURRENCY: usize = 8;

#[derive(clap::Args)]
pub struct Options {
    /// The names of jobs or reservations
    #[arg(value_name = "NAME",  required_unless_present_any = ["selector", "all"], conflicts_with_all = ["selector", "all", "all_namespaces"])]
    names: Vec<JobName>,
    #[command(flatten)]
    filter: JobFilter,
    /// Cancel every job that has not ended
    #[arg(long, conflicts_with = "selector")]
    all: bool,
}

pub async fn run(client: Client, Options { names, filter, .. }: &Options) -> anyhow::Result<()> {
    // An empty selector would match everything, and usually comes from an unset shell variable.
    let is_empty = filter.selector.as_ref().is_some_and(|it| it.trim().is_empty());
    ensure!(!is_empty, "the selector is empty; --all cancels every job");
    JobName::refuse_ambiguous(&client, names).await?;
    let mut targets = Vec::new();
    for name in JobName::resolve_all(&client, names).await? {
        targets.push((client.default_namespace().to_owned(), name));
    }
    if names.is_empty() {
        let jobs =
            filter.jobs(&client).await?.into_iter().filter(|job| !job.status.phase.is_final());
        targets.extend(jobs.map(|job| (job.metadata.namespace, job.metadata.name)));
        if targets.is_empty() {
            note("no matching job is running or waiting");
        }
    }
    let results = stream::iter(&targets).map(|(namespace, name)| cancel(&client, namespace, name));
    // Cancel everything before printing, because a closed pipe would end the command early.
    let results: Vec<_> = results.buffered(CONCURRENCY).collect().await;
    for result in &results {
        match result {
            Ok(sentence) => say(sentence)?,
            Err(error) => note(format_args!("{error:#}")),
        }
    }
    Exit::with(results.iter().any(Result::is_err).into())
}

async fn cancel(client: &Client, namespace: &str, name: &str) -> anyhow::Result<String> {
    let jobs = Api::<HarvestJob>::namespaced(client.clone(), namespace);
    match jobs.get_opt(name).await.map_err(describe_error)? {
        Some(job) if job.phase().is_final() => {
            Ok(format!("{name} has already ended, as {:?}.", job.phase()))
        }
        Some(_) => end(&jobs, name).await.map(|()| format!("Cancelled {name}.")),
        None => cancel_reservation(client, namespace, name).await,
    }
}

async fn end(jobs: &Api<HarvestJob>, name: &str) -> anyhow::Result<()> {
    let patch = Patch::Merge(json!({"spec": {"cancel": true}}));
    jobs.patch(name, &PatchParams::default(), &patch).await.map(drop).map_err(describe_error)
}

/// Deletes a reservation, after waiting for its shell job to store the files that it wrote.
async fn cancel_reservation(
    client: &Client,
    namespace: &str,
    name: &str,
) -> anyhow::Result<String> {
    let clusters = Api::<VirtualCluster>::namespaced(client.clone(), namespace);
    let cluster = clusters.get_opt(name).await.map_err(describe_error)?;
    let cluster = cluster
        .with_context(|| format!("namespace {namespace} has no job or reservation {name}"))?;
    let (jobs, shell) = (Api::namespaced(client.clone(), namespace), session::shell_job_name(name));
    let (found, mut files) = (jobs.get_opt(&shell).await.map_err(describe_error)?, String::new());
    if let Some(job) = found.filter(|job| session::is_shell_job_of(job, &cluster)) {
        if !job.phase().is_final() {
            end(&jobs, &shell).await?;
        }
        let advice =
            format!("try again, or discard them with: kubectl delete virtualcluster {name}");
        let ended = Box::pin(session::wait_until_stored(jobs, &shell, &advice)).await?;
        let outputs = ended.and_then(|job| job.status?.files.outputs);
        if outputs.is_some_and(|outputs| outputs.amount.files > 0) {
            files = format!(" `gleaner fetch {shell} DIR` downloads its files.");
        }
    }
    clusters.delete(name, &DeleteParams::default()).await.map_err(describe_error)?;
    Ok(format!("Released {name}.{files}"))
}
