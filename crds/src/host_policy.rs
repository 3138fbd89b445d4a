//! HostPolicy: the terms on which an owner lends desktops.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Schedule, Selector, Summary, Terms};

/// The desktops that the policy applies to, its terms, and its hours.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "gleaner.dev",
    version = "v1",
    kind = "HostPolicy",
    plural = "hostpolicies",
    doc = "The terms on which desktops are lent. A desktop that no policy selects is not lent.",
    status = "HostPolicyStatus",
    category = "gleaner",
    printcolumn(name = "Mode", type_ = "string", json_path = ".spec.mode"),
    printcolumn(name = "Priority", type_ = "integer", json_path = ".spec.priority"),
    printcolumn(name = "Idle-After", type_ = "string", json_path = ".spec.idleAfter"),
    printcolumn(name = "Desktops", type_ = "integer", json_path = ".status.desktops"),
    printcolumn(name = "Reason", type_ = "string", json_path = ".status.reason"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Message", type_ = "string", json_path = ".status.message", priority = "1")
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "has(self.timeZone) || (!has(self.open) || size(self.open) == 0) && !has(self.closed)",
        "fieldPath": ".timeZone",
        "message": "is required with open or closed hours",
    },
    {
        "rule": "has(self.timeZone) || !has(self.price) || !has(self.price.periods)",
        "fieldPath": ".timeZone",
        "message": "is required with a price's periods",
    },
    {
        "rule": "self.mode != 'ClosingsOnly' || !has(self.price)",
        "fieldPath": ".price",
        "message": "a ClosingsOnly policy sets no terms, so it takes no price",
    },
    {
        "rule": "self.mode != 'ClosingsOnly' || !has(self.power)",
        "fieldPath": ".power",
        "message": "a ClosingsOnly policy sets no terms, so it takes no power",
    },
    {
        "rule": "self.mode != 'ClosingsOnly' || !has(self.open) && (!has(self.calendars) || self.calendars.all(c, c.effect == 'Close'))",
        "fieldPath": ".mode",
        "message": "a ClosingsOnly policy opens nothing, so it takes no open hours and no calendar with effect Open",
    },
]))]
pub struct HostPolicySpec {
    /// Selects the desktops by node label. By default, all desktops.
    #[serde(default, skip_serializing_if = "Selector::is_empty")]
    pub host_selector: Selector,
    /// If several policies select a desktop, the highest priority sets its terms. Ties go to the first policy by name.
    #[serde(default)]
    pub priority: i32,
    #[serde(flatten)]
    pub terms: Terms,
    #[serde(flatten)]
    pub schedule: Schedule,
}

/// What the policy applies to, and any problem with the policy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HostPolicyStatus {
    #[serde(flatten)]
    pub summary: Summary,
    /// The number of desktops that take their terms from this policy or, in ClosingsOnly mode, their closings.
    pub desktops: u32,
    /// The rooms of the policy's desktops that no event in its campus-wide calendars mentions.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unmatched_rooms: Vec<String>,
}
