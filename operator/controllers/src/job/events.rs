//! A job's history: an Event for each step, and a record in the store for each past attempt. Both are written in the background.

use gleaner_common::clock;
use gleaner_crds::{HarvestJob, HarvestJobStatus, JobPhase};
use gleaner_store::{PastAttempt, Store};
use kube::{Client, Resource, ResourceExt};
use tracing::warn;

use super::{
    ending::End,
    lifecycle::{CHECKPOINT_FAILED, Step},
};

/// Records an Event for the step, if the step changes the job's phase or reason.
pub fn record(client: &Client, job: &HarvestJob, Step { status, end }: &Step) {
    let (reason, message) = (&status.summary.reason, &status.summary.message);
    let before = job.status.as_ref().map(|before| (before.phase, &before.summary.reason));
    let is_setback = status.phase == JobPhase::Failed
        || reason == CHECKPOINT_FAILED
        || end.as_ref().is_some_and(|end| !matches!(end, End::Succeeded { .. }));
    if before != Some((status.phase, reason)) {
        gleaner_informers::events::record(
            client,
            job.object_ref(&()),
            is_setback,
            (reason, message),
        );
    }
}

/// Stores a record of the live attempt, if the status `next` ends that attempt.
pub fn store_attempt(store: &Store, job: &HarvestJob, next: &HarvestJobStatus) {
    let Some(live) = job.live_attempt().filter(|_| !next.phase.holds_hosts()) else { return };
    let attempt = PastAttempt {
        number: live.attempts,
        hosts: live.host_names.clone(),
        started: live.start_time.clone().filter(|_| live.phase != JobPhase::Starting),
        ended: clock::time(clock::now()),
        reason: next.summary.reason.clone(),
    };
    let (store, uid) = (store.clone(), job.uid().unwrap_or_default());
    tokio::spawn(async move {
        if let Err(cause) = store.put_attempt(&uid, &attempt).await {
            warn!(uid, %cause, "cannot store an attempt's record");
        }
    });
}
