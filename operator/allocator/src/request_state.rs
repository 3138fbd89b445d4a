//! The state of one VirtualCluster's request, before any plan is made.

use gleaner_common::{clock::instant, settings::LevelLabel};
use gleaner_crds::{ClusterPhase, Grant, HostsWanted, StartEstimate, VirtualCluster};
use gleaner_planner::PATIENCE;
use gleaner_units::Instant;
use kube::ResourceExt;

use crate::{decision::Decision, request::request};

#[derive(Debug, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "none is kept")]
pub enum RequestState<'a> {
    Granted(&'a Grant),
    Queued,
    /// The request is decided without the planner.
    Inactive(Decision),
    /// The final status has been written.
    Closed,
}

impl<'a> RequestState<'a> {
    /// `parent` is the standing cluster in which the job asks to run, if that cluster exists.
    pub fn of(
        cluster: &'a VirtualCluster,
        parent: Option<&VirtualCluster>,
        levels: &[LevelLabel],
        now: Instant,
    ) -> Self {
        let grant = cluster.grant().filter(|grant| grant.serial == next_serial(cluster));
        let answered = cluster.status.as_ref().map(|status| status.summary.observed_generation);
        let is_answered = answered == Some(cluster.metadata.generation);
        match cluster.spec.job.as_ref().map(|job| job.wants) {
            None if matches!(cluster.phase(), ClusterPhase::Ended | ClusterPhase::Refused) => {
                return Self::Closed;
            }
            None if starts_in_the_past(cluster) => {
                let message = "Its startAt had passed when it was applied.".to_owned();
                return Self::Inactive(Decision::Refused {
                    reason: "InThePast",
                    message,
                    earliest: None,
                });
            }
            None if is_over(cluster, now) => return Self::Inactive(Decision::Ended),
            Some(HostsWanted::Never) => return Self::Inactive(Decision::Ended),
            Some(HostsWanted::Later) => return Self::Inactive(Decision::Suspended),
            Some(HostsWanted::Now) if cluster.phase() == ClusterPhase::Refused && is_answered => {
                return Self::Closed;
            }
            None | Some(HostsWanted::Now) => {}
        }
        let without_standing_cluster = cluster
            .inside()
            .and_then(|name| without_standing_cluster(name, parent, grant.is_some(), now));
        let is_final = matches!(without_standing_cluster, Some(Decision::Refused { .. }));
        let too_long = parent
            .filter(|_| grant.is_none() && !is_final)
            .and_then(|parent| too_long(cluster, parent, now));
        match (too_long.or(without_standing_cluster), grant) {
            (Some(decision), _) => Self::Inactive(decision),
            (None, Some(grant)) => Self::Granted(grant),
            (None, None) => request(cluster, levels)
                .map_or_else(|cause| Self::Inactive(Decision::invalid(&cause)), |_| Self::Queued),
        }
    }
}

/// Returns the decision for a job whose standing cluster has no hosts for it.
fn without_standing_cluster(
    name: &str,
    parent: Option<&VirtualCluster>,
    is_running: bool,
    now: Instant,
) -> Option<Decision> {
    let ended = |what| {
        let message = format!("Its VirtualCluster {name} {what}.");
        Some(Decision::Refused { reason: "VirtualClusterEnded", message, earliest: None })
    };
    match parent {
        Some(parent) if parent.spec.job.is_some() => {
            Some(Decision::invalid(&format!("virtualCluster: {name} belongs to another job")))
        }
        Some(parent) if parent.phase() == ClusterPhase::Refused => ended("was refused"),
        Some(parent) if parent.phase() == ClusterPhase::Ended || is_over(parent, now) => {
            ended("has ended")
        }
        Some(parent) if parent.grant().is_some() => None,
        _ if is_running => ended("was deleted"),
        Some(parent) => {
            let planned_start =
                parent.status.as_ref().and_then(|status| status.prospect.planned_start.clone());
            let prospect = StartEstimate { planned_start, ..StartEstimate::default() };
            let message = format!("Waiting for its VirtualCluster {name} to begin.");
            Some(Decision::Waiting { reason: "VirtualClusterNotActive", message, prospect })
        }
        None => Some(Decision::waiting(
            "NoVirtualCluster",
            format!("There is no VirtualCluster {name} in its namespace."),
        )),
    }
}

