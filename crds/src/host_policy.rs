//! HostPolicy: the terms on which an owner lends desktops.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Schedule, Selector, Summary, Terms};

/// Which desktops the policy is for, its terms, and its hours.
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
    /// The desktops whose node labels match. By default, all of them.
    #[serde(default, skip_serializing_if = "Selector::is_empty")]
    pub host_selector: Selector,
    /// Of the policies that select a desktop, the highest sets its terms, and
    /// among equals the first by name.
    #[serde(default)]
    pub priority: i32,
    #[serde(flatten)]
    pub terms: Terms,
    #[serde(flatten)]
    pub schedule: Schedule,
}

/// What the policy applies to, and what is wrong with it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HostPolicyStatus {
    #[serde(flatten)]
    pub summary: Summary,
    /// How many desktops have their terms from this policy or, under
    /// ClosingsOnly, its closings.
    pub desktops: u32,
    /// Rooms of its desktops that no event of its campus-wide calendars names.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unmatched_rooms: Vec<String>,
}
