//! `gleaner checkpoints`: lists a job's checkpoints in the store.

use gleaner_protocol::files::{CheckpointEntry, Reply, Request, UserRequest};
use jiff::Timestamp;
use kube::Client;
use serde::Serialize;

use super::{Store, client::unexpected};
use crate::{
    clock,
    name::JobName,
    output::{self, Format, note},
};

#[derive(clap::Args)]
pub struct Options {
    /// The HarvestJob's name
    job: JobName,
    /// The output format
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    checkpoint: String,
    stored: String,
    work_seconds: u64,
    files: usize,
    bytes: u64,
    state: &'static str,
    /// Whether the next attempt would resume from this checkpoint.
    next: bool,
    unfinished_file: Option<String>,
}

pub async fn print(client: Client, Options { job, output }: &Options) -> anyhow::Result<()> {
    let job = job.resolve(&client).await?;
    let request = Request::User(UserRequest::Checkpoints { job: job.clone() });
    let Reply::Checkpoints(entries) = Store::find(client).await?.ask(request).await? else {
        return Err(unexpected());
    };
    if entries.is_empty() && output.is_table() {
        note(format_args!("{job} has no checkpoints"));
        return Ok(());
    }
    let rows: Vec<_> = entries.into_iter().map(|entry| row(entry, output.is_table())).collect();
    let cells = rows.iter().map(|row| {
        [
            row.checkpoint.clone(),
            row.stored.clone(),
            gleaner_units::Duration::from_secs(row.work_seconds).to_string(),
            row.files.to_string(),
            output.size(row.bytes),
            row.state.to_owned(),
            if row.next { "yes" } else { "no" }.to_owned(),
            row.unfinished_file.clone().unwrap_or_default(),
        ]
    });
    let columns =
        ["checkpoint", "stored", "work", "files", "size", "state", "next", "unfinished-file"];
    output::print(*output, &rows, columns, cells)
}

fn row(entry: CheckpointEntry, is_table: bool) -> Row {
    let time = Timestamp::from_second(entry.time).unwrap_or_default();
    Row {
        checkpoint: entry.id.to_string(),
        stored: if is_table { clock::show(time) } else { time.to_string() },
        work_seconds: entry.work.as_secs(),
        files: entry.files,
        bytes: entry.bytes,
        state: match (entry.is_rejected, &entry.unfinished_file) {
            (true, _) => "Rejected",
            (false, Some(_)) => "Doubtful",
            (false, None) => "Clean",
        },
        next: entry.is_next,
        unfinished_file: entry.unfinished_file.map(|name| name.to_string()),
    }
}
