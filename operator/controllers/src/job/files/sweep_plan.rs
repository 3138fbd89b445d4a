//! Works out a sweep's tasks from its manifest and the store. This happens once for each sweep.

use std::{ops::Range, sync::Arc};

use gleaner_common::wording::size;
use gleaner_crds::{HarvestJob, Parameter, Scalar, Sweep};
use gleaner_files::{Name, Parcel, Patterns, Tree};
use gleaner_informers::{informers::Informers, metadata::key_in_namespace_of};
use gleaner_store::{
    Store, SweepPlan,
    files::{Artifact, Error, NamespaceStore, Results},
};
use gleaner_sweep::{Axis, Grid, LARGEST_TABLE, RunRecord, TaskOutcome};
use kube::ResourceExt;

use super::outputs;
use crate::job::blocker::Blocker;

const PARAMETERS: &str = "sweep.parameters";
const TABLE: &str = "sweep.table";
const EARLIER: &str = "sweep.failedTasksOf";

/// Works out the sweep's plan, and stores everything that the plan refers to.
pub async fn make(
    informers: &Informers,
    plans: &Store,
    store: &Arc<NamespaceStore>,
    job: &HarvestJob,
    sweep: &Sweep,
) -> Result<SweepPlan, Blocker> {
    let has_grid = !sweep.parameters.is_empty() || sweep.table.is_some();
    let own = if has_grid { Some(grid(store, sweep).await?) } else { None };
    let (grid, tasks) = match (own, &sweep.failed_tasks_of) {
        (own, Some(name)) => {
            let earlier = informers.job(&key_in_namespace_of(job, name));
            let earlier = earlier.ok_or_else(|| Blocker::DependencyMissing(name.clone()))?;
            unsuccessful_tasks(plans, store, &earlier, own).await?
        }
        (Some(grid), None) => {
            let all = 0..grid.size();
            (grid, vec![all])
        }
        (None, None) => return Err(Blocker::invalid("sweep", &"it has no parameters")),
    };
    let is_in_env = |name: &&str| job.spec.container.env.iter().any(|it| it.name == *name);
    if let Some(name) = grid.names().find(is_in_env) {
        return Err(Blocker::invalid(
            "sweep",
            &format!("{name} is both a parameter and a variable in env"),
        ));
    }
    let mut cases = Tree::default();
    for path in grid.files() {
        for (name, entry) in store.get(&name(PARAMETERS, &path)?).await? {
            cases.insert(name, entry);
        }
    }
    cases.check().map_err(|cause| Blocker::invalid(PARAMETERS, &cause))?;
    if !cases.is_empty() {
        store.put_inputs(&job.uid().unwrap_or_default(), Artifact::Cases, cases).await?;
    }
    Ok(SweepPlan { grid, tasks, folder: Results::claim(store, &outputs::folders(job)?).await? })
}

/// Returns the grid to use, and the tasks that did not succeed in the `earlier` sweep.
async fn unsuccessful_tasks(
    plans: &Store,
    store: &Arc<NamespaceStore>,
    earlier: &HarvestJob,
    own: Option<Grid>,
) -> Result<(Grid, Vec<Range<u32>>), Blocker> {
    let refuse = |what: &str| Blocker::invalid(EARLIER, &format!("{} {what}", earlier.name_any()));
    earlier.spec.sweep.as_ref().ok_or_else(|| refuse("is not a sweep"))?;
    if !earlier.phase().is_final() {
        return Err(Blocker::DependencyUnfinished(earlier.name_any()));
    }
    let plan = plans.sweep_plan(&earlier.uid().unwrap_or_default()).await?;
    let plan = plan.ok_or_else(|| refuse("ended before it had any tasks"))?;
    let size = plan.grid.size();
    if own.as_ref().is_some_and(|own| own.size() != size) {
        return Err(refuse(&format!("has {size} combinations, and this sweep must have as many")));
    }
    let (mut left, mut succeeded) = (plan.task_set(), 0);
    let remove_succeeded = |Parcel(task, RunRecord(outcome, ..), _)| {
        if outcome == TaskOutcome::Succeeded && left.contains(task as usize) {
            left.remove(task as usize);
            succeeded += 1;
        }
    };
    Results::new(store.clone(), plan.folder).scan(0..u32::MAX, remove_succeeded).await?;
    if earlier.status_or_default().sweep.tasks.is_some_and(|tasks| tasks.succeeded > succeeded) {
        return Err(refuse("no longer has its results, so its failed tasks are unknown"));
    }
    let mut runs: Vec<Range<u32>> = Vec::new();
    for task in left.ones().filter_map(|task| u32::try_from(task).ok()) {
        match runs.last_mut() {
            Some(run) if run.end == task => run.end += 1,
            _ => runs.push(task..task + 1),
        }
    }
    Ok((own.unwrap_or(plan.grid), runs))
}

