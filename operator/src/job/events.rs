//! The Events that record each step of a job.

use gleaner_crds::{HarvestJob, JobPhase};
use kube::{Client, Resource};

use super::{
    ending::End,
    lifecycle::{Step, UNSAVED},
};

/// Records the step from the job's present status, unless only the words have changed.
pub fn record(client: &Client, job: &HarvestJob, Step { status, end }: &Step) {
    let (reason, message) = (&status.summary.reason, &status.summary.message);
    let before = job.status.as_ref().map(|before| (before.phase, &before.summary.reason));
    let is_setback = status.phase == JobPhase::Failed
        || reason == UNSAVED
        || end.as_ref().is_some_and(|end| !matches!(end, End::Succeeded { .. }));
    if before != Some((status.phase, reason)) {
        crate::events::record(client, job.object_ref(&()), is_setback, (reason, message));
    }
}
