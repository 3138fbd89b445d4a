//! Where one VirtualCluster stands, and the status that answers it.

use gleaner_crds::{
    ClusterPhase, ConditionType, Grant, JobWish, VirtualCluster, VirtualClusterStatus,
};
use gleaner_planner::Level;
use gleaner_units::{Duration, Instant, Resources};
use jiff::Timestamp;
use kube::ResourceExt;

use super::wish::Wish;
use crate::{clock::instant, settings::LevelLabel, words};

/// What a job's grant allows for pulling the image and starting, beyond its walltime.
const STAGING: Duration = Duration::from_mins(2);

#[derive(Debug, PartialEq)]
pub enum Standing<'a> {
    Holds(&'a Grant),
    Asks(Ask<'a>),
    /// It needs no plan.
    Rests(Answer),
}

/// A demand that has been checked.
#[derive(Debug, PartialEq)]
pub struct Ask<'a> {
    pub hosts: usize,
    pub resources: Resources,
    pub duration: Duration,
    pub wish: Wish<'a>,
    pub within: Option<Level>,
}

#[derive(Debug, PartialEq)]
pub enum Answer {
    Granted(Grant),
    Waiting { reason: &'static str, message: String },
    Released,
    Suspended,
    Ended,
    Invalid(String),
}

impl<'a> Standing<'a> {
    pub fn of(cluster: &'a VirtualCluster, levels: &[LevelLabel], now: Instant) -> Self {
        let has_ended = cluster.status.as_ref().is_some_and(|s| s.phase == ClusterPhase::Ended);
        let wants = match &cluster.spec.job {
            Some(job) => job.wants,
            None if has_ended || expiry(cluster).is_some_and(|end| end <= now) => JobWish::Never,
            None => JobWish::Now,
        };
        match (wants, cluster.grant()) {
            (JobWish::Never, _) => Self::Rests(Answer::Ended),
            (JobWish::Later, _) => Self::Rests(Answer::Suspended),
            (JobWish::Now, Some(grant)) if grant.serial == next_serial(cluster) => {
                Self::Holds(grant)
            }
            (JobWish::Now, _) => match ask(cluster, levels) {
                Ok(ask) => Self::Asks(ask),
                Err(cause) => Self::Rests(Answer::Invalid(cause)),
            },
        }
    }
}

fn ask<'a>(cluster: &'a VirtualCluster, levels: &[LevelLabel]) -> Result<Ask<'a>, String> {
    let demand = &cluster.spec.demand;
    let level = |name: &String| {
        levels.iter().position(|level| level.name == *name).map(Level).ok_or_else(|| {
            let known: Vec<_> = levels.iter().map(|level| &level.name).collect();
            format!("placement.within: {name:?} is none of the levels {}", words::list(&known))
        })
    };
    let staging = if cluster.spec.job.is_some() { STAGING } else { Duration::default() };
    Ok(Ask {
        hosts: demand.hosts as usize,
        resources: demand.checked_resources().map_err(|cause| cause.to_string())?,
        duration: demand.walltime.0 + staging,
        wish: Wish::of(&demand.placement),
        within: demand.placement.within.as_ref().map(level).transpose()?,
    })
}

/// The serial of the grant that the cluster holds or waits for.
pub fn next_serial(cluster: &VirtualCluster) -> u32 {
    cluster.spec.job.as_ref().map_or(0, |job| job.released) + 1
}

/// When its grant ends by itself. A job's does not: the job gives it back.
pub fn expiry(cluster: &VirtualCluster) -> Option<Instant> {
    cluster.grant().filter(|_| cluster.spec.job.is_none()).map(|grant| instant(&grant.ends_at))
}

/// Sorts in order of arrival, which no interruption changes.
pub fn place_in_queue(cluster: &VirtualCluster) -> impl Ord + use<> {
    let arrival = match &cluster.spec.job {
        Some(job) => (Some(job.submitted_at.clone()), job.sequence),
        None => (cluster.creation_timestamp(), i64::MAX),
    };
    (arrival, cluster.namespace(), cluster.name_any())
}

/// Whether `status` differs from the cluster's only in its message.
pub fn is_rewording(cluster: &VirtualCluster, status: &VirtualClusterStatus) -> bool {
    cluster.status.as_ref().is_some_and(|before| {
        (&before.grant, &before.summary.reason, before.summary.observed_generation)
            == (&status.grant, &status.summary.reason, status.summary.observed_generation)
    })
}

