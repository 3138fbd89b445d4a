//! AccessPolicy: what the jobs of some namespaces may have.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{CreditsField, DurationField, Hours, Selector, Summary, field::not_zero};

/// Which namespaces the policy is for, and what each of them may have.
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
    /// The namespaces whose labels match. By default, all of them.
    #[serde(default, skip_serializing_if = "Selector::is_empty")]
    pub namespace_selector: Selector,
    /// Of the policies that select a namespace, the highest alone holds, and among equals the first by name.
    #[serde(default)]
    pub priority: i32,
    /// The desktops that they may use, by node labels. By default, all of them.
    #[serde(default, skip_serializing_if = "Selector::is_empty")]
    pub host_selector: Selector,
    /// The desktops on which they have first call. Others are promised none of
    /// these, and start there only while no job of these namespaces waits for them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_call: Option<Selector>,
    /// For each namespace. What is not named has no limit.
    #[serde(default)]
    pub limits: Limits,
    /// The zone of `periods` and of the allowance, such as Europe/Paris. For the allowance it is UTC by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 64))]
    pub time_zone: Option<String>,
    /// Other limits at some hours. Where two periods overlap, the first holds.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub periods: Vec<Period>,
    /// Each namespace's share of the desktops while others want them too. Twice the weight gets twice the host-hours.
    #[serde(default = "one")]
    // A `minimum` is cut to a whole number for a value that is one, and would let 0 pass.
    #[schemars(range(max = 1_000_000), extend("x-kubernetes-validations" = [{"rule": "self >= 0.001", "message": "must be at least 0.001"}]))]
    pub weight: f64,
    /// What each namespace may spend. By default, any amount.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allowance: Option<Allowance>,
    /// The images that they may run; by default, any. One that ends in `*` stands for all whose full names
    /// begin so, as in `docker.io/library/*`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 256), inner(length(min = 1, max = 1024), pattern(r"^[^*\s]*\*?$")))]
    pub images: Option<Vec<String>>,
    /// The values that `runAsUser` may have, besides the default. List no id that an account of a desktop has, unless that person may see the jobs.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 256))]
    pub user_ids: Option<Vec<UserIds>>,
    /// Where their jobs may connect to. Cluster takes a network plugin that enforces NetworkPolicies.
    #[serde(default)]
    pub egress: Egress,
}

fn one() -> f64 {
    1.0
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Limits {
    #[serde(flatten)]
    pub hosts: HostLimits,
    /// How many of its jobs are in the queue. Later ones wait outside it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub waiting_jobs: Option<u32>,
    /// The most hosts of one reservation. With 0 it can make none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reservation_hosts: Option<u32>,
    /// How far ahead a reservation may begin, such as 7d.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reservation_ahead: Option<DurationField>,
}

/// They hold for every moment of a grant.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HostLimits {
    /// The most hosts of one job or VirtualCluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hosts_per_job: Option<u32>,
    /// The most hosts of all of them together.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hosts_at_once: Option<u32>,
    /// The longest `walltime` of one.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = not_zero)]
    pub walltime: Option<DurationField>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Period {
    /// When it holds.
    #[schemars(length(min = 1, max = 32))]
    pub hours: Vec<Hours>,
    /// What is not named stays as the policy's own `limits` have it.
    pub limits: HostLimits,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Allowance {
    /// How many. What is left at the end of a period is not carried over.
    pub credits: CreditsField,
    /// It renews at midnight: each day, each Monday, or on the first of the month or the year.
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
    /// The first.
    pub from: u32,
    /// The last.
    pub to: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Egress {
    #[default]
    Anywhere,
    Cluster,
}

/// What the policy applies to, and what is wrong with it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AccessPolicyStatus {
    #[serde(flatten)]
    pub summary: Summary,
    /// How many namespaces it holds for.
    pub namespaces: u32,
}
