//! `gleaner quote`: when a job could run and for how much, and a reservation at that price.

use std::{fmt::Display, num::NonZeroUsize, path::PathBuf};

use anyhow::{Context, ensure};
use gleaner_crds::{CreditsField, Demand, Sharing, VirtualCluster, VirtualClusterSpec, Written};
use gleaner_protocol::api::{self, Choice};
use gleaner_units::Credits;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::{Client, ResourceExt};

use crate::{
    broker::Broker,
    connection::Connection,
    input, manifest,
    output::{self, Format, note, say},
    reserve,
    submit::{self, CreateOptions, IfTaken},
};

#[derive(clap::Args)]
pub struct Options {
    /// A manifest with one HarvestJob
    #[arg(short, long, value_name = "FILE")]
    filename: PathBuf,
    /// Reserve the choice with this number, at its quoted price
    #[arg(long, value_name = "N")]
    take: Option<NonZeroUsize>,
    /// Reserve nothing if the choice now costs more than this
    #[arg(long, value_name = "CREDITS", requires = "take")]
    max_cost: Option<Credits>,
    /// The output format
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
}

pub async fn run(
    connection: &Connection,
    Options { filename, take, max_cost, output }: &Options,
) -> anyhow::Result<()> {
    let text = input::text(filename, manifest::MAX_MEBIBYTES)?;
    let mut manifest = manifest::single_document(&text, &["HarvestJob"])
        .with_context(|| filename.display().to_string())?;
    let name = manifest["metadata"]["name"].as_str().unwrap_or("quote").to_owned();
    let client = connection.connect_for(manifest["metadata"]["namespace"].as_str()).await?;
    manifest["metadata"] = serde_json::json!({"name": name});
    let broker = Broker::find(client.clone()).await?;
    let job = submit::create(
        &client,
        &manifest,
        CreateOptions { is_dry_run: true, if_taken: IfTaken::Rename },
    )
    .await?;
    if let Some(reservation) = &job.spec.virtual_cluster {
        note(format_args!(
            "inside {reservation} the job costs nothing; this quote is for hosts outside the reservation"
        ));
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
        let is_affordable = max_cost.is_none_or(|most| cost <= most);
        ensure!(is_affordable, "choice {number} now costs {cost} credits");
        return take_choice(client, &format!("{name}-hosts"), job.spec.demand, choice).await;
    }
    let rows = (1_u32..).zip(&choices).map(|(number, choice)| {
        let Choice { start, finish, hosts, risk, cost, .. } = choice;
        let risk = risk.clone().unwrap_or_default();
        let cells: [&dyn Display; 6] = [&number, start, finish, hosts, &risk, cost];
        cells.map(ToString::to_string)
    });
    output::print(*output, &choices, ["choice", "start", "finish", "hosts", "risk", "cost"], rows)
}

/// Reserves a choice. The quoted cost becomes the budget, so the reservation is refused if the price has risen since.
async fn take_choice(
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
    let start_at = Some(Time(choice.start.parse()?));
    let spec = VirtualClusterSpec { demand, start_at, image: None, job: None };
    let cluster = reserve::make(client, &VirtualCluster::new(name, spec)).await?;
    let Choice { start, finish, cost, .. } = choice;
    say(format_args!("Reserved from {start} to {finish}, for at most {cost} credits."))?;
    say(format_args!("Add `virtualCluster: {name}` to the job's spec, and apply it."))?;
    let namespace = cluster.namespace().unwrap_or_default();
    say(format_args!("To cancel: gleaner cancel {name} -n {namespace}"))
}
