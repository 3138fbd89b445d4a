//! VirtualCluster: the allocator's only kind of request.

use gleaner_units::Credits;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Appetite, Demand, DurationField, Kept, Prospect, Summary, Written};

/// The hosts that are wanted, and for how long.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "gleaner.dev",
    version = "v1",
    kind = "VirtualCluster",
    doc = "A place in the queue for desktops, and then the desktops granted. Each HarvestJob has one.",
    namespaced,
    status = "VirtualClusterStatus",
    category = "gleaner",
    shortname = "vc",
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(name = "Hosts", type_ = "integer", json_path = ".spec.hosts"),
    printcolumn(name = "Planned", type_ = "string", json_path = ".status.plannedStart"),
    printcolumn(name = "Ends", type_ = "string", json_path = ".status.grant.endsAt"),
    printcolumn(name = "Reason", type_ = "string", json_path = ".status.reason"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Message", type_ = "string", json_path = ".status.message", priority = "1")
)]
#[serde(rename_all = "camelCase")]
pub struct VirtualClusterSpec {
    #[serde(flatten)]
    pub demand: Demand,
    /// Makes it a reservation for this time, such as "2027-03-01T19:00:00Z",
    /// which is confirmed or refused at once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start_at: Option<Time>,
    /// The image that `gleaner shell` and `gleaner exec` run on its hosts. Those that hold it are preferred.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1024), pattern(r"^\S+$"))]
    pub image: Option<String>,
    /// Set by the operator alone, on the VirtualCluster of a HarvestJob. One
    /// without it holds its hosts for its walltime, for the jobs that name it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<JobClaim>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JobClaim {
    /// When the job was applied, which is its place in the queue.
    pub submitted_at: Time,
    /// Orders the jobs that were applied within one second.
    pub sequence: i64,
    /// Whether the job wants hosts now, later or never again.
    pub wants: JobWish,
    /// The job has finished with every grant up to this serial.
    pub released: u32,
    /// The standing VirtualCluster whose hosts the job uses.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inside: Option<String>,
    /// Hosts that hold this image are preferred.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// The job's `runAsUser`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<u32>,
    /// Whether the job starts even if its walltime outlasts its standing VirtualCluster, as one with checkpoints does.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub may_outlast_cluster: bool,
    /// What the job's files and scripts may take, beyond its walltime.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub overhead: Option<DurationField>,
    /// What its own scripts may take beyond their default timeouts. A limit on walltime counts it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub extra_time: Option<DurationField>,
    /// Of a job with checkpoints, the longest that it runs from one to the next.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interval: Option<DurationField>,
    /// What its checkpoint keeps.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kept: Option<Kept>,
    /// Makes it a sweep's, whose hosts come and go.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub appetite: Option<Appetite>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum JobWish {
    Now,
    Later,
    Never,
}

/// The allocator's answer.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct VirtualClusterStatus {
    /// Reserved until its `startAt`, and Active while it holds hosts. Refused
    /// means that the spec cannot be used, or the reservation cannot be had.
    pub phase: ClusterPhase,
    #[serde(flatten)]
    pub summary: Summary,
    #[serde(flatten)]
    pub prospect: Prospect,
    /// Of a reservation that is refused, the earliest `startAt` from then on that would have worked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub earliest_start: Option<Time>,
    /// The hosts that it holds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grant: Option<Grant>,
    /// The credits that it has been charged so far, if any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<Written<Credits>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ClusterPhase {
    #[default]
    Pending,
    Reserved,
    Active,
    Ended,
    Refused,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Grant {
    /// Counts this cluster's grants from 1. A job's attempt has the same number.
    pub serial: u32,
    /// The hosts, of which neighbours stand together.
    pub host_names: Vec<String>,
    /// When the hosts are due back. A job's grant is extended while nothing else needs them.
    /// A sweep has its first host until then, and any host for as long as nothing else needs it.
    pub ends_at: Time,
    /// What the hosts together cost an hour when they were granted, unless they were free.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub price: Option<Written<Credits>>,
    /// Of a sweep, the hosts that get no more tasks, because they are too dear or its money is running out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub draining: Vec<String>,
}

impl Grant {
    pub fn new(serial: u32, host_names: Vec<String>, ends_at: Time) -> Self {
        Self { serial, host_names, ends_at, price: None, draining: Vec::new() }
    }
}

impl VirtualCluster {
    pub fn phase(&self) -> ClusterPhase {
        self.status.as_ref().map(|status| status.phase).unwrap_or_default()
    }

    /// The name of the standing cluster that its job runs in.
    pub fn inside(&self) -> Option<&str> {
        self.spec.job.as_ref()?.inside.as_deref()
    }

    /// Its own, or its job's.
    pub fn image(&self) -> Option<&str> {
        self.spec.image.as_deref().or_else(|| self.spec.job.as_ref()?.image.as_deref())
    }

    pub fn appetite(&self) -> Option<&Appetite> {
        self.spec.job.as_ref()?.appetite.as_ref()
    }

    pub fn grant(&self) -> Option<&Grant> {
        self.status.as_ref()?.grant.as_ref()
    }
}
