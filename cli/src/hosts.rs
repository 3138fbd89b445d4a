//! `gleaner hosts`: the desktops, and how likely each is to stay free.

use gleaner_protocol::api::{self, HostOutlook, Hosts};
use kube::Client;

use crate::{
    broker::Broker,
    output::{self, Format},
};

#[derive(clap::Args)]
pub struct Options {
    /// The form of the output
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
}

pub async fn print(client: Client, Options { output }: &Options) -> anyhow::Result<()> {
    let path = api::hosts_path(client.default_namespace());
    let Hosts { is_learning, hosts } =
        serde_json::from_slice(Broker::find(client).await?.get(&path).await?.body())?;
    if hosts.is_empty() {
        eprintln!("gleaner: no node has the label gleaner.dev/desktop=true");
    } else if is_learning {
        eprintln!(
            "gleaner: the desktops have been watched for less than a day, so the chances are rough, and no job waits on them"
        );
    }
    let blank = if *output == Format::Table { "-" } else { "" };
    let rows = hosts.iter().map(|HostOutlook { name, room, state, reason, stays_free }| {
        let cells = [name, room, state, reason, stays_free.as_deref().unwrap_or_default()];
        cells.map(|cell| if cell.is_empty() { blank } else { cell }.to_owned())
    });
    output::print(*output, &hosts, ["host", "room", "state", "reason", "stays-free-1h"], rows)
}
