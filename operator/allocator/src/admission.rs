//! Keeps requests out of the plan if their AccessPolicy forbids them at every hour.

use gleaner_common::{clock::instant, wording::count};
use gleaner_crds::{ClusterPhase, VirtualCluster};
use gleaner_policies::rules::{ResolvedPolicy, Rights};
use gleaner_units::Instant;

use crate::decision::Decision;

const TOO_MANY: &str = "TooManyWaiting";

/// Returns the decision for a cluster that its policy forbids to ask for hosts, or None if the cluster may ask.
/// `ahead` is the number of older requests from the same namespace in the queue.
pub fn refusal_by_policy(
    cluster: &VirtualCluster,
    rights: &Rights,
    ahead: usize,
    now: Instant,
) -> Option<Decision> {
    let is_reservation = cluster.spec.start_at.is_some();
    if is_reservation && cluster.phase() != ClusterPhase::Pending {
        return None;
    }
    let user = cluster.spec.job.as_ref().and_then(|job| job.user);
    let (reason, message) = match rights {
        Rights::Unlimited | Rights::Under(_) if let Err(why) = rights.user_id(user) => {
            ("UserNotAllowed", why)
        }
        Rights::Unlimited => return None,
        Rights::None => {
            ("NoAccess", "No AccessPolicy selects its namespace, so it gets no hosts.".to_owned())
        }
        Rights::Under(policy) => {
            let (reason, rule) = violated_rule(cluster, policy, ahead, now)?;
            (reason, format!("The AccessPolicy {} {rule}.", policy.name))
        }
    };
    Some(if is_reservation {
        Decision::Refused { reason, message, earliest: None }
    } else {
        Decision::waiting(reason, message)
    })
}

/// Whether the cluster counts towards its namespace's limit on waiting jobs.
/// A request for which no start could be planned does not count, so it blocks no other request.
pub fn counts_as_waiting(cluster: &VirtualCluster) -> bool {
    let is_unplannable = cluster.status.as_ref().is_some_and(|status| {
        status.prospect.planned_start.is_none()
            && ![TOO_MANY, "Released", "Suspended"].contains(&&*status.summary.reason)
    });
    is_queued(cluster) && !is_unplannable
}

fn is_queued(cluster: &VirtualCluster) -> bool {
    cluster.spec.start_at.is_none() && cluster.inside().is_none()
}

fn violated_rule(
    cluster: &VirtualCluster,
    policy: &ResolvedPolicy,
    ahead: usize,
    now: Instant,
) -> Option<(&'static str, String)> {
    let (job, limits) = (cluster.spec.job.as_ref(), &policy.spec.limits);
    if let Err(fault) = &policy.limits {
        return Some(("NoAccess", format!("cannot be read: {}", fault.cause)));
    }
    if let Some(rule) = job.and_then(|job| policy.forbids(job.image.as_deref()?)) {
        return Some(rule);
    }
    if let Some(start) = &cluster.spec.start_at {
        let hosts = cluster.spec.demand.most_hosts();
        if let Some(most) = limits.reservation_hosts.filter(|&most| hosts > most as usize) {
            return Some((
                "OverLimit",
                format!("allows a reservation at most {}", count(most as usize, "host")),
            ));
        }
        let most = limits.reservation_ahead.filter(|most| instant(start) > now + most.0)?;
        return Some(("OverLimit", format!("allows reservations at most {} ahead", most.0)));
    }
    let most = limits.waiting_jobs.filter(|&most| is_queued(cluster) && ahead >= most as usize)?;
    Some((
        TOO_MANY,
        format!(
            "allows {} in the queue; this one joins it in its turn",
            count(most as usize, "job")
        ),
    ))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use gleaner_crds::{AccessPolicy, names::DEFAULT_USER_ID};
    use gleaner_policies::horizon::horizon;
    use serde_json::{Value, from_value, json};

    use super::*;

    #[test]
    fn a_job_waits_and_a_reservation_is_refused_for_what_the_policy_forbids() {
        let now = Instant::from_unix(0);
        let limits = json!({"waitingJobs": 2, "reservationHosts": 3, "reservationAhead": "1d"});
        let spec = json!({"images": ["lab.local/*"], "userIds": [{"from": 1000, "to": 1999}], "limits": limits});
        let policy = AccessPolicy::new("p", from_value(spec).unwrap());
        let rights = Rights::Under(Arc::new(ResolvedPolicy::of(&policy, horizon(now))));
        let job = |image: &str, user: u32, inside: Value| {
            let claim = json!({"submittedAt": "1970-01-01T00:00:00Z", "sequence": 1, "wants": "Now", "released": 0, "image": image, "user": user, "inside": inside});
            json!({"job": claim})
        };
        let cases = [
            (job("lab.local/a", 1999, Value::Null), 1, ""),
            (job("a", 1000, json!("home")), 0, "waits: ImageNotAllowed"),
            (job("lab.local/a", 2000, Value::Null), 0, "waits: UserNotAllowed"),
            (job("lab.local/a", DEFAULT_USER_ID, Value::Null), 2, "waits: TooManyWaiting"),
            (job("lab.local/a", 1000, json!("home")), 2, ""),
            (json!({}), 2, "waits: TooManyWaiting"),
            (json!({"startAt": "1970-01-02T00:00:00Z", "hosts": 3}), 2, ""),
            (json!({"startAt": "1970-01-02T00:00:01Z"}), 0, "refused: OverLimit"),
            (json!({"startAt": "1970-01-01T01:00:00Z", "hosts": 4}), 0, "refused: OverLimit"),
        ];
        for (spec, ahead, expected) in cases {
            let cluster = VirtualCluster::new("x", from_value(spec.clone()).unwrap());
            let seen = match refusal_by_policy(&cluster, &rights, ahead, now) {
                Some(Decision::Waiting { reason, .. }) => format!("waits: {reason}"),
                Some(Decision::Refused { reason, .. }) => format!("refused: {reason}"),
                _ => String::new(),
            };
            assert_eq!(seen, expected, "{spec}");
        }
    }
}
