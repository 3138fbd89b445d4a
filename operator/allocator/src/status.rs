//! The status that expresses a decision, and how urgently that status must be written.

use gleaner_common::clock::{instant, time};
use gleaner_crds::{
    ClusterPhase, ConditionType, PercentField, VirtualCluster, VirtualClusterStatus,
    names::{QUEUED, SUSPENDED, TOO_RISKY},
};
use gleaner_planner::LATE_HOST_GRACE;
use gleaner_units::{Duration, Instant};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use crate::{decision::Decision, request::Request, wording};

/// If the planned start is further off than this, a change in `wait` alone does not cause a write.
const NEAR: Duration = Duration::from_mins(60);
const LEAST_SHIFT: Duration = Duration::from_mins(1);
/// The smallest change of risk that causes a write.
const LEAST_RISK_SHIFT: f64 = 0.1;

/// Returns the status that expresses the decision, or None if the request's cluster already has that status.
pub fn changed(
    request: Request<'_>,
    decision: &Decision,
    now: Instant,
) -> Option<VirtualClusterStatus> {
    use ClusterPhase::{Active, Ended, Pending, Refused, Reserved};
    use ConditionType::{Ready, Reconciling, Stalled};
    let mut status = VirtualClusterStatus::default();
    let ready_if = |is_whole| if is_whole { Ready } else { Reconciling };
    let (phase, condition) = match decision {
        Decision::Granted { grant, missing_hosts, estimate } => {
            status.grant = Some(grant.clone());
            status.estimate = estimate.clone();
            (Active, ready_if(*missing_hosts == 0))
        }
        Decision::Expired(grant, _) => {
            status.grant = Some(grant.clone());
            (Active, Reconciling)
        }
        Decision::Reserved { hosts, estimate, .. } => {
            status.estimate = estimate.clone();
            (Reserved, ready_if(*hosts >= request.demand.fewest_hosts()))
        }
        Decision::Waiting(_, estimate) => {
            status.estimate = estimate.clone();
            (Pending, Reconciling)
        }
        Decision::Refused { earliest, .. } => {
            status.earliest_start = earliest.map(time);
            (Refused, Stalled)
        }
        Decision::Released => (Pending, Reconciling),
        Decision::Suspended => (Pending, Ready),
        Decision::Ended => (Ended, Ready),
    };
    let (reason, message) = wording::decision::describe(request, decision, now);
    let old = request.cluster.status.as_ref();
    let generation = request.cluster.metadata.generation;
    let summary = old.map_or(&status.summary, |old| &old.summary);
    status.summary = summary.followed_by(generation, &[condition], (reason, &message), time(now).0);
    status.phase = phase;
    status.cost = old.and_then(|old| old.cost);
    Some(status).filter(|new| old != Some(new))
}

/// How soon a changed status must be written.
/// One login shifts the planned start of every job, and writing each shift would flood the API server.
#[derive(Debug, PartialEq, Eq)]
pub enum Urgency {
    Now,
    /// Limited to a few writes a second, with the nearest start first.
    RateLimited,
}

/// Returns None if the change is too small to write.
pub fn urgency(
    cluster: &VirtualCluster,
    new: &VirtualClusterStatus,
    now: Instant,
) -> Option<Urgency> {
    let Some(old) = &cluster.status else { return Some(Urgency::Now) };
    // A waiting request often switches between `QUEUED` and `TOO_RISKY` as desktops come and go.
    let essentials = |status: &VirtualClusterStatus| {
        let VirtualClusterStatus { summary, grant, estimate, .. } = status;
        (
            grant.clone(),
            if summary.reason == TOO_RISKY { QUEUED.to_owned() } else { summary.reason.clone() },
            summary.observed_generation,
            [&estimate.promised_start, &estimate.nearest_deadline].map(Option::is_some),
            estimate.nearest_budget.is_some(),
        )
    };
    if essentials(old) != essentials(new) || broken_promise(cluster, new, now).is_some() {
        return Some(Urgency::Now);
    }
    let start = |status: &VirtualClusterStatus| status.estimate.planned_start.as_ref().map(instant);
    let Some((before, after)) = start(old).zip(start(new)) else {
        return Some(Urgency::RateLimited);
    };
    let (shift, distance) = (before.since(after).max(after.since(before)), after.since(now));
    let has_shifted = shift >= LEAST_SHIFT && shift.as_secs() >= distance.as_secs() / 10;
    // A risk that disappears causes no write, because the gap that it describes opens and closes with each login.
    let risks = |status: &VirtualClusterStatus| [status.estimate.risk, status.estimate.risk_now];
    let is_riskier_or_safer = risks(old).into_iter().zip(risks(new)).any(|(old, new)| {
        let differs = |new: PercentField| {
            old.is_none_or(|old| {
                (old.0.as_fraction() - new.0.as_fraction()).abs() >= LEAST_RISK_SHIFT
            })
        };
        new.is_some_and(differs)
    });
    let would_reader_care = has_shifted
        || old.estimate.clone().copy_shortfall(&new.estimate)
        || is_riskier_or_safer
        || (distance < NEAR && old.estimate.wait != new.estimate.wait);
    would_reader_care.then_some(Urgency::RateLimited)
}

