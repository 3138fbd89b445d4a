//! The part of a status that says when waiting work will start, at what risk, and whether its deadline and budget can be met.

use gleaner_units::{Credits, Percent};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{PercentField, Written};

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StartEstimate {
    /// The estimated time at which the waiting work will get its hosts.
    pub planned_start: Option<Time>,
    /// The start time that no later submission can delay. An Event reports any other cause of delay.
    pub promised_start: Option<Time>,
    /// The hosts that the work is waiting for.
    pub wait: Option<Wait>,
    /// The accepted chance of interruption, from the spec or else the default.
    pub max_risk: Option<PercentField>,
    /// The chance of interruption for the planned start, or for a job's current or last attempt. It is absent until the desktops
    /// have been observed for a day.
    pub risk: Option<PercentField>,
    /// The chance of interruption if the work started now. It is set only while risk alone delays the start.
    pub risk_now: Option<PercentField>,
    /// If the deadline cannot be met, the earliest deadline that can.
    pub nearest_deadline: Option<Time>,
    /// If the budget is too small, for the deadline or to run at all, the smallest budget that is enough.
    pub nearest_budget: Option<Written<Credits>>,
}

impl StartEstimate {
    /// Returns an estimate with only the risk fields, which remain after the wait is over.
    pub fn of_risk(max_risk: Option<PercentField>, risk: Option<PercentField>) -> Self {
        Self { max_risk, risk, ..Self::default() }
    }

    /// Copies `nearest_deadline` and `nearest_budget` from `other`. Returns whether either changed.
    pub fn copy_shortfall(&mut self, other: &Self) -> bool {
        let before = (self.nearest_deadline.take(), self.nearest_budget);
        (self.nearest_deadline, self.nearest_budget) =
            (other.nearest_deadline.clone(), other.nearest_budget);
        before != (self.nearest_deadline.clone(), self.nearest_budget)
    }

    /// Returns the risk and the accepted maximum, if the risk exceeds the maximum.
    pub fn excess_risk(&self) -> Option<(Percent, Percent)> {
        Some((self.risk?.0, self.max_risk?.0)).filter(|(risk, most)| *risk > most.rounded())
    }
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Wait {
    /// The number of hosts planned for the work.
    pub hosts: u32,
    /// How many suitable hosts are idle now. If `domain` is set, only hosts in that domain count.
    pub idle: u32,
    /// With `placement.within`, the topology level of the planned domain, such as room.
    pub level: Option<String>,
    /// The name of the planned domain.
    pub domain: Option<String>,
}
