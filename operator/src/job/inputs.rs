//! Finding a job's inputs in the store, before it asks for any host.

use std::time::Duration;

use gleaner_crds::{Amount, HarvestJob, Input, JobPhase};
use gleaner_files::{Name, Patterns, Tree, TreeError};
use jiff::Timestamp;
use kube::ResourceExt;

use crate::{
    cluster::{Cluster, beside},
    store::files::{self, Shelf, Space},
};

/// Jobs that are applied together come one by one, in any order.
const ARRIVAL_LIMIT: Duration = Duration::from_secs(5);

/// Why a job cannot ask for hosts.
#[derive(Debug, PartialEq, Eq)]
pub enum Hindrance {
    /// Only time tells whether the job that it names will come.
    Unknown {
        job: String,
    },
    Unfinished {
        job: String,
    },
    Unavailable {
        cause: String,
    },
    Fatal {
        reason: &'static str,
        message: String,
    },
}

impl Hindrance {
    fn missing(message: String) -> Self {
        Self::Fatal { reason: "InputMissing", message }
    }

    fn invalid(field: &str, cause: &impl ToString) -> Self {
        Self::Fatal { reason: "InvalidSpec", message: format!("{field}: {}.", cause.to_string()) }
    }
}

impl From<files::Error> for Hindrance {
    fn from(error: files::Error) -> Self {
        match error {
            files::Error::NotFound(name) => Self::missing(format!(
                "The namespace's store has no {name:?}. Upload it with `gleaner put`, and apply the job anew."
            )),
            files::Error::Tree(cause) => cause.into(),
            error => Self::Unavailable { cause: error.to_string() },
        }
    }
}

impl From<TreeError> for Hindrance {
    fn from(cause: TreeError) -> Self {
        Self::invalid("inputs", &cause)
    }
}

/// What a schema cannot check of the paths that a job names.
pub fn check_paths(job: &HarvestJob) -> Result<(), Hindrance> {
    let check = |field, texts: &[String]| {
        Patterns::new(texts).map(drop).map_err(|cause| Hindrance::invalid(field, &cause))
    };
    if let Some(outputs) = &job.spec.files.outputs {
        check("outputs.paths", &outputs.paths)?;
        check("outputs.exclude", &outputs.exclude)?;
        Name::new(outputs.to.as_deref().unwrap_or_default())
            .map_err(|cause| Hindrance::invalid("outputs.to", &cause))?;
    }
    job.spec
        .files
        .checkpoint
        .iter()
        .try_for_each(|checkpoint| check("checkpoint.paths", &checkpoint.paths))
}

/// Sets them aside as they are now, unless that has been done.
pub async fn secure(
    cluster: &Cluster,
    space: &Space,
    job: &HarvestJob,
) -> Result<Amount, Hindrance> {
    let uid = job.uid().unwrap_or_default();
    if let Some(part) = space.shelved(&uid, Shelf::Inputs).await {
        return Ok(amount_of(&part.tree));
    }
    let mut all = Tree::default();
    for input in &job.spec.files.inputs {
        for (name, entry) in find(cluster, space, job, input).await? {
            all.insert(name, entry);
        }
        all.check()?;
    }
    let amount = amount_of(&all);
    space.keep_inputs(&uid, all).await?;
    Ok(amount)
}

fn amount_of(tree: &Tree) -> Amount {
    super::stock::amount(tree.files().count(), tree.size())
}

/// As it will be in the working directory.
async fn find(
    cluster: &Cluster,
    space: &Space,
    job: &HarvestJob,
    input: &Input,
) -> Result<Tree, Hindrance> {
    let name = |text: Option<&String>| text.map(Name::new).transpose().map_err(TreeError::from);
    let from = name(input.from.as_ref())?.unwrap_or_default();
    let to = name(input.to.as_ref())?.unwrap_or_else(|| from.last_part());
    let Some(source) = &input.job else { return Ok(space.get(&from).await?.copied(&from, &to)?) };

    let (uid, folder) = outputs_of(cluster, job, source)?;
    let (outputs, path) = (space.outputs(&uid).await, folder.join(&from).map_err(TreeError::from)?);
    if outputs.at(&path).next().is_none() {
        return Err(Hindrance::missing(format!("The outputs of {source} have no {from:?}.")));
    }
    Ok(outputs.copied(&path, &to)?)
}

/// The UID of the job called `source`, and the folder of its outputs.
fn outputs_of(
    cluster: &Cluster,
    job: &HarvestJob,
    source: &str,
) -> Result<(String, Name), Hindrance> {
    let missing = |what: &str| {
        Err(Hindrance::missing(format!("Its input comes from {source}, which {what}.")))
    };
    let Some(found) = cluster.job(&beside(job, source)) else {
        let age = job
            .creation_timestamp()
            .map(|time| Timestamp::now().duration_since(time.0).unsigned_abs());
        if age < Some(ARRIVAL_LIMIT) {
            return Err(Hindrance::Unknown { job: source.to_owned() });
        }
        return missing("is no HarvestJob of this namespace");
    };
    let outputs = found.status.as_ref().and_then(|status| status.files.outputs.as_ref());
    match (found.phase(), outputs) {
        _ if found.uid() == job.uid() => missing("is this job itself"),
        _ if found.spec.files.outputs.is_none() => missing("keeps no outputs"),
        (JobPhase::Succeeded, Some(outputs)) => Ok((
            found.uid().unwrap_or_default(),
            Name::new(&outputs.path).map_err(TreeError::from)?,
        )),
        (phase, _) if phase.is_final() => missing("has not succeeded"),
        _ => Err(Hindrance::Unfinished { job: source.to_owned() }),
    }
}
