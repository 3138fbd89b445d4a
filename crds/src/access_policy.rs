//! AccessPolicy: the limits on the jobs of selected namespaces.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{CreditsField, DurationField, Hours, Selector, Summary, field::not_zero};

/// The namespaces that the policy applies to, and the limits on each.
#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "gleaner.dev",
    version = "v1",
    kind = "AccessPolicy",
    plural = "accesspolicies",
    doc = "The limits, share and allowance of namespaces. With none at all there are no limits; with any, a namespace that none selects gets nothing.",
    status = "AccessPolicyStatus",
    category = "gleaner",
    printcolumn(name = "Priority", type_ = "integer", json_path = ".spec.priority"),
    printcolumn(name = "Weight", type_ = "number", json_path = ".spec.weight"),
    printcolumn(name = "Namespaces", type_ = "integer", json_path = ".status.namespaces"),
    printcolumn(name = "Reason", type_ = "string", json_path = ".status.reason"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Message", type_ = "string", json_path = ".status.message", priority = "1")
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.timeZone) || !has(self.periods) || size(self.periods) == 0",
    "fieldPath": ".timeZone",
    "message": "is required with periods",
}]))]
pub struct AccessPolicySpec {
    /// Selects the namespaces by label. By default, all namespaces.
    #[serde(default, skip_serializing_if = "Selector::is_empty")]
    pub namespace_selector: Selector,
    /// If several policies select a namespace, only the highest priority applies. Ties go to the first policy by name.
    #[serde(default)]
    pub priority: i32,
    /// Selects the desktops that the namespaces may use, by node label. By default, all desktops.
    #[serde(default, skip_serializing_if = "Selector::is_empty")]
    pub host_selector: Selector,
    /// Selects desktops on which these namespaces take precedence. Jobs of other namespaces get no promised start on these
    /// desktops, and start there only while no job of these namespaces is waiting for them.
    pub first_call: Option<Selector>,
    /// The limits for each namespace separately. An omitted field means no limit.
    #[serde(default)]
    pub limits: Limits,
    /// The time zone of `periods` and `allowance`, such as Europe/Paris. The allowance uses UTC by default.
    #[schemars(length(min = 1, max = 64))]
    pub time_zone: Option<String>,
    /// Different limits for certain hours. Where periods overlap, the first applies.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub periods: Vec<Period>,
    /// Each namespace's fair share when desktops are contended. Twice the weight gets twice the host-hours.
    #[serde(default = "one")]
    // The lower bound is a CEL rule, because a `minimum` is truncated when the value is an integer, which would let 0 pass.
    #[schemars(range(max = 1_000_000), extend("x-kubernetes-validations" = [{"rule": "self >= 0.001", "message": "must be at least 0.001"}]))]
    pub weight: f64,
    /// The credits that each namespace may spend. By default, unlimited.
    pub allowance: Option<Allowance>,
    /// The images that jobs may run; by default, any. An entry that ends in `*` is a prefix of the full image name, as in
    /// `docker.io/library/*`.
    #[schemars(length(max = 256), inner(length(min = 1, max = 1024), pattern(r"^[^*\s]*\*?$")))]
    pub images: Option<Vec<String>>,
    /// The values allowed for `runAsUser`, besides the default. Do not list the id of a desktop's account unless that account's
    /// user may see the jobs.
    #[schemars(length(max = 256))]
    pub user_ids: Option<Vec<UserIds>>,
    /// Where jobs may open connections to. Cluster requires a network plugin that enforces NetworkPolicies.
    #[serde(default)]
    pub egress: Egress,
}

fn one() -> f64 {
    1.0
}

#[skip_serializing_none]
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Limits {
    #[serde(flatten)]
    pub hosts: HostLimits,
    /// The most jobs that the namespace may have in the queue. Further jobs wait outside the queue.
    #[schemars(range(min = 1))]
    pub waiting_jobs: Option<u32>,
    /// The most hosts in one reservation. 0 forbids reservations.
    pub reservation_hosts: Option<u32>,
    /// How far ahead a reservation may begin, such as 7d.
    pub reservation_ahead: Option<DurationField>,
}

/// Limits that apply at every moment of a grant.
#[skip_serializing_none]
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HostLimits {
    /// The most hosts for one job or VirtualCluster.
    pub hosts_per_job: Option<u32>,
    /// The most hosts for all the namespace's jobs and VirtualClusters together.
    pub hosts_at_once: Option<u32>,
    /// The longest `walltime` for one job or VirtualCluster.
    #[schemars(transform = not_zero)]
    pub walltime: Option<DurationField>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Period {
    /// The hours in which the period applies.
    #[schemars(length(min = 1, max = 32))]
    pub hours: Vec<Hours>,
    /// The limits during these hours. An omitted field keeps its value from the policy's own `limits`.
    pub limits: HostLimits,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Allowance {
    /// The credits for each period. Unused credits are not carried over.
    pub credits: CreditsField,
    /// How often the allowance renews. It renews at midnight: daily, on Monday, or on the first of the month or the year.
    #[serde(default)]
    pub per: Per,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Per {
    Day,
    Week,
    #[default]
    Month,
    Year,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "self.from <= self.to",
    "message": "from must not be more than to",
}]))]
pub struct UserIds {
    /// The first user id in the range.
    pub from: u32,
    /// The last user id in the range.
    pub to: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Egress {
    #[default]
    Anywhere,
    Cluster,
}

/// What the policy applies to, and any problem with the policy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AccessPolicyStatus {
    #[serde(flatten)]
    pub summary: Summary,
    /// The number of namespaces that the policy applies to.
    pub namespaces: u32,
}
