//! Where a job's outputs and a sweep's results are in the store.

use std::sync::Arc;

use gleaner_crds::HarvestJob;
use gleaner_files::{Name, Tree, TreeError};
use gleaner_store::files::{Error, NamespaceStore, Results};
use kube::ResourceExt;

/// What is left of a job's outputs, named from their folder on.
pub async fn outputs(space: &Arc<NamespaceStore>, job: &HarvestJob) -> Result<Tree, Error> {
    if job.spec.sweep.is_some() {
        return results(space, job)?.tree().await;
    }
    Ok(space
        .outputs(&job.uid().unwrap_or_default())
        .await
        .copied(&folder(job)?, &Name::default())?)
}

pub fn results(space: &Arc<NamespaceStore>, sweep: &HarvestJob) -> Result<Results, Error> {
    Ok(Results::new(space.clone(), folder(sweep)?))
}

fn folder(job: &HarvestJob) -> Result<Name, Error> {
    let outputs = job.status.as_ref().and_then(|status| status.files.outputs.as_ref());
    Ok(Name::new(&outputs.ok_or(Error::Unexpected("the job has no outputs"))?.path)
        .map_err(TreeError::from)?)
}
