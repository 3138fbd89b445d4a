//! `gleaner store`: the administrator's commands for the whole store. The operator does the work.

use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use gleaner_protocol::{
    api,
    store::{Action, Finding, FindingKind, Location, Progress, Report, S3Location, Task},
};
use indicatif::ProgressBar;
use kube::Client;
use serde_json::json;

use crate::{
    broker::{self, Broker},
    exit::Exit,
    output::{note, say},
};

/// Long enough for the operator to restart.
const RETRY_TIMEOUT: Duration = Duration::from_mins(1);

#[derive(clap::Subcommand)]
pub enum Command {
    /// Read every object, and list missing or damaged data, and data left by deleted namespaces
    Check,
    /// Recover as much of a damaged store as possible, and list what is lost
    Repair,
    /// Copy the store to another back end, verify the copy, and switch the operator to it. Jobs keep running
    Copy(CopyOptions),
    /// Give a namespace the files, charges and balance of a deleted namespace of the same name
    Adopt {
        #[arg(id = "heir", value_name = "NAMESPACE")]
        namespace: String,
        /// Which deleted namespace, if there are several, as `gleaner store check` names it
        #[arg(long, value_name = "NAME.UID")]
        from: Option<String>,
    },
}

#[derive(clap::Args)]
pub struct CopyOptions {
    /// `s3://BUCKET/PREFIX`, or `volume` for the chart's volume. It must be empty, or an earlier location of this store
    destination: String,
    /// The S3 service's address. By default, Amazon's
    #[arg(long, value_name = "URL")]
    endpoint: Option<String>,
    /// The bucket's region
    #[arg(long, default_value = "us-east-1")]
    region: String,
    /// A Secret in Gleaner's namespace, with `AWS_ACCESS_KEY_ID` and `AWS_SECRET_ACCESS_KEY`
    #[arg(long, value_name = "NAME")]
    credentials_secret: Option<String>,
}

pub async fn run(client: Client, command: Command) -> anyhow::Result<()> {
    let action = match command {
        Command::Check => Action::Check,
        Command::Repair => Action::Repair,
        Command::Copy(options) => Action::Copy(options.location()?),
        Command::Adopt { namespace, from } => Action::Adopt { namespace, from },
    };
    let broker = Broker::find(client).await?.into_admin();
    let Report { findings, conclusion } = follow(&broker, action.clone()).await?;
    for Finding { kind, message } in &findings {
        say(format_args!("{:8}  {}", format!("{kind:?}").to_lowercase(), message))?;
    }
    say(conclusion)?;
    if let Action::Copy(location) = &action {
        say(format_args!(
            "Keep the old location until the chart names the new one:\n  helm upgrade gleaner CHART --namespace {} --reuse-values --set-json '{}'",
            broker.system_namespace(),
            chart_values(location)
        ))?;
    }
    let is_bad = |it: &Finding| matches!(it.kind, FindingKind::Damaged | FindingKind::Lost);
    Exit::with(findings.iter().any(is_bad).into())
}

impl CopyOptions {
    fn location(self) -> anyhow::Result<Location> {
        let Self { destination, endpoint, region, credentials_secret } = self;
        if destination == "volume" {
            return Ok(Location::Volume);
        }
        let rest = destination
            .strip_prefix("s3://")
            .context("the destination must be s3://BUCKET/PREFIX or volume")?;
        let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
        ensure!(!bucket.is_empty(), "{destination} names no bucket");
        let credentials_secret =
            credentials_secret.context("an S3 service needs --credentials-secret")?;
        Ok(Location::S3(S3Location {
            bucket: bucket.into(),
            prefix: prefix.into(),
            endpoint,
            region,
            credentials_secret,
        }))
    }
}

fn chart_values(location: &Location) -> String {
    let s3 = match location {
        Location::S3(s3) => json!(S3Location {
            endpoint: Some(s3.endpoint.clone().unwrap_or_default()),
            ..s3.clone()
        }),
        Location::Volume => {
            json!({"bucket": "", "prefix": "", "endpoint": "", "region": "us-east-1", "credentialsSecret": ""})
        }
    };
    format!("store.s3={s3}")
}

async fn follow(broker: &Broker, action: Action) -> anyhow::Result<Report> {
    let task = bytes::Bytes::from(serde_json::to_vec(&Task { id: fastrand::u64(..), action })?);
    let spinner = ProgressBar::new_spinner().with_finish(indicatif::ProgressFinish::AndClear);
    let mut unavailable_since = None;
    loop {
        match broker.post(&api::store_path(broker.namespace()), task.clone()).await {
            Ok(response) => match serde_json::from_slice(response.body())? {
                Progress::Running(words) => {
                    unavailable_since = None;
                    spinner.set_message(words);
                }
                Progress::Done(report) => return Ok(report),
                Progress::Failed(cause) => bail!(cause),
            },
            Err(error @ broker::Error::Unavailable(_)) => {
                let since = unavailable_since.get_or_insert_with(|| {
                    spinner.suspend(|| note(format_args!("{error}; trying again")));
                    Instant::now()
                });
                ensure!(since.elapsed() < RETRY_TIMEOUT, "{error}");
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
            Err(error) => return Err(error.into()),
        }
    }
}