/// Builds the sweep's grid. The table is the first axis, so its rows vary slowest.
pub async fn grid(store: &NamespaceStore, sweep: &Sweep) -> Result<Grid, Blocker> {
    let mut axes = Vec::new();
    if let Some(table) = &sweep.table {
        let path = name(TABLE, &table.from)?;
        let refuse = |cause: String| Blocker::invalid(TABLE, &format!("{:?}: {cause}", table.from));
        let found = store.get(&path).await?;
        let file = found.get(&path).and_then(|entry| entry.file());
        let file = file.ok_or_else(|| refuse("it is not a file".into()))?;
        if file.size > LARGEST_TABLE {
            return Err(refuse(format!("it is larger than {}", size(LARGEST_TABLE))));
        }
        let bytes = match store.read_file(file).await {
            Err(Error::Damaged(_)) => {
                return Err(refuse("the store's copy is damaged; upload it again".into()));
            }
            bytes => bytes?,
        };
        axes.push(Axis::table(&bytes).map_err(|cause| refuse(cause.to_string()))?);
    }
    for parameter in &sweep.parameters {
        axes.push(axis(store, parameter).await?);
    }
    Grid::new(axes).map_err(|cause| Blocker::invalid("sweep", &cause))
}

async fn axis(store: &NamespaceStore, parameter: &Parameter) -> Result<Axis, Blocker> {
    let Parameter { name, values, range, files } = parameter;
    let refuse = |what: &str| Blocker::invalid(PARAMETERS, &format!("{name} {what}"));
    let text = |value: &Scalar| {
        value.text().ok_or_else(|| refuse("has a value that is neither text nor a number"))
    };
    let axis = match (values, range, files) {
        (Some(values), None, None) => {
            Axis::list(name, values.iter().map(text).collect::<Result<Vec<_>, _>>()?)
        }
        (None, Some(range), None) => {
            let step = range.step.as_ref().map_or(Ok("1".to_owned()), text)?;
            Axis::range(name, [&text(&range.from)?, &text(&range.to)?, &step])
        }
        (None, None, Some(pattern)) => {
            let patterns =
                Patterns::new(&[pattern]).map_err(|cause| Blocker::invalid(PARAMETERS, &cause))?;
            let found = store.matching(&patterns).await;
            if found.is_empty() {
                let advice = "Upload the files with `gleaner put`, and resubmit the job.";
                return Err(Blocker::missing(format!(
                    "No file in the namespace's store matches {pattern:?}. {advice}"
                )));
            }
            let paths: Option<Vec<_>> = found.iter().map(|name| name.as_path().to_str()).collect();
            let paths = paths.ok_or_else(|| refuse("matches a file whose name is not UTF-8"))?;
            Axis::files(name, paths)
        }
        _ => return Err(refuse("must have one of values, range and files")),
    };
    axis.map_err(|cause| Blocker::invalid(PARAMETERS, &cause))
}

fn name(field: &str, path: &str) -> Result<Name, Blocker> {
    Name::new(path).map_err(|cause| Blocker::invalid(field, &cause))
}
