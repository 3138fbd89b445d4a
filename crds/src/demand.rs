//! What a HarvestJob and a VirtualCluster both say about hosts, time and money.

use gleaner_units::{Duration, Latency, Link, Quantity, Resources};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Amounts, AmountsError, BandwidthField, CreditsField, DurationField, PercentField, Selector,
    Written, field::not_zero,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Demand {
    /// How many desktops to hold, all at once: 1 by default. For a sweep, the
    /// most that it holds at once, with no bound by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 10_000))]
    pub hosts: Option<u32>,
    /// Fewer than `hosts` will do, down to this many, if that starts it sooner.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 10_000))]
    pub min_hosts: Option<u32>,
    /// The request and limit on each host, of any Kubernetes resource, such as
    /// `{cpu: 2, memory: 4Gi}`. Where cpu, memory or ephemeral-storage is not
    /// named, the limit is all that the host lends, or under Shared one job's part of it.
    #[serde(default, skip_serializing_if = "Amounts::is_empty")]
    pub resources: Amounts,
    /// The longest time that the work may run, such as 90s, 1h30m or 2d. For a sweep, each task.
    /// Pauses do not count. Of earlier attempts, the work that a checkpoint keeps does.
    #[serde(default = "one_hour")]
    #[schemars(transform = not_zero)]
    pub walltime: DurationField,
    /// Exclusive has each host to itself. A Shared job is packed onto hosts
    /// that other Shared jobs have, as far as their resources allow.
    #[serde(default)]
    pub sharing: Sharing,
    /// Which desktops will do. The tightest switch, room or building that fits
    /// is preferred in any case.
    #[serde(default, skip_serializing_if = "Placement::is_empty")]
    pub placement: Placement,
    /// The chance of interruption that is acceptable, such as 30%. The work waits until
    /// desktops are that safe. With 100% it starts as soon as it fits. By default it is the
    /// administrator's for a job, and 100% for a VirtualCluster and the jobs inside one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_risk: Option<PercentField>,
    /// It takes the cheapest desktops and hours that have it done by then, such as "2027-03-01T08:00:00Z".
    /// If none does, it runs as soon as it can, and the status says so.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deadline: Option<Time>,
    /// The most credits that it may cost, over all attempts. With no deadline, it is done as early as that allows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub budget: Option<CreditsField>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Sharing {
    #[default]
    Exclusive,
    Shared,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Placement {
    /// Only desktops whose node labels match.
    #[serde(default, skip_serializing_if = "Selector::is_empty")]
    pub host_selector: Selector,
    /// All hosts must share one site, building, room or switch, or one of the
    /// levels that the administrator has named in their place.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63))]
    pub within: Option<String>,
    /// Only desktops whose processor has all of these, such as avx2. The names
    /// are those of an IdleHost's `status.card.cpuFeatures`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(length(min = 1, max = 63)))]
    pub cpu_features: Vec<String>,
    /// Only desktops whose `status.card.gflops` is at least this.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub min_gflops: Option<f64>,
    /// The longest round trip between any two of its hosts, as measured, such as 500us or 2ms.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_latency: Option<Written<Latency>>,
    /// The fewest bits a second between any two of its hosts, as measured, such as 900M.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_bandwidth: Option<BandwidthField>,
    /// The fewest bits a second between any half of its hosts and the other half, such as 2G.
    /// It holds its share of each uplink that it spans, which no other job's minBisection can then count on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_bisection: Option<BandwidthField>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum DemandError {
    #[error(transparent)]
    Amounts(#[from] AmountsError),
    #[error("resources.{0}: {1} is too little to start a container; the least is {2}")]
    TooLittle(&'static str, Quantity, Quantity),
}

/// Below these, a container never starts and the kubelet does not say why.
const LEAST: [(&str, Quantity); 2] =
    [("cpu", Quantity::from_thousandths(10)), ("memory", Quantity::from_whole(16 << 20))];

impl Demand {
    pub fn fewest_hosts(&self) -> usize {
        self.most_hosts().min(self.min_hosts.unwrap_or(u32::MAX) as usize)
    }

    /// Of anything but a sweep.
    pub fn most_hosts(&self) -> usize {
        self.hosts.unwrap_or(1) as usize
    }

    /// The resources, checked further than a schema can.
    pub fn checked_resources(&self) -> Result<Resources, DemandError> {
        let resources = self.resources.parse()?;
        for (name, least) in LEAST {
            if let Some(&asked) = resources.get(name).filter(|&&asked| asked < least) {
                return Err(DemandError::TooLittle(name, asked, least));
            }
        }
        Ok(resources)
    }
}

impl Placement {
    /// What every link between its hosts must be.
    pub fn link(&self) -> Link {
        Link {
            latency: self.max_latency.map(|it| it.0),
            bandwidth: self.min_bandwidth.map(|it| it.0),
        }
    }

    fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

fn one_hour() -> DurationField {
    Written(Duration::from_mins(60))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn megabytes_mistyped_as_millibytes_are_refused() {
        let demand: Demand =
            serde_json::from_value(json!({"resources": {"memory": "512m"}})).unwrap();
        assert_eq!(
            demand.checked_resources().unwrap_err().to_string(),
            "resources.memory: 512m is too little to start a container; the least is 16Mi"
        );
    }
}
