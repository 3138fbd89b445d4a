//! The part of a status that says when waiting work will start.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Prospect {
    /// While it waits, when it is expected to get its hosts. This is an estimate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub planned_start: Option<Time>,
    /// No later submission makes it wait past this time. Whatever else does is
    /// named in an Event.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub promised_start: Option<Time>,
    /// What it waits for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wait: Option<Wait>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Wait {
    /// How many hosts it is planned on.
    pub hosts: u32,
    /// How many that would suit it are idle now, in its domain if it has one.
    pub idle: u32,
    /// With `placement.within`, the level of the domain that it is planned in, such as room.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub level: Option<String>,
    /// The name of that domain.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub domain: Option<String>,
}
