//! A job's VirtualCluster, which is its place in the queue.

use gleaner_crds::{
    ClusterPhase, Demand, ElasticDemand, Grant, HarvestJob, HarvestJobStatus, HostsWanted,
    JobClaim, Scripts, StartEstimate, Summary, VirtualCluster, VirtualClusterSpec, Written,
    names::EXPIRED,
};
use gleaner_informers::{
    cache::version,
    informers::Informers,
    metadata::{is_owned_by, key_in_namespace_of},
};
use gleaner_protocol::layout;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::{ResourceExt, runtime::reflector::ObjectRef};

use super::duties;

/// The state of a job's VirtualCluster.
#[derive(Debug)]
pub enum Claim<'a> {
    Missing,
    /// A VirtualCluster that a user has created already has the job's name.
    NameTaken,
    /// The allocator has not yet answered the job's current request. Holds the existing grant, if there is one.
    Unanswered(Option<&'a Grant>),
    Waiting(&'a Summary, &'a StartEstimate),
    Refused(&'a Summary),
    Granted(&'a Grant, &'a StartEstimate),
    /// The grant has run out, and the hosts are needed for other work or are about to close.
    Expired(&'a Summary),
}

impl<'a> Claim<'a> {
    pub fn of(job: &HarvestJob, site: &Scripts, cluster: Option<&'a VirtualCluster>) -> Self {
        let cluster = match cluster {
            Some(cluster) if cluster.spec.job.is_none() => return Self::NameTaken,
            Some(cluster) if is_owned_by(cluster, job) => cluster,
            _ => return Self::Missing,
        };
        let status = cluster.status.as_ref().filter(|status| {
            cluster.spec == spec(job, site, Some(cluster))
                && status.summary.observed_generation == cluster.metadata.generation
        });
        match (status, cluster.grant()) {
            (None, grant) => Self::Unanswered(grant),
            (Some(status), Some(_)) if status.summary.reason == EXPIRED => {
                Self::Expired(&status.summary)
            }
            (Some(status), Some(grant)) => Self::Granted(grant, &status.prospect),
            (Some(status), None) if status.phase == ClusterPhase::Refused => {
                Self::Refused(&status.summary)
            }
            (Some(status), None) => Self::Waiting(&status.summary, &status.prospect),
        }
    }

    /// Whether the job still holds the grant of this attempt.
    pub fn covers(&self, attempt: u32) -> bool {
        matches!(self, Self::Granted(grant, _) | Self::Unanswered(Some(grant)) if grant.serial == attempt)
    }
}

pub fn key(job: &HarvestJob) -> ObjectRef<VirtualCluster> {
    key_in_namespace_of(job, &job.name_any())
}

/// Returns the spec that the job's VirtualCluster should have. An arrival time that is already recorded is kept.
pub fn spec(
    job: &HarvestJob,
    site: &Scripts,
    existing: Option<&VirtualCluster>,
) -> VirtualClusterSpec {
    let before = existing.and_then(|cluster| cluster.spec.job.as_ref());
    let (submitted_at, sequence) = match before {
        Some(claim) => (claim.submitted_at.clone(), claim.sequence),
        None => arrival(job),
    };
    let (phase, attempts) = (job.phase(), job.status.as_ref().map_or(0, |status| status.attempts));
    let is_backing_off = job.status.as_ref().is_some_and(|status| status.resting_until.is_some())
        && !phase.holds_hosts();
    let files = job.status.as_ref().map(|status| &status.files);
    // A job that is cancelled keeps its hosts until they have stored its outputs.
    let is_over = phase.is_final() || (job.spec.cancel && !phase.holds_hosts());
    let wants = match (is_over, job.spec.suspend || is_backing_off || !is_ready_to_queue(job)) {
        (true, _) => HostsWanted::Never,
        (false, true) => HostsWanted::Later,
        (false, false) => HostsWanted::Now,
    };
    // A sweep has one grant, whose hosts change.
    let released = if job.spec.sweep.is_some() {
        0
    } else {
        attempts.saturating_sub(phase.holds_hosts().into())
    };
    // A live attempt's checkpoints affect only the next attempt, so these values are frozen while the job holds hosts.
    let (overhead, kept) = match before.filter(|_| phase.holds_hosts()) {
        Some(claim) => (claim.overhead, claim.kept),
        None => (
            Some(Written(duties::overhead(job, site))).filter(|time| time.0.as_secs() > 0),
            files.and_then(|files| Some(files.checkpoint.as_ref()?.kept)),
        ),
    };
    let claim = JobClaim {
        submitted_at,
        sequence,
        wants,
        released,
        inside: job.spec.virtual_cluster.clone(),
        image: Some(job.spec.container.image.clone()),
        user: job.spec.container.run_as_user,
        may_outlast_cluster: job.spec.virtual_cluster.is_some() && may_outlast_cluster(job),
        overhead,
        extra_time: Some(Written(job.spec.scripts.extra_time()))
            .filter(|time| time.0.as_secs() > 0),
        interval: job.spec.files.checkpoint.as_ref().map(|it| Written(it.every.0 + it.grace.0)),
        kept,
        elastic: job
            .spec
            .sweep
            .as_ref()
            .map(|_| before.and_then(|claim| claim.elastic.clone()).unwrap_or_default()),
    };
    let min_hosts = if job.spec.sweep.is_some() { Some(1) } else { job.spec.demand.min_hosts };
    VirtualClusterSpec {
        image: None,
        demand: Demand { min_hosts, ..job.spec.demand.clone() },
        start_at: None,
        job: Some(claim),
    }
}

/// Whether the job loses little or nothing when its standing cluster ends before its walltime does.
fn may_outlast_cluster(job: &HarvestJob) -> bool {
    // The job behind `gleaner shell` ends by itself just before the cluster does.
    let is_shell =
        job.spec.container.command.first().is_some_and(|program| program == layout::SESSION);
    job.spec.files.checkpoint.is_some() || job.spec.sweep.is_some() || is_shell
}

/// Whether the job's status shows that its dependencies, inputs, store and tasks are ready, so that it can ask for hosts.
fn is_ready_to_queue(job: &HarvestJob) -> bool {
    let (spec, status) = (&job.spec, job.status.as_ref());
    (spec.after.is_empty() || status.is_some_and(|status| status.eligible_time.is_some()))
        && (spec.files.inputs.is_empty()
            || status.is_some_and(|status| status.files.inputs.is_some()))
        && status.is_none_or(|status| !status.files.waits_for_store)
        && (spec.sweep.is_none() || status.is_some_and(|status| status.sweep.tasks.is_some()))
}

/// Returns the job's position in the order of arrival. Creation times are whole seconds, so the resource version breaks ties.
pub fn arrival(job: &HarvestJob) -> (Time, i64) {
    let created = job.creation_timestamp().unwrap_or(Time(Timestamp::UNIX_EPOCH));
    (created, version(job).try_into().unwrap_or(i64::MAX))
}

/// Returns the job's status with the cost from its VirtualCluster, if the cost has changed. A sweep that holds hosts is skipped,
/// because its cost goes into its throttled status writes.
pub fn with_cost(informers: &Informers, job: &HarvestJob) -> Option<HarvestJobStatus> {
    let status =
        job.status.as_ref().filter(|it| job.spec.sweep.is_none() || !it.phase.holds_hosts())?;
    let own = informers.clusters.get(&key(job)).filter(|own| is_owned_by(&**own, job))?;
    let cost = own.status.as_ref()?.cost.filter(|&cost| status.cost != Some(cost))?;
    Some(HarvestJobStatus { cost: Some(cost), ..status.clone() })
}

/// Updates the spec of the job's VirtualCluster from the job's status, which tells the allocator what the job needs.
pub async fn update(
    informers: &Informers,
    site: &Scripts,
    job: &HarvestJob,
    appetite: Option<ElasticDemand>,
) -> kube::Result<()> {
    let own = informers.clusters.get(&key(job)).filter(|own| is_owned_by(&**own, job));
    let Some(own) = own else { return Ok(()) };
    let mut spec = spec(job, site, Some(&own));
    if let Some(claim) = spec.job.as_mut().filter(|_| appetite.is_some()) {
        claim.elastic = appetite;
    }
    if spec != own.spec {
        informers.clusters.replace(&VirtualCluster { spec, ..(*own).clone() }).await?;
    }
    Ok(())
}
