//! What one VirtualCluster asks for, in the planner's terms.

use gleaner_common::{clock::instant, settings::LevelLabel, wording};
use gleaner_crds::{ClusterPhase, JobClaim, Sharing, VirtualCluster};
use gleaner_planner::{Kind, Level, Namespace, Request, Ticket};
use gleaner_units::{Duration, Instant};
use kube::ResourceExt;

/// The time that a job's grant allows for pulling the image and starting, on top of the walltime.
pub const STAGING: Duration = Duration::from_mins(2);
/// The time that a sweep needs on a new host before its first task begins.
const SWEEP_START: Duration = Duration::from_secs(10);

/// Builds the planner's request, except for the host selection, the preferred hosts, the risk and the remaining budget.
pub fn request(cluster: &VirtualCluster, levels: &[LevelLabel]) -> Result<Request, String> {
    let (spec, demand) = (&cluster.spec, &cluster.spec.demand);
    let level = |name: &String| {
        levels.iter().position(|level| level.name == *name).map(Level).ok_or_else(|| {
            let known: Vec<_> = levels.iter().map(|level| &level.name).collect();
            format!("placement.within: {name:?} is none of the levels {}", wording::list(&known))
        })
    };
    let kind = match (&spec.job, &spec.start_at, demand.sharing) {
        (Some(JobClaim { elastic: Some(elastic), overhead, .. }), ..) => Kind::Elastic {
            wanted: elastic.wanted.min(demand.hosts.unwrap_or(u32::MAX)) as usize,
            is_owed: elastic.is_owed,
            gap: SWEEP_START
                + overhead.map(|time| time.0).unwrap_or_default()
                + work_at_risk(cluster).unwrap_or_default(),
        },
        (Some(_), _, Sharing::Exclusive) => Kind::Exclusive,
        (Some(_), _, Sharing::Shared) => Kind::Shared,
        (None, None, _) => Kind::Standing,
        (None, Some(start), _) => Kind::Reservation {
            start: instant(start),
            is_confirmed: cluster.phase() != ClusterPhase::Pending,
        },
    };
    let kept = spec.job.as_ref().and_then(|job| job.kept);
    let (hosts, left) = match (kept, cluster.elastic().and(work_at_risk(cluster))) {
        (_, Some(task)) => {
            (1..=1, (task + Duration::from_secs(task.as_secs() / 4)).min(demand.walltime.0))
        }
        (Some(kept), _) => (
            kept.hosts as usize..=kept.hosts as usize,
            demand.walltime.0.saturating_sub(kept.work.0),
        ),
        (None, None) => (demand.fewest_hosts()..=demand.most_hosts(), demand.walltime.0),
    };
    let longest = left + overhead(cluster);
    Ok(Request {
        namespace: Namespace(digest(cluster.metadata.namespace.as_deref())),
        hosts,
        resources: demand.checked_resources().map_err(|cause| cause.to_string())?,
        duration: shortest_useful_grant(cluster).map_or(longest, |shortest| shortest.min(longest)),
        longest,
        within: demand.placement.within.as_ref().map(level).transpose()?,
        link: demand.placement.link(),
        bisection: demand.placement.min_bisection.map(|it| it.0),
        kind,
        walltime: walltime(cluster),
        deadline: demand.deadline.as_ref().map(instant),
        work_left: cluster
            .elastic()
            .and_then(|it| it.work_seconds)
            .map(|it| Duration::from_secs(it.unsigned_abs())),
        ..Request::new(1, Duration::default())
    })
}

/// Returns the walltime that counts against a policy's limit, which includes the job's extra time.
pub fn walltime(cluster: &VirtualCluster) -> Duration {
    let extra = cluster.spec.job.as_ref().and_then(|job| job.extra_time);
    cluster.spec.demand.walltime.0 + extra.map(|time| time.0).unwrap_or_default()
}

fn overhead(cluster: &VirtualCluster) -> Duration {
    let own = |job: &JobClaim| STAGING + job.overhead.map(|time| time.0).unwrap_or_default();
    cluster.spec.job.as_ref().map(own).unwrap_or_default()
}

/// Returns the most work that an interruption loses: one task, or one checkpoint interval. None means that all work is lost.
pub fn work_at_risk(cluster: &VirtualCluster) -> Option<Duration> {
    let task = cluster.elastic().map(|elastic| {
        Duration::from_secs(elastic.task_seconds.into()).min(cluster.spec.demand.walltime.0)
    });
    cluster.spec.job.as_ref()?.interval.map(|time| time.0).into_iter().chain(task).min()
}

/// Returns the shortest grant in which a job with checkpoints saves any work.
pub fn shortest_useful_grant(cluster: &VirtualCluster) -> Option<Duration> {
    Some(cluster.spec.job.as_ref()?.interval?.0 + overhead(cluster))
}

/// Returns the cluster's place in the queue. Tickets sort by arrival, and no interruption or restart changes them.
pub fn ticket(cluster: &VirtualCluster) -> Ticket {
    let Some(job) = &cluster.spec.job else {
        let arrived = cluster.creation_timestamp().map_or(Instant::NEVER, |time| instant(&time));
        return Ticket { arrived, sequence: digest(cluster.metadata.uid.as_deref()) | 1 << 63 };
    };
    Ticket { arrived: instant(&job.submitted_at), sequence: job.sequence.unsigned_abs() }
}

pub fn digest(text: Option<&str>) -> u64 {
    let hash = blake3::hash(text.unwrap_or_default().as_bytes());
    hash.as_bytes().first_chunk().copied().map_or(0, u64::from_le_bytes)
}
