//! What an owner charges for desktops.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{CreditsField, Hours};

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Price {
    /// Credits per CPU-hour, to three decimal places. An Exclusive job pays for all the CPUs that a desktop lends, and a Shared
    /// job only for its own.
    pub per_cpu_hour: CreditsField,
    /// Different prices for certain hours. Where periods overlap, the first applies.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub periods: Vec<PricePeriod>,
    /// Multiplies every price by a factor that rises with the share of the policy's desktops that are granted.
    pub by_demand: Option<ByDemand>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PricePeriod {
    /// The hours in which the price applies, in the policy's `timeZone`.
    #[schemars(length(min = 1, max = 32))]
    pub hours: Vec<Hours>,
    /// Credits per CPU-hour during these hours.
    pub per_cpu_hour: CreditsField,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "self.least <= self.most",
    "message": "least must not be more than most",
}]))]
pub struct ByDemand {
    /// The factor when no desktop is granted, such as 0.5.
    #[schemars(range(min = 0, max = 1000))]
    pub least: f64,
    /// The factor when all desktops are granted, such as 2. The factor rises from `least` in four equal steps.
    #[schemars(range(min = 0, max = 1000))]
    pub most: f64,
}
