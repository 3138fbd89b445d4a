//! What an owner charges for desktops.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{CreditsField, Hours};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Price {
    /// Credits for one CPU for an hour, to a thousandth. A job pays for all
    /// the CPUs that a desktop lends, or under Shared for its own.
    pub per_cpu_hour: CreditsField,
    /// Other prices at some hours. Where two periods overlap, the first holds.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub periods: Vec<PricePeriod>,
    /// Multiplies every price by how many of the policy's desktops are granted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by_demand: Option<ByDemand>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PricePeriod {
    /// When it holds, by the policy's `timeZone`.
    #[schemars(length(min = 1, max = 32))]
    pub hours: Vec<Hours>,
    /// The price then.
    pub per_cpu_hour: CreditsField,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "self.least <= self.most",
    "message": "least must not be more than most",
}]))]
pub struct ByDemand {
    /// The factor while none is granted, such as 0.5.
    #[schemars(range(min = 0, max = 1000))]
    pub least: f64,
    /// The factor while all are, such as 2. It gets there in four equal steps.
    #[schemars(range(min = 0, max = 1000))]
    pub most: f64,
}