/// Refuses a job that would be killed at the end of its standing cluster, and so lose its work.
fn too_long(cluster: &VirtualCluster, parent: &VirtualCluster, now: Instant) -> Option<Decision> {
    cluster.spec.job.as_ref().filter(|job| !job.may_outlast_cluster)?;
    let (walltime, whole) = (cluster.spec.demand.walltime.0, parent.spec.demand.walltime.0);
    let left = end(parent).map_or(whole, |end| end.since(now).min(whole));
    (walltime > left).then(|| Decision::Refused {
        reason: "NotEnoughTimeLeft",
        message: format!(
            "Its walltime is {walltime}, and its VirtualCluster {} has only {left} left. \
            Give it a shorter walltime, or checkpoints.",
            parent.name_any()
        ),
        earliest: None,
    })
}

/// The serial of the grant that the cluster holds or waits for.
pub fn next_serial(cluster: &VirtualCluster) -> u32 {
    cluster.spec.job.as_ref().map_or(0, |job| job.released) + 1
}

/// Returns when a standing cluster ends. A job's cluster has no fixed end, because the job releases its grant.
pub fn end(cluster: &VirtualCluster) -> Option<Instant> {
    let reserved =
        cluster.spec.start_at.as_ref().map(|start| instant(start) + cluster.spec.demand.walltime.0);
    cluster
        .grant()
        .map(|grant| instant(&grant.ends_at))
        .or(reserved)
        .filter(|_| cluster.spec.job.is_none())
}

fn is_over(cluster: &VirtualCluster, now: Instant) -> bool {
    end(cluster).is_some_and(|end| end <= now)
}

/// Allows `PATIENCE` of delay, because a reservation that a script makes for "now" arrives a little late.
fn starts_in_the_past(cluster: &VirtualCluster) -> bool {
    let times = cluster.spec.start_at.as_ref().zip(cluster.metadata.creation_timestamp.as_ref());
    times.is_some_and(|(start, applied)| instant(start) + PATIENCE < instant(applied))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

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
        match RequestState::of(
            cluster,
            parent,
            &["room=r".parse().unwrap()],
            Instant::from_unix(second),
        ) {
            RequestState::Granted(_) => "holds",
            RequestState::Queued => "asks",
            RequestState::Closed => "closed",
            RequestState::Inactive(
                Decision::Refused { reason, .. } | Decision::Waiting { reason, .. },
            ) => reason,
            RequestState::Inactive(Decision::Suspended) => "suspended",
            RequestState::Inactive(Decision::Ended) => "ended",
            RequestState::Inactive(other) => panic!("{other:?}"),
        }
    }

    #[test]
    fn a_job_holds_its_grant_until_it_gives_it_back() {
        let cases = [
            ("Now", 0, "holds"),
            ("Now", 1, "asks"),
            ("Later", 0, "suspended"),
            ("Never", 1, "ended"),
        ];
        for (wants, released, expected) in cases {
            assert_eq!(at(&granted(&of_job(wants, released, None)), None, 5000), expected);
        }
    }

    #[test]
    fn a_cluster_of_its_own_ends_with_its_grant_and_stays_ended() {
        let mut cluster = granted(&json!({}));
        assert_eq!([999, 1000].map(|second| at(&cluster, None, second)), ["holds", "ended"]);
        cluster.status = Decision::Ended.changed_status(&cluster);
        assert_eq!(at(&cluster, None, 1001), "closed");
    }

    #[test]
    fn a_job_that_asks_again_after_a_refusal_is_answered_again() {
        let (mut job, parent) = (granted(&of_job("Now", 0, Some("home"))), granted(&json!({})));
        job.status = Decision::invalid("").changed_status(&job);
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