/// Returns the cluster's promised start, if the new status leaves the cluster waiting past it.
pub fn broken_promise<'a>(
    cluster: &'a VirtualCluster,
    new: &VirtualClusterStatus,
    now: Instant,
) -> Option<&'a Time> {
    let is_waiting = new.phase == ClusterPhase::Pending && new.summary.reason != SUSPENDED;
    let promised = new.estimate.promised_start.as_ref().map_or(Instant::NEVER, instant);
    // A request that is about to start counts as on time for `LATE_HOST_GRACE`, which is how long it may wait for a late host.
    let is_late = |reported| {
        promised > reported && (promised > now + Instant::TICK || now >= reported + LATE_HOST_GRACE)
    };
    let promise = cluster.status.as_ref()?.estimate.promised_start.as_ref();
    promise.filter(|&promise| is_waiting && is_late(instant(promise)))
}

#[cfg(test)]
mod tests {
    use gleaner_crds::{StartEstimate, Wait, Written};
    use gleaner_units::Percent;
    use serde_json::{from_value, json};

    use super::{Urgency::*, *};

    fn planned(start: i64, is_promised: bool, idle: u32) -> VirtualClusterStatus {
        let start = Some(time(Instant::from_unix(start)));
        let wait = Some(Wait { hosts: 8, idle, level: None, domain: None });
        let estimate = StartEstimate {
            promised_start: start.clone().filter(|_| is_promised),
            planned_start: start,
            wait,
            ..StartEstimate::default()
        };
        let mut status = VirtualClusterStatus { estimate, ..VirtualClusterStatus::default() };
        status.summary.reason = QUEUED.into();
        status
    }

    fn risky(percent: u8) -> VirtualClusterStatus {
        let mut status = planned(90_000, false, 0);
        status.estimate.risk_now = Some(Written(Percent::from_whole(percent)));
        status.summary.reason = TOO_RISKY.into();
        status
    }

    #[test]
    fn a_broken_promise_is_written_at_once_and_a_shift_only_if_a_reader_would_care() {
        let cases = [
            (planned(600, true, 0), planned(601, true, 0), Some(Now)),
            (planned(-60, true, 0), planned(1, true, 0), Some(Now)),
            (planned(-30, true, 0), planned(1, true, 0), None),
            (planned(600, false, 0), planned(600, true, 0), Some(Now)),
            (planned(600, true, 0), planned(590, true, 0), None),
            (planned(600, true, 0), planned(500, true, 0), Some(RateLimited)),
            (planned(600, false, 0), planned(600, false, 1), Some(RateLimited)),
            (planned(90_000, false, 0), planned(95_000, false, 1), None),
            (planned(90_000, false, 0), planned(110_000, false, 0), Some(RateLimited)),
            (planned(90_000, false, 0), risky(60), Some(RateLimited)),
            (risky(60), risky(65), None),
            (risky(60), planned(90_000, false, 0), None),
            (risky(60), risky(40), Some(RateLimited)),
        ];
        for (index, (before, after, expected)) in cases.into_iter().enumerate() {
            let mut cluster = VirtualCluster::new("x", from_value(json!({})).unwrap());
            cluster.status = Some(before);
            assert_eq!(urgency(&cluster, &after, Instant::from_unix(0)), expected, "case {index}");
        }
    }
}
