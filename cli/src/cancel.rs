//! `gleaner cancel`: ending jobs, and giving up reservations.

use anyhow::{bail, ensure};
use futures::{StreamExt, stream};
use gleaner_crds::{HarvestJob, VirtualCluster};
use kube::{
    Api, Client,
    api::{DeleteParams, Patch, PatchParams},
};
use serde_json::json;

use crate::{
    Exit,
    connection::plainly,
    name::job_name,
    output::{note, say},
    queue::Choice,
};

const AT_ONCE: usize = 8;

#[derive(clap::Args)]
pub struct Options {
    /// Jobs, or reservations
    #[arg(value_name = "NAME", value_parser = job_name, required_unless_present_any = ["selector", "all"], conflicts_with_all = ["selector", "all", "all_namespaces"])]
    names: Vec<String>,
    #[command(flatten)]
    choice: Choice,
    /// Every job that has not ended
    #[arg(long, conflicts_with = "selector")]
    all: bool,
}

pub async fn run(client: Client, Options { names, choice, .. }: &Options) -> anyhow::Result<()> {
    // It would match everything, and is most often a variable that was not set.
    ensure!(
        choice.selector.as_ref().is_none_or(|it| !it.trim().is_empty()),
        "the selector is empty; --all cancels every job"
    );
    let mut targets: Vec<_> =
        names.iter().map(|name| (client.default_namespace().to_owned(), name.clone())).collect();
    if names.is_empty() {
        let jobs =
            choice.jobs(&client).await?.into_iter().filter(|job| !job.status.phase.is_final());
        targets.extend(jobs.map(|job| (job.metadata.namespace, job.metadata.name)));
        if targets.is_empty() {
            note("no such job runs or waits");
        }
    }
    let results = stream::iter(&targets).map(|(namespace, name)| cancel(&client, namespace, name));
    // All are cancelled before a word is printed, in case the reader leaves.
    let results: Vec<_> = results.buffered(AT_ONCE).collect().await;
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
    match jobs.get_opt(name).await.map_err(plainly)? {
        Some(job) if job.phase().is_final() => {
            Ok(format!("{name} has already ended, as {:?}.", job.phase()))
        }
        Some(_) => {
            let patch = Patch::Merge(json!({"spec": {"cancel": true}}));
            jobs.patch(name, &PatchParams::default(), &patch).await.map_err(plainly)?;
            Ok(format!("Cancelled {name}."))
        }
        None => match Api::<VirtualCluster>::namespaced(client.clone(), namespace)
            .delete(name, &DeleteParams::default())
            .await
        {
            Err(kube::Error::Api(status)) if status.is_not_found() => {
                bail!("namespace {namespace} has no job or reservation {name}")
            }
            result => result.map(|_| format!("Gave up {name}.")).map_err(plainly),
        },
    }
}
