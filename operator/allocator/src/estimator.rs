//! Writes the statuses of the VirtualClusters that have no hosts.
//! The estimates for a long queue take seconds, and no grant may wait for them.
//! So the estimator runs in its own task, on a copy of the plan.
//!
//! Each write names the resource version that the copy was made from, so a late write cannot undo a newer one.

use std::{collections::HashSet, sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use gleaner_common::clock::instant;
use gleaner_crds::{VirtualCluster, VirtualClusterStatus};
use gleaner_informers::{cache::is_stale, events, metadata::key_in_namespace_of};
use gleaner_units::Instant;
use kube::{Resource, ResourceExt};
use tokio::{
    task::{JoinSet, block_in_place},
    time::{self, sleep_until},
};
use tracing::warn;

use crate::{
    Allocator,
    decision::{self, Decision, Urgency},
    policy_inputs::uid,
    pool::Pool,
};

/// How many statuses a second are rewritten only because the plan has shifted.
const SHIFTS_PER_SECOND: usize = 16;
/// After estimates that took longer than this, the next round waits four times as long as they took.
const QUICK: Duration = Duration::from_millis(20);
/// The limit on concurrent writes. More would slow the API server down for the grants.
const CONCURRENT_WRITES: usize = 3;

/// What one cycle has decided.
pub struct PlanSnapshot {
    pub now: Instant,
    pub pools: Vec<(Pool, Vec<Arc<VirtualCluster>>)>,
    /// The decisions that needed no plan.
    pub decisions: Vec<(Arc<VirtualCluster>, Decision)>,
    /// The UIDs of the clusters whose statuses must not be written yet, because their holds are not stored.
    pub withheld: HashSet<String>,
}

#[derive(Default)]
pub struct Estimator {
    /// The round that is under way. There is at most one.
    rounds: JoinSet<EstimateOutcome>,
    /// When the next round is due, if some statuses are still unwritten.
    due: Option<time::Instant>,
    shifted_at: Option<Instant>,
}

/// The result of one round.
struct EstimateOutcome {
    shifted_at: Option<Instant>,
    is_complete: bool,
}

/// One status that is to be written.
struct StatusUpdate {
    cluster: Arc<VirtualCluster>,
    status: VirtualClusterStatus,
    /// Why the cluster's promise has moved later, if it has.
    delay: Option<String>,
}

impl Estimator {
    /// Begins a round, unless one is under way.
    pub fn offer(&mut self, allocator: &Arc<Allocator>, snapshot: impl FnOnce() -> PlanSnapshot) {
        if let Some(Ok(round)) = self.rounds.try_join_next() {
            self.end(&round);
        }
        self.due = (!self.rounds.is_empty()).then(time::Instant::now);
        if self.rounds.is_empty() {
            let snapshot = snapshot();
            let allowance =
                if self.shifted_at == Some(snapshot.now) { 0 } else { SHIFTS_PER_SECOND };
            self.rounds.spawn(round(allocator.clone(), snapshot, allowance));
        }
    }

    /// Returns when no round is under way and another round is due.
    pub async fn ready_for_snapshot(&mut self) {
        if let Some(Ok(round)) = self.rounds.join_next().await {
            self.end(&round);
        }
        match self.due {
            Some(due) => sleep_until(due).await,
            None => std::future::pending().await,
        }
        self.due = None;
    }

    fn end(&mut self, round: &EstimateOutcome) {
        self.shifted_at = round.shifted_at.or(self.shifted_at);
        let retry = time::Instant::now() + Duration::from(Instant::TICK);
        self.due = self.due.or((!round.is_complete).then_some(retry));
    }
}

/// Writes all urgent statuses. Of the statuses that have only shifted, it writes the `allowance` with the nearest starts.
async fn round(
    allocator: Arc<Allocator>,
    snapshot: PlanSnapshot,
    allowance: usize,
) -> EstimateOutcome {
    let (began, now) = (time::Instant::now(), snapshot.now);
    let (urgent, mut shifts) = block_in_place(|| status_updates(snapshot));
    let (took, count) = (began.elapsed(), shifts.len());
    shifts.sort_by_key(|it| {
        it.status.prospect.planned_start.as_ref().map_or(Instant::NEVER, instant)
    });
    shifts.truncate(allowance);
    shifts.shrink_to_fit();

    let writes =
        stream::iter(urgent.into_iter().chain(shifts)).map(|update| send(&allocator, update));
    let are_sent = writes
        .buffer_unordered(CONCURRENT_WRITES)
        .fold(true, async |all, is_sent| all && is_sent)
        .await;
    if took > QUICK {
        sleep_until(began + 5 * took).await;
    }
    EstimateOutcome {
        shifted_at: (count > 0).then_some(now),
        is_complete: are_sent && count <= allowance,
    }
}

/// Returns the urgent updates, and the updates that have only shifted.
fn status_updates(
    PlanSnapshot { now, pools, decisions, withheld }: PlanSnapshot,
) -> (Vec<StatusUpdate>, Vec<StatusUpdate>) {
    let (mut urgent, mut shifts) = (Vec::new(), Vec::new());
    let mut sort = |cluster: &Arc<VirtualCluster>, decision: Decision, pool: Option<&Pool>| {
        let Some(status) =
            decision.changed_status(cluster).filter(|_| !withheld.contains(uid(cluster)))
        else {
            return;
        };
        let updates = match decision::urgency(cluster, &status, now) {
            Urgency::Now => &mut urgent,
            Urgency::InTurn => &mut shifts,
            Urgency::Never => return,
        };
        let delay = pool.filter(|_| decision::breaks_a_promise(cluster, &status, now));
        updates.push(StatusUpdate {
            cluster: cluster.clone(),
            status,
            delay: delay.map(|it| it.delay(cluster)),
        });
    };
    for (cluster, decision) in decisions {
        sort(&cluster, decision, None);
    }
    for (mut pool, clusters) in pools {
        let decisions = pool.prospects(clusters.iter().map(AsRef::as_ref));
        for (cluster, decision) in
            clusters.iter().zip(decisions).filter_map(|(it, decision)| Some((it, decision?)))
        {
            sort(cluster, decision, Some(&pool));
        }
    }
    (urgent, shifts)
}

/// Writes one status, and returns whether the write succeeded.
async fn send(
    allocator: &Allocator,
    StatusUpdate { cluster, status, delay }: StatusUpdate,
) -> bool {
    let promise = status.prospect.promised_start.clone();
    let written = VirtualCluster { status: Some(status), ..(*cluster).clone() };
    let is_written = match allocator.informers.clusters.replace_status(&written).await {
        Ok(_) => true,
        Err(cause) if is_stale(&cause) => false,
        Err(cause) => {
            warn!(namespace = cluster.namespace(), name = cluster.name_any(), %cause, "cannot answer");
            false
        }
    };
    // The cause of a broken promise is named in an Event, on the job if there is one.
    if let Some((old_promise, cause)) =
        decision::promise_of(&cluster).zip(delay).filter(|_| is_written)
    {
        let informers = &allocator.informers;
        let fate =
            promise.map_or("is withdrawn".to_owned(), |new| format!("has moved to {}", new.0));
        let job = cluster
            .spec
            .job
            .as_ref()
            .and_then(|_| informers.job(&key_in_namespace_of(&*cluster, &cluster.name_any())));
        let about = job.map_or_else(|| cluster.object_ref(&()), |job| job.object_ref(&()));
        let message = format!("Its promised start of {} {fate}: {cause}.", old_promise.0);
        events::record(&informers.client, about, true, ("PromiseDelayed", &message));
    }
    is_written
}
