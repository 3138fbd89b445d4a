//! The state of one request, before any plan is made.

use gleaner_common::{clock::instant, settings::LevelLabel};
use gleaner_crds::{ClusterPhase, HostsWanted, RequestKind, StartEstimate};
use gleaner_planner::LATE_HOST_GRACE;
use gleaner_units::Instant;

use crate::{
    decision::{ClusterProblem, Decision, Obstacle},
    request::Request,
};

#[derive(Debug, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "none is kept")]
pub enum RequestState {
    Granted,
    Queued,
    /// The request is decided without the planner.
    Inactive(Decision),
    /// The final status has been written.
    Closed,
}

impl RequestState {
    /// `parent` is the standing cluster in which the job asks to run, if that cluster exists.
    pub fn of(
        request: Request<'_>,
        parent: Option<Request<'_>>,
        levels: &[LevelLabel],
        now: Instant,
    ) -> Self {
        let cluster = request.cluster;
        let answered = cluster.status.as_ref().map(|status| status.summary.observed_generation);
        let is_answered = answered == Some(cluster.metadata.generation);
        match (request.job().map(|job| job.wants), cluster.phase()) {
            (None, ClusterPhase::Ended | ClusterPhase::Refused) => return Self::Closed,
            (None, _) if starts_in_the_past(request) => {
                return Self::Inactive(Decision::refused(Obstacle::StartHasPassed));
            }
            (None, _) if is_over(request, now) => return Self::Inactive(Decision::Ended),
            (Some(HostsWanted::Never), _) => return Self::Inactive(Decision::Ended),
            (Some(HostsWanted::Later), _) => return Self::Inactive(Decision::Suspended),
            (Some(HostsWanted::Now), ClusterPhase::Refused) if is_answered => return Self::Closed,
            (None | Some(HostsWanted::Now), _) => {}
        }
        let is_granted = request.grant.is_some_and(|grant| grant.serial == request.serial());
        if let Some(decision) = decision_by_parent(request, parent, is_granted, now) {
            Self::Inactive(decision)
        } else if is_granted {
            Self::Granted
        } else if let Err(obstacle) = request.validate(levels) {
            Self::Inactive(Decision::refused(obstacle))
        } else {
            Self::Queued
        }
    }
}

/// Returns the decision for a job whose standing cluster has no hosts for it.
fn decision_by_parent(
    request: Request<'_>,
    parent: Option<Request<'_>>,
    is_granted: bool,
    now: Instant,
) -> Option<Decision> {
    let job = request.job().filter(|job| job.inside.is_some())?;
    let refused = |problem| Some(Decision::refused(Obstacle::StandingCluster(problem)));
    let waiting = |problem, planned_start| {
        let estimate = StartEstimate { planned_start, ..StartEstimate::default() };
        Some(Decision::Waiting(Obstacle::StandingCluster(problem), estimate))
    };
    let Some(parent) = parent else {
        return if is_granted {
            refused(ClusterProblem::Deleted)
        } else {
            waiting(ClusterProblem::Missing, None)
        };
    };
    let whole = parent.demand.walltime.0;
    let left = parent.end().map_or(whole, |end| end.since(now).min(whole));
    match parent.cluster.phase() {
        _ if parent.job().is_some() => refused(ClusterProblem::BelongsToJob),
        ClusterPhase::Refused => refused(ClusterProblem::Refused),
        phase if phase == ClusterPhase::Ended || is_over(parent, now) => {
            refused(ClusterProblem::Ended)
        }
        // The job would be killed at the cluster's end, and so lose its work.
        _ if !is_granted && !job.may_outlast_cluster && request.demand.walltime.0 > left => {
            refused(ClusterProblem::TooLittleTime(left))
        }
        _ if parent.grant.is_some() => None,
        // The cluster has been deleted, and applied again.
        _ if is_granted => refused(ClusterProblem::Deleted),
        _ => {
            let status = parent.cluster.status.as_ref();
            waiting(
                ClusterProblem::NotBegun,
                status.and_then(|it| it.estimate.planned_start.clone()),
            )
        }
    }
}

fn is_over(request: Request<'_>, now: Instant) -> bool {
    request.end().is_some_and(|end| end <= now)
}

