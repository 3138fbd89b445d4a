//! `gleaner usage`: what has been used and charged, for those who spend and those who lend.

use gleaner_protocol::api::{self, Usage};
use kube::Client;

use crate::{
    broker::Broker,
    output::{self, Format},
};

#[derive(clap::Args)]
pub struct Options {
    /// What each row is for. By default a job, or with -A a namespace
    #[arg(long, value_name = "WHAT", value_parser = ["namespace", "job", "room", "month"])]
    by: Option<String>,
    /// Only this month, such as 2027-03
    #[arg(long, value_parser = month)]
    month: Option<String>,
    /// Of every namespace. By namespace or job, that takes the role edit in Gleaner's own
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// The form of the output
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
}

pub async fn print(
    client: Client,
    Options { by, month, all_namespaces, output }: &Options,
) -> anyhow::Result<()> {
    let by = by.as_deref().unwrap_or(if *all_namespaces { "namespace" } else { "job" });
    let month = month.as_ref().map(|month| format!("&month={month}")).unwrap_or_default();
    let mut broker = Broker::find(client).await?;
    if *all_namespaces && ["namespace", "job"].contains(&by) {
        broker = broker.at_home();
    }
    let path =
        format!("{}?by={by}&all={all_namespaces}{month}", api::usage_path(broker.namespace()));
    let rows: Vec<Usage> = serde_json::from_slice(broker.get(&path).await?.body())?;
    let cells = rows.iter().map(|Usage { name, cpu_hours, lost_cpu_hours, credits }| {
        [name.clone(), cpu_hours.to_string(), lost_cpu_hours.to_string(), credits.to_string()]
    });
    output::print(*output, &rows, [by, "cpu-hours", "lost-cpu-hours", "credits"], cells)
}

fn month(text: &str) -> Result<String, &'static str> {
    let date = format!("{text}-01").parse::<jiff::civil::Date>();
    date.map(|date| date.strftime("%Y-%m").to_string())
        .map_err(|_| "expected a month such as 2027-03")
}