impl Answer {
    /// The status that gives this answer, unless the cluster has it already.
    pub fn news_for(self, cluster: &VirtualCluster) -> Option<VirtualClusterStatus> {
        Some(self.status(cluster, Timestamp::now()))
            .filter(|new| cluster.status.as_ref() != Some(new))
    }

    fn status(self, cluster: &VirtualCluster, now: Timestamp) -> VirtualClusterStatus {
        use {
            ClusterPhase::{Active, Ended, Pending, Refused},
            ConditionType::{Ready, Reconciling, Stalled},
        };
        let (phase, condition, reason, message) = match &self {
            Self::Granted(grant) => {
                (Active, Ready, "Granted", format!("It holds {}.", words::list(&grant.host_names)))
            }
            Self::Waiting { reason, message } => (Pending, Reconciling, *reason, message.clone()),
            Self::Released => (Pending, Reconciling, "Queued", "Waiting for hosts again.".into()),
            Self::Suspended => (Pending, Ready, "Suspended", "Its job wants no hosts now.".into()),
            Self::Ended => (Ended, Ready, "Ended", "It needs no more hosts.".into()),
            Self::Invalid(cause) => (Refused, Stalled, "InvalidSpec", format!("{cause}.")),
        };
        let before = cluster.status.clone().unwrap_or_default().summary;
        let generation = cluster.metadata.generation;
        let summary = before.followed_by(generation, &[condition], (reason, &message), now);
        let grant = if let Self::Granted(grant) = self { Some(grant) } else { None };
        VirtualClusterStatus { phase, summary, grant }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    /// A cluster with this spec, whose first grant ends at second 100.
    fn granted(spec: &Value) -> VirtualCluster {
        let grant = json!({"serial": 1, "hostNames": ["a"], "endsAt": "1970-01-01T00:01:40Z"});
        let status = json!({"phase": "Active", "grant": grant});
        from_value(json!({"metadata": {}, "spec": spec, "status": status})).unwrap()
    }

    fn of_job(wants: &str, released: u32) -> Value {
        let time = "1970-01-01T00:00:00Z";
        json!({"job": {"submittedAt": time, "sequence": 1, "wants": wants, "released": released}})
    }

    fn at(cluster: &VirtualCluster, second: i64) -> Standing<'_> {
        Standing::of(cluster, &["room=r".parse().unwrap()], Instant::from_unix(second))
    }

    #[test]
    fn a_job_holds_its_grant_until_it_gives_it_back() {
        assert!(matches!(at(&granted(&of_job("Now", 0)), 500), Standing::Holds(_)));
        assert!(matches!(at(&granted(&of_job("Now", 1)), 0), Standing::Asks(_)));
        assert_eq!(at(&granted(&of_job("Later", 0)), 0), Standing::Rests(Answer::Suspended));
        assert_eq!(at(&granted(&of_job("Never", 1)), 0), Standing::Rests(Answer::Ended));
    }

    #[test]
    fn a_cluster_of_its_own_ends_with_its_grant_and_stays_ended() {
        let mut cluster = granted(&json!({}));
        assert!(matches!(at(&cluster, 99), Standing::Holds(_)));
        assert_eq!(at(&cluster, 100), Standing::Rests(Answer::Ended));
        cluster.status = Some(Answer::Ended.status(&cluster, Timestamp::UNIX_EPOCH));
        assert_eq!(at(&cluster, 101), Standing::Rests(Answer::Ended));
    }

    #[test]
    fn a_held_grant_is_stated_again_only_for_a_new_generation() {
        let mut cluster = granted(&of_job("Now", 0));
        let again = |cluster: &VirtualCluster| {
            Answer::Granted(cluster.grant().unwrap().clone()).news_for(cluster)
        };
        cluster.status = again(&cluster);
        assert_eq!(again(&cluster), None);
        cluster.metadata.generation = Some(2);
        assert!(!is_rewording(&cluster, &again(&cluster).unwrap()));
    }

    #[test]
    fn an_unknown_level_is_named() {
        let mut cluster = granted(&json!({"placement": {"within": "rack"}}));
        cluster.status = None;
        let cause = r#"placement.within: "rack" is none of the levels room"#;
        assert_eq!(at(&cluster, 0), Standing::Rests(Answer::Invalid(cause.into())));
    }
}