/// Allows `LATE_HOST_GRACE` of delay, because a reservation that a script makes for "now" arrives a little late.
fn starts_in_the_past(request: Request<'_>) -> bool {
    let RequestKind::Reservation { start } = request.kind else { return false };
    let applied = request.cluster.metadata.creation_timestamp.as_ref();
    applied.is_some_and(|applied| instant(start) + LATE_HOST_GRACE < instant(applied))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use gleaner_crds::VirtualCluster;
    use serde_json::{Value, from_value, json};

    use super::*;
    use crate::{status, wording};

    /// A cluster with this spec, applied at second 600, whose first grant ends at second 1000.
    fn granted(spec: &Value) -> VirtualCluster {
        let grant = json!({"serial": 1, "hostNames": ["a"], "endsAt": "1970-01-01T00:16:40Z"});
        let (metadata, status) = (
            json!({"creationTimestamp": "1970-01-01T00:10:00Z"}),
            json!({"phase": "Active", "grant": grant}),
        );
        from_value(json!({"metadata": metadata, "spec": spec, "status": status})).unwrap()
    }

    fn new(spec: &Value) -> VirtualCluster {
        VirtualCluster { status: None, ..granted(spec) }
    }

    fn of_job(wants: &str, released: u32, inside: Option<&str>) -> Value {
        let time = "1970-01-01T00:00:00Z";
        json!({"job": {"submittedAt": time, "sequence": 1, "wants": wants, "released": released, "inside": inside}})
    }

    fn at(cluster: &VirtualCluster, parent: Option<&VirtualCluster>, second: i64) -> &'static str {
        let (cluster, parent) = (Arc::new(cluster.clone()), parent.cloned().map(Arc::new));
        let (request, now) = (Request::of(&cluster), Instant::from_unix(second));
        match RequestState::of(
            request,
            parent.as_ref().map(Request::of),
            &["room=r".parse().unwrap()],
            now,
        ) {
            RequestState::Granted => "holds",
            RequestState::Queued => "asks",
            RequestState::Closed => "closed",
            RequestState::Inactive(decision) => {
                wording::decision::describe(request, &decision, now).0
            }
        }
    }

    fn write(cluster: &mut VirtualCluster, decision: &Decision) {
        let old = Arc::new(cluster.clone());
        cluster.status = status::changed(Request::of(&old), decision, Instant::from_unix(0));
    }

    #[test]
    fn a_job_holds_its_grant_until_it_gives_it_back() {
        let cases = [
            ("Now", 0, "holds"),
            ("Now", 1, "asks"),
            ("Later", 0, "Suspended"),
            ("Never", 1, "Ended"),
        ];
        for (wants, released, expected) in cases {
            assert_eq!(at(&granted(&of_job(wants, released, None)), None, 5000), expected);
        }
    }

    #[test]
    fn a_cluster_of_its_own_ends_with_its_grant_and_stays_ended() {
        let mut cluster = granted(&json!({}));
        assert_eq!([999, 1000].map(|second| at(&cluster, None, second)), ["holds", "Ended"]);
        write(&mut cluster, &Decision::Ended);
        assert_eq!(at(&cluster, None, 1001), "closed");
    }

    #[test]
    fn a_job_that_asks_again_after_a_refusal_is_answered_again() {
        let (mut job, parent) = (granted(&of_job("Now", 0, Some("home"))), granted(&json!({})));
        write(&mut job, &Decision::refused(Obstacle::StartHasPassed));
        assert_eq!(at(&job, Some(&parent), 1000), "closed");
        job.metadata.generation = Some(2);
        assert_eq!(at(&job, Some(&parent), 1000), "VirtualClusterEnded");
    }

    #[test]
    fn what_cannot_be_planned_is_refused() {
        let cases = [
            (json!({"placement": {"within": "rack"}}), "InvalidSpec"),
            (json!({"startAt": "1970-01-01T00:08:59Z"}), "InThePast"),
            (json!({"startAt": "1970-01-01T00:09:59Z"}), "asks"),
        ];
        for (spec, expected) in cases {
            assert_eq!(at(&new(&spec), None, 600), expected);
        }
    }

    #[test]
    fn a_job_inside_a_cluster_waits_for_it_and_ends_with_it() {
        let spec = of_job("Now", 0, Some("home"));
        let (waiting, running, pending, active) =
            (new(&spec), granted(&spec), new(&json!({})), granted(&json!({})));
        let mut checkpointed = waiting.clone();
        checkpointed.spec.job.as_mut().unwrap().may_outlast_cluster = true;
        let mut short = waiting.clone();
        short.spec.demand.walltime.0 = gleaner_units::Duration::from_secs(100);
        let cases = [
            (&short, Some(&active), 900, "asks"),
            (&short, Some(&active), 901, "NotEnoughTimeLeft"),
            (&waiting, None, 0, "NoVirtualCluster"),
            (&waiting, Some(&pending), 0, "VirtualClusterNotActive"),
            (&waiting, Some(&running), 0, "InvalidSpec"),
            (&checkpointed, Some(&active), 999, "asks"),
            (&running, Some(&active), 999, "holds"),
            (&running, Some(&active), 1000, "VirtualClusterEnded"),
            (&running, None, 0, "VirtualClusterEnded"),
        ];
        for (job, parent, second, expected) in cases {
            assert_eq!(at(job, parent, second), expected);
        }
    }
}
