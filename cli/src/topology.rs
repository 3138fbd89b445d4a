//! `gleaner topology`: a Slurm `topology.conf`, as a table or as node labels.

use std::{
    collections::{BTreeMap, HashMap},
    path::PathBuf,
};

use anyhow::{Context, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use gleaner_slurm::Topology;
use k8s_openapi::api::core::v1::Node;
use kube::{
    Api, ResourceExt,
    api::{ListParams, Patch, PatchParams},
};
use serde::Serialize;
use serde_json::json;

use crate::{
    connection::{Connection, describe_error},
    input::{self, at_line},
    output::{self, Format, count, list, note},
};

/// The size limit of the file, in MiB.
const MAX_MEBIBYTES: usize = 16;
const CONCURRENCY: usize = 8;

#[derive(clap::Args)]
pub struct Options {
    /// The topology.conf, or - for standard input
    file: PathBuf,
    /// Label the nodes, and list the hosts that match no node
    #[arg(long)]
    apply: bool,
    /// The labels to set, from the widest level to the narrowest. The last label gets the host's own switch
    #[arg(
        long,
        requires = "apply",
        value_delimiter = ',',
        default_value = "gleaner.dev/site,gleaner.dev/building,gleaner.dev/room,gleaner.dev/switch"
    )]
    labels: Vec<String>,
    /// Also overwrite a node's existing labels for the wider levels. Policies and calendars may depend on them
    #[arg(long, requires = "apply")]
    overwrite: bool,
    /// The output format
    #[arg(short, long, value_name = "FORMAT", default_value = "csv")]
    output: Format,
}

#[derive(Serialize)]
struct Row<'a> {
    host: &'a str,
    path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<&'static str>,
}

type Labels = BTreeMap<String, String>;

pub async fn run(connection: &Connection, options: &Options) -> anyhow::Result<()> {
    let file = &options.file;
    let topology = Topology::read(&input::text(file, MAX_MEBIBYTES)?)
        .map_err(|fault| at_line(file, &fault))?;
    for warning in &topology.warnings {
        note(at_line(file, warning));
    }
    let row = |(host, path): (_, &[String])| Row { host, path: path.join("/"), result: None };
    let mut rows: Vec<_> = topology.hosts().map(row).collect();
    if options.apply {
        for (row, result) in rows.iter_mut().zip(apply(connection, &topology, options).await?) {
            row.result = Some(result);
        }
        let missing: Vec<_> =
            rows.iter().filter(|row| row.result == Some(NOT_FOUND)).map(|row| row.host).collect();
        if !missing.is_empty() {
            let hosts = count(missing.len(), "host");
            let names = list(&missing);
            note(format_args!("found no node for {hosts}: {names}"));
        }
    }
    let cells = rows.iter().map(|row| {
        [row.host, &row.path].into_iter().chain(row.result).map(str::to_owned).collect::<Vec<_>>()
    });
    let columns = ["host", "path"].into_iter().chain(options.apply.then_some("result"));
    output::print(options.output, &rows, columns, cells)
}

const NOT_FOUND: &str = "not found";

/// Labels the nodes, and returns the result for each host. Nothing is written unless every value is a valid label.
async fn apply(
    connection: &Connection,
    topology: &Topology,
    options: &Options,
) -> anyhow::Result<Vec<&'static str>> {
    let api = Api::<Node>::all(connection.discover(None).await?.0);
    let nodes = api.list_metadata(&ListParams::default()).await.map_err(describe_error)?.items;
    // Slurm knows hosts by their short names. A short name that several nodes share matches no node.
    let mut by_name = HashMap::new();
    for node in &nodes {
        let short = node.name_any().split('.').next().unwrap_or_default().to_owned();
        by_name.entry(short).and_modify(|only| *only = None).or_insert(Some(node));
    }
    by_name.extend(nodes.iter().map(|node| (node.name_any(), Some(node))));

    let (mut results, mut patches, mut kept) = (Vec::new(), Vec::new(), 0);
    for (host, path) in topology.hosts() {
        let Some(Some(node)) = by_name.get(&host.to_lowercase()) else {
            results.push(NOT_FOUND);
            continue;
        };
        let (changes, keeps) = changes(node.labels(), path, &options.labels, options.overwrite)?;
        kept += usize::from(keeps);
        results.push(if changes.is_empty() { "unchanged" } else { "labelled" });
        patches.extend((!changes.is_empty()).then(|| (node.name_any(), changes)));
    }
    let write = async |(name, labels): (String, Labels)| {
        let patch = Patch::Merge(json!({"metadata": {"labels": labels}}));
        let patched = api.patch_metadata(&name, &PatchParams::default(), &patch).await;
        patched.map(drop).map_err(describe_error).context(name)
    };
    stream::iter(patches).map(Ok).try_for_each_concurrent(CONCURRENCY, write).await?;
    if kept > 0 {
        note(format_args!(
            "on {}, labels above the lowest switch differ from the file and were kept; --overwrite changes them",
            count(kept, "node")
        ));
    }
    Ok(results)
}

/// Returns the labels to set on a node, and whether any label that differs is left unchanged.
fn changes(
    has: &Labels,
    path: &[String],
    labels: &[String],
    overwrites: bool,
) -> anyhow::Result<(Labels, bool)> {
    let (mut changes, mut keeps) = (Labels::new(), false);
    for (height, (label, switch)) in labels.iter().rev().zip(path.iter().rev()).enumerate() {
        let is_valid = switch.len() <= 63 && switch.trim_matches(['-', '_', '.']) == switch;
        ensure!(
            is_valid,
            "the switch {switch} cannot be a label, which has at most 63 characters and begins and ends with a letter or digit"
        );
        match has.get(label) {
            Some(value) if value == switch => {}
            Some(_) if height > 0 && !overwrites => keeps = true,
            _ => drop(changes.insert(label.clone(), switch.clone())),
        }
    }
    Ok((changes, keeps))
}
