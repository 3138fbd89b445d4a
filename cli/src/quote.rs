//! `gleaner quote`: when a job could run and for how much, and a reservation at that price.

use std::{num::NonZeroUsize, path::PathBuf};

use anyhow::{Context, bail, ensure};
use gleaner_crds::{
    ClusterPhase, CreditsField, Demand, HarvestJob, Sharing, VirtualCluster, VirtualClusterSpec,
    Written, yaml,
};
use gleaner_protocol::api::{self, Choice};
use gleaner_units::Credits;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, PostParams},
    runtime::wait::await_condition,
};
use serde_json::{Value, json};

use crate::{
    broker::Broker,
    connection::{Connection, plainly},
    input,
    output::{self, Format},
};

/// The API server takes no larger object.
const LARGEST: usize = 3 << 20;
const PATIENCE: std::time::Duration = std::time::Duration::from_secs(30);

#[derive(clap::Args)]
pub struct Options {
    /// A manifest with one HarvestJob
    #[arg(short, long, value_name = "FILE")]
    filename: PathBuf,
    /// Reserve the choice of this number, at its price
    #[arg(long, value_name = "N")]
    take: Option<NonZeroUsize>,
    /// Reserve nothing if that choice has come to cost more than this
    #[arg(long, value_name = "CREDITS", requires = "take")]
    max_cost: Option<Credits>,
    /// The form of the output
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
}

pub async fn run(
    connection: &Connection,
    Options { filename, take, max_cost, output }: &Options,
) -> anyhow::Result<()> {
    let manifest =
        read(&input::read(filename, LARGEST)?).with_context(|| filename.display().to_string())?;
    let name = manifest["metadata"]["name"].as_str().unwrap_or("quote").to_owned();
    let client = connection.connect_for(manifest["metadata"]["namespace"].as_str()).await?;
    let (broker, job) =
        (Broker::find(client.clone()).await?, check(&client, &name, manifest).await?);
    if let Some(home) = &job.spec.virtual_cluster {
        eprintln!("gleaner: inside {home} the job costs nothing; this is for other hosts");
    }
    let answer = broker
        .post(&api::quote_path(broker.namespace()), serde_json::to_vec(&job.spec)?.into())
        .await?;
    let choices: Vec<Choice> = serde_json::from_slice(answer.body())?;
    if let Some(number) = take {
        let choice = choices.get(number.get() - 1);
        let choice = choice.with_context(|| {
            format!("there is no choice {number}; the last is {}", choices.len())
        })?;
        let cost = Credits::from_number(choice.cost);
        ensure!(
            max_cost.is_none_or(|most| cost <= most),
            "choice {number} now costs {cost} credits"
        );
        return reserve(client, &format!("{name}-hosts"), job.spec.demand, choice).await;
    }
    let blank = if *output == Format::Table { "-" } else { "" };
    let rows = (1..).zip(&choices).map(
        |(number, Choice { start, finish, hosts, risk, cost, .. }): (u32, _)| {
            let risk = risk.as_deref().unwrap_or(blank).to_owned();
            [
                number.to_string(),
                start.clone(),
                finish.clone(),
                hosts.to_string(),
                risk,
                cost.to_string(),
            ]
        },
    );
    output::print(*output, &choices, ["choice", "start", "finish", "hosts", "risk", "cost"], rows)
}

fn read(bytes: &[u8]) -> anyhow::Result<Value> {
    ensure!(bytes.len() <= LARGEST, "it is larger than 3 MiB");
    // A byte order mark overrides the encoding.
    let mut jobs = yaml::documents(&encoding_rs::UTF_8.decode(bytes).0)?;
    jobs.retain(|document| document["kind"] == "HarvestJob");
    ensure!(jobs.len() == 1, "it must have one HarvestJob, and has {}", jobs.len());
    Ok(jobs.remove(0))
}

/// Has the API server check it and fill in its defaults, in a dry run.
async fn check(client: &Client, name: &str, mut manifest: Value) -> anyhow::Result<HarvestJob> {
    let jobs = Api::<HarvestJob>::default_namespaced(client.clone());
    let path = format!("{}?dryRun=All&fieldValidation=Strict", jobs.resource_url());
    let mut try_as = async |metadata| {
        manifest["metadata"] = metadata;
        let request = http::Request::post(&path).header("content-type", "application/json");
        anyhow::Ok(client.request(request.body(serde_json::to_vec(&manifest)?)?).await)
    };
    match try_as(json!({"name": name})).await? {
        Err(kube::Error::Api(status)) if status.is_already_exists() => {
            try_as(json!({"generateName": "quote-"})).await?
        }
        answer => answer,
    }
    .map_err(plainly)
}

/// The choice's cost is its budget, so it is refused if the price has risen meanwhile.
async fn reserve(
    client: Client,
    name: &str,
    demand: Demand,
    choice: &Choice,
) -> anyhow::Result<()> {
    let demand = Demand {
        hosts: Some(choice.hosts),
        min_hosts: None,
        walltime: Written(choice.walltime.parse()?),
        sharing: Sharing::Exclusive,
        max_risk: None,
        deadline: None,
        budget: Some(CreditsField(Credits::from_number(choice.cost))),
        ..demand
    };
    let spec =
        VirtualClusterSpec { demand, start_at: Some(Time(choice.start.parse()?)), job: None };
    let clusters = Api::default_namespaced(client);
    clusters
        .create(&PostParams::default(), &VirtualCluster::new(name, spec))
        .await
        .map_err(plainly)?;
    let is_answered = |cluster: Option<&VirtualCluster>| {
        cluster.is_none_or(|it| it.phase() != ClusterPhase::Pending)
    };
    let answered =
        tokio::time::timeout(PATIENCE, await_condition(clusters.clone(), name, is_answered)).await;
    let cluster = answered
        .with_context(|| format!("the VirtualCluster {name} is made, but has no answer yet"))??;
    let cluster = cluster.with_context(|| format!("the VirtualCluster {name} has been deleted"))?;
    if cluster.phase() == ClusterPhase::Refused {
        clusters.delete(name, &DeleteParams::default()).await.map_err(plainly)?;
        bail!("{}", cluster.status.unwrap_or_default().summary.message);
    }
    let Choice { start, finish, cost, .. } = choice;
    println!("Reserved from {start} to {finish}, for at most {cost} credits.");
    println!("Add `virtualCluster: {}` to the job's spec, and apply it.", cluster.name_any());
    println!(
        "To cancel: kubectl delete virtualcluster {name} -n {}",
        cluster.namespace().unwrap_or_default()
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_one_job_of_a_file_is_read_however_that_was_saved() {
        let text =
            "---\n# a note\n---\nkind: ConfigMap\n---\nkind: HarvestJob\nspec: {image: é}\n---\n";
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let wide: Vec<_> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [text.as_bytes(), windows.as_bytes(), &wide] {
            assert_eq!(read(bytes).unwrap()["spec"]["image"], "é");
        }
        assert_eq!(
            read(text.repeat(2).as_bytes()).unwrap_err().to_string(),
            "it must have one HarvestJob, and has 2"
        );
        assert!(read(b"kind: [\n").unwrap_err().to_string().contains("line"));
    }
}
