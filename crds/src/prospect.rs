//! The part of a status that says when waiting work will start, at what risk, and what it cannot meet.

use gleaner_units::{Credits, Percent};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{PercentField, Written};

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
    /// The chance of interruption that is accepted: the spec's, or else the default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_risk: Option<PercentField>,
    /// The chance of interruption from its planned start, or of a job's current or last attempt.
    /// There is none until the desktops have been watched for a day.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub risk: Option<PercentField>,
    /// While only that holds it back, the chance of interruption if it started now.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub risk_now: Option<PercentField>,
    /// If its deadline cannot be met, the nearest that can.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nearest_deadline: Option<Time>,
    /// If its budget is too small for its deadline, or for any, the nearest that would do.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nearest_budget: Option<Written<Credits>>,
}

impl Prospect {
    /// What stays of it once the wait is over.
    pub fn of_risk(max_risk: Option<PercentField>, risk: Option<PercentField>) -> Self {
        Self { max_risk, risk, ..Self::default() }
    }

    /// Takes on what another cannot meet, and says whether that is news.
    pub fn share_shortfall(&mut self, other: &Self) -> bool {
        let before = (self.nearest_deadline.take(), self.nearest_budget);
        (self.nearest_deadline, self.nearest_budget) =
            (other.nearest_deadline.clone(), other.nearest_budget);
        before != (self.nearest_deadline.clone(), self.nearest_budget)
    }

    /// Its risk and the most that it wanted, if that could not be had.
    pub fn excess_risk(&self) -> Option<(Percent, Percent)> {
        Some((self.risk?.0, self.max_risk?.0)).filter(|(risk, most)| *risk > most.rounded())
    }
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
