//! `gleaner submit`: from a command or a file, and local inputs, to a job in the queue.

mod inputs;
mod surprises;

use std::path::{Path, PathBuf};

use anyhow::{anyhow, ensure};
use gleaner_crds::{HarvestJob, JobPhase};
use kube::{Api, Client, ResourceExt, runtime::wait::await_condition};
use serde_json::Value;
use tokio::time::timeout;

use self::inputs::Inputs;
use crate::{
    Exit,
    connection::{Connection, PATIENCE, plainly},
    files::local::LocalFolder,
    follow, manifest,
    name::{self, SUBMITTED_AT},
    output::{ObjectFormat, note, say},
};

#[derive(clap::Args)]
#[command(
    override_usage = "gleaner submit [OPTIONS] -- COMMAND...\n       gleaner submit [OPTIONS] FILE [-- ARGUMENT...]"
)]
pub struct Options {
    /// An sbatch script, an MPIJob or a HarvestJob, or - for standard input
    file: Option<PathBuf>,
    /// The script's arguments
    #[arg(value_name = "ARGUMENT")]
    arguments: Vec<String>,
    /// What to run, once, on the first host. After a FILE, more arguments
    #[arg(last = true)]
    command: Vec<String>,
    /// A local file or folder that the job finds in its working directory. It can be repeated
    #[arg(short, long, value_name = "PATH")]
    input: Vec<PathBuf>,
    /// Follow the job to its end, fetch its outputs, and exit as it did
    #[arg(short, long)]
    wait: bool,
    /// Where the outputs go: by default here, or for a sweep into a folder of its name
    #[arg(long, value_name = "DIR", requires = "wait")]
    into: Option<PathBuf>,
    /// Print the manifest, and upload and create nothing
    #[arg(long, conflicts_with = "wait")]
    dry_run: bool,
    /// Print the job in this form, and not its log
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<ObjectFormat>,
    #[command(flatten)]
    flags: manifest::JobFlags,
}

pub async fn run(connection: &Connection, options: &Options) -> anyhow::Result<()> {
    let Options { file, arguments, command, input, wait, into, dry_run, output, flags } = options;
    if let Some(file) = file.as_ref().filter(|file| *file != "-") {
        ensure!(file.exists(), "there is no file {}; a command goes after --", file.display());
    }
    let mut manifest =
        manifest::build(connection, file.as_deref(), &[&arguments[..], command].concat(), flags)?;
    let wanted = manifest["metadata"]["name"].as_str().unwrap_or_default().to_owned();
    let inputs = Inputs::add_to(&mut manifest, input, *dry_run)?;
    if *dry_run {
        inputs.say_how_to_upload();
        return output.unwrap_or(ObjectFormat::Yaml).print(&manifest);
    }

    let client = connection.connect_for(manifest["metadata"]["namespace"].as_str()).await?;
    name::resolve_in_spec(&client, &mut manifest["spec"], &flags.exact_jobs()).await?;
    manifest["metadata"]["annotations"][SUBMITTED_AT] = jiff::Timestamp::now().to_string().into();
    surprises::warn(&client, &manifest["spec"]).await;
    let may_rename = flags.name.is_none();
    if !input.is_empty() {
        // A refusal should not have to wait for the upload.
        create(&client, &manifest, Manner { is_dry_run: true, may_rename }).await?;
    }
    let creating = async {
        let uploaded = inputs.upload(&client).await?;
        let job = create(&client, &manifest, Manner { is_dry_run: false, may_rename }).await?;
        if !uploaded.is_empty() {
            LocalFolder::open(Path::new("."), &job, false)?.record_inputs(&uploaded);
        }
        anyhow::Ok(job)
    };
    let job = match creating.await {
        Ok(job) => await_answer(&client, job).await,
        Err(error) => {
            inputs.remove(&client).await;
            return Err(error);
        }
    };
    let (name, status) = (job.name_any(), job.status.clone().unwrap_or_default());
    if status.files.inputs.is_some() || status.phase.is_final() {
        inputs.remove(&client).await;
    }

    if name != wanted {
        note(format_args!("the name {wanted} is taken, so this job is {name}"));
    }
    let news = format!("Submitted {name}. {}", follow::prospect(&status));
    match output {
        Some(format) => format.print(&job).map(|()| note(news))?,
        None if *wait => note(news),
        None => say(news)?,
    }
    if *wait {
        return follow::to_the_end(client, job, into.as_deref(), output.is_none()).await;
    }
    Exit::with((status.phase == JobPhase::Failed).into())
}

#[derive(Clone, Copy)]
pub struct Manner {
    /// The API server only checks it, and fills in its defaults.
    pub is_dry_run: bool,
    /// If its name is taken, it gets an ending.
    pub may_rename: bool,
}

/// It is sent as it is, so that the API server sees a misspelt field.
pub async fn create(
    client: &Client,
    manifest: &Value,
    manner: Manner,
) -> anyhow::Result<HarvestJob> {
    let jobs = Api::<HarvestJob>::default_namespaced(client.clone());
    let dry_run = if manner.is_dry_run { "&dryRun=All" } else { "" };
    let path =
        format!("{}?fieldManager=gleaner&fieldValidation=Strict{dry_run}", jobs.resource_url());
    let send = async |manifest: &Value| {
        let request = http::Request::post(&path).header("content-type", "application/json");
        anyhow::Ok(client.request(request.body(serde_json::to_vec(manifest)?)?).await)
    };
    match send(manifest).await? {
        Err(kube::Error::Api(status)) if status.is_already_exists() => {
            let mut renamed = manifest.clone();
            let name = renamed["metadata"]["name"].take().as_str().unwrap_or_default().to_owned();
            if !manner.may_rename {
                return Err(anyhow!("there is a job {name} already; choose another name, or: kubectl delete harvestjob {name}"));
            }
            renamed["metadata"]["generateName"] = format!("{name}-").into();
            send(&renamed).await?
        }
        answer => answer,
    }
    .map_err(plainly)
}

/// The job once it has a place in the plan or a reason for none, or else as it was.
async fn await_answer(client: &Client, job: HarvestJob) -> HarvestJob {
    let is_answered = |job: Option<&HarvestJob>| {
        job.and_then(|job| job.status.as_ref()).is_some_and(follow::is_answered)
    };
    let (jobs, name) = (Api::default_namespaced(client.clone()), job.name_any());
    match timeout(PATIENCE, await_condition(jobs, &name, is_answered)).await {
        Ok(Ok(Some(answered))) => answered,
        _ => job,
    }
}
