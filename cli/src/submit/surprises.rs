//! Warnings about behaviour that would surprise a Slurm user.

use std::collections::BTreeSet;

use gleaner_crds::HarvestJob;
use gleaner_protocol::layout::SBATCH;
use kube::{Api, Client};
use serde_json::Value;

use crate::output::note;

pub async fn warn(client: &Client, spec: &Value) {
    if spec["command"][0] == SBATCH && spec["walltime"].is_null() {
        note(
            "the script sets no limit with --time, so the job's walltime is one hour; see --walltime",
        );
    }
    let jobs_of = |field: &str| {
        spec[field].as_array().into_iter().flatten().filter_map(|item| item["job"].as_str())
    };
    if let Some(job) = jobs_of("after").next().filter(|_| jobs_of("inputs").next().is_none()) {
        note(format_args!(
            "the job waits for {job}, but gets its files only with --input-from {job}"
        ));
    }
    // Warn of a dependency that has already ended, since it may be from an earlier run of the pipeline.
    let jobs = Api::<HarvestJob>::default_namespaced(client.clone());
    for name in jobs_of("after").collect::<BTreeSet<_>>() {
        if let Ok(job) = jobs.get(name).await
            && job.phase().is_final()
        {
            let phase = job.phase();
            note(format_args!("{name}, which the job waits for, has already ended, as {phase:?}"));
        }
    }
}
