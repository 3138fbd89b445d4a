//! HostPolicy: the terms on which an owner lends desktops.

use gleaner_units::Duration;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{DurationField, Selector, Summary};

/// Which desktops the policy is for, and its terms.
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
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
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
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Terms {
    /// Lend runs jobs on idle desktops. Observe reports their state, and
    /// touches nothing.
    pub mode: Mode,
    /// How long a desktop must have had nobody logged in before it is idle.
    #[serde(default = "five_minutes")]
    pub idle_after: DurationField,
}

fn five_minutes() -> DurationField {
    DurationField(Duration::from_mins(5))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Mode {
    Lend,
    Observe,
}

/// What the policy applies to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct HostPolicyStatus {
    #[serde(flatten)]
    pub summary: Summary,
    /// How many desktops have their terms from this policy.
    pub desktops: u32,
}
