//! Writes the statuses of the VirtualClusters that have no hosts.
//!
//! The estimates for a long queue take seconds, and no grant may wait for them. So the estimator is a task of its own, which
//! reads the published plan. Each write names the resource version that the plan was made from, so it cannot undo a newer one.

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use gleaner_allocator::{StatusUpdate, status::Urgency};
use gleaner_common::clock::{self, instant};
use gleaner_crds::VirtualCluster;
use gleaner_informers::{
    cache::{is_stale, version},
    informers::Informers,
};
use gleaner_units::Instant;
use kube::{ResourceExt, runtime::reflector::ObjectRef};
use tokio::{
    task::block_in_place,
    time::{self, sleep_until, timeout},
};
use tracing::warn;

use super::{handle::AllocatorHandle, status_writer::record_warning};

/// How many statuses a second are rewritten only because the plan has shifted.
const SHIFTS_PER_SECOND: usize = 16;
/// After estimates that took longer than this, the next round waits four times as long as they took.
const QUICK: Duration = Duration::from_millis(20);
/// The limit on concurrent writes. More would slow the API server down for the grants.
const CONCURRENT_WRITES: usize = 3;

/// Each round writes all urgent statuses. Of the statuses that have only shifted, it writes those with the nearest starts.
pub async fn run(informers: Arc<Informers>, allocator: Arc<AllocatorHandle>) {
    let mut plans = allocator.plan.subscribe();
    let mut last_shift = None;
    loop {
        let plan = plans.borrow_and_update().clone();
        let began = time::Instant::now();
        let mut updates = block_in_place(|| plan.map(|it| it.status_updates()).unwrap_or_default());
        // A cluster that has changed since the plan was made causes a newer plan.
        updates.retain(|update| {
            let cached = informers.clusters.get(&ObjectRef::from_obj(&*update.cluster));
            cached.is_some_and(|cached| version(&*cached) == version(&*update.cluster))
        });
        let took = began.elapsed();
        let (urgent, mut shifts): (Vec<_>, Vec<_>) =
            updates.into_iter().partition(|update| update.urgency == Urgency::Now);

        let now = Some(clock::now());
        let allowance = if last_shift == now { 0 } else { SHIFTS_PER_SECOND };
        let are_shifts_left = shifts.len() > allowance;
        if !shifts.is_empty() {
            last_shift = now;
        }
        shifts.sort_by_key(|it| {
            it.status.estimate.planned_start.as_ref().map_or(Instant::NEVER, instant)
        });
        shifts.truncate(allowance);
        shifts.shrink_to_fit();

        let writes = stream::iter(urgent.into_iter().chain(shifts)).map(|it| write(&informers, it));
        let writes = writes.buffer_unordered(CONCURRENT_WRITES);
        let are_written = writes.fold(true, async |all, is_written| all && is_written).await;
        if took > QUICK {
            sleep_until(began + 5 * took).await;
        }
        let is_complete = are_written && !are_shifts_left;
        let longest_wait = if is_complete { Duration::MAX } else { Instant::TICK.into() };
        timeout(longest_wait, plans.changed()).await.ok();
    }
}

/// Writes one status, and returns whether the write succeeded.
async fn write(informers: &Informers, update: StatusUpdate) -> bool {
    let cluster = VirtualCluster { status: Some(update.status), ..(*update.cluster).clone() };
    let result = informers.clusters.replace_status(&cluster).await;
    match (&result, update.delay) {
        (Ok(_), Some(message)) => record_warning(informers, &cluster, "PromiseDelayed", &message),
        (Err(cause), _) if !is_stale(cause) => {
            warn!(namespace = cluster.namespace(), name = cluster.name_any(), %cause, "cannot write a status");
        }
        _ => {}
    }
    result.is_ok()
}
