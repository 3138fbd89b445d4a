//! The AccessPolicies and the HostPolicies' prices, worked out for the coming weeks.

mod policy;
#[cfg(test)]
mod tests;

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use gleaner_crds::{AccessPolicy, ByDemand, HostPolicy, Schedule};
use gleaner_units::{Span, Tariff};
use kube::{Resource, ResourceExt};
pub use policy::{ResolvedPolicy, Rights, UserNotAllowed};

use crate::hours::{self, ScheduleError};

/// The number of steps in which a price follows demand.
const DEMAND_STEPS: u32 = 4;

#[derive(Default)]
pub struct PolicyRules {
    /// The highest priority first, then by name.
    pub policies: Vec<Arc<ResolvedPolicy>>,
    /// By the name of the HostPolicy.
    prices: HashMap<String, (Tariff, Option<ByDemand>)>,
    sources: Option<Sources>,
}

/// The inputs of the rules: the horizon, and the UID and generation of each policy.
type Sources = (Span, BTreeMap<Option<String>, Option<i64>>);

impl PolicyRules {
    /// Returns the rules for these policies and this horizon, or None if neither has changed.
    pub fn revised(
        &self,
        mut access: Vec<Arc<AccessPolicy>>,
        hosts: &[Arc<HostPolicy>],
        horizon: Span,
    ) -> Option<Self> {
        let all = access.iter().map(|it| it.meta()).chain(hosts.iter().map(|it| it.meta()));
        let sources = Some((horizon, all.map(|it| (it.uid.clone(), it.generation)).collect()));
        if sources == self.sources {
            return None;
        }
        access.sort_by_cached_key(|policy| (Reverse(policy.spec.priority), policy.name_any()));
        // An unreadable price can be skipped here, because it closes the policy's desktops.
        let price = |policy: &Arc<HostPolicy>| {
            let schedule = &policy.spec.schedule;
            let by_demand = schedule.price.as_ref()?.by_demand;
            Some((policy.name_any(), (tariff(schedule, horizon).ok()?, by_demand)))
        };
        Some(Self {
            policies: access
                .iter()
                .map(|policy| Arc::new(ResolvedPolicy::of(policy, horizon)))
                .collect(),
            prices: hosts.iter().filter_map(price).collect(),
            sources,
        })
    }

    /// Returns the rights of a namespace with these labels.
    pub fn rights(&self, labels: &BTreeMap<String, String>) -> Rights {
        let selects =
            |policy: &&Arc<ResolvedPolicy>| policy.spec.namespace_selector.matches(labels);
        match self.policies.iter().find(selects) {
            Some(policy) => Rights::Under(policy.clone()),
            None if self.policies.is_empty() => Rights::Unlimited,
            None => Rights::None,
        }
    }

    /// The policy whose namespaces have first call on a desktop with these labels.
    pub fn first_call(&self, labels: &BTreeMap<String, String>) -> Option<&ResolvedPolicy> {
        let calls =
            |it: &&ResolvedPolicy| it.spec.first_call.as_ref().is_some_and(|it| it.matches(labels));
        self.policies.iter().map(Arc::as_ref).find(calls)
    }

    pub fn has_price(&self, host_policy: &str) -> bool {
        self.prices.contains_key(host_policy)
    }

    /// Returns a HostPolicy's tariff when `granted` of its `lent` available desktops are granted.
    pub fn tariff(&self, host_policy: &str, (granted, lent): (u32, u32)) -> Option<Tariff> {
        let (tariff, by_demand) = self.prices.get(host_policy)?;
        let Some(ByDemand { least, most }) = by_demand else { return Some(tariff.clone()) };
        let step = (granted * DEMAND_STEPS).checked_div(lent).unwrap_or(0);
        let factor = least + (most - least) * f64::from(step) / f64::from(DEMAND_STEPS);
        Some(tariff.iter().map(|(from, price)| (from, price.scaled(factor))).collect())
    }
}

pub fn tariff(schedule: &Schedule, horizon: Span) -> Result<Tariff, ScheduleError> {
    let Some(price) = &schedule.price else { return Ok(Tariff::default()) };
    let periods = price.periods.iter().map(|period| (&period.hours[..], period.per_cpu_hour.0));
    let zone = hours::zone(schedule.time_zone.as_deref())?;
    hours::steps(("price.periods", price.per_cpu_hour.0), periods, &zone, horizon)
}
