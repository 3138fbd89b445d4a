//! Fills in the parts of a request that depend on the desktops, their history and the policies.

use std::{collections::BTreeMap, ops::RangeInclusive};

use gleaner_common::image::Images;
use gleaner_crds::{Demand, Selector, VirtualCluster};
use gleaner_planner::{HostId, HostSet, Request, Usage};
use gleaner_units::Percent;
use kube::ResourceExt;

use super::Pool;
use crate::{host_filter::HostFilter, host_view::HostView, request};

/// The host sets that were computed for earlier requests in the same plan.
#[derive(Default)]
pub struct RequestCache<'a> {
    selections: BTreeMap<(HostFilter<'a>, Option<Selector>), Option<HostSet>>,
    holders: BTreeMap<&'a str, Option<HostSet>>,
}

impl Pool {
    pub(super) fn complete<'a>(
        &self,
        cluster: &'a VirtualCluster,
        request: Request,
        usage: impl FnOnce() -> Usage,
        known: &mut RequestCache<'a>,
    ) -> Request {
        let hosts =
            self.fewest_with_ports(&cluster.spec.demand, &request.hosts)..=*request.hosts.end();
        let key = (
            HostFilter::for_host_count(&cluster.spec.demand, *hosts.start()),
            self.allowed_hosts(cluster).cloned(),
        );
        let selection = known
            .selections
            .entry(key)
            .or_insert_with_key(|(filter, allowed)| self.selection(*filter, allowed.as_ref()));
        let preferred = cluster.image().and_then(|image| {
            known.holders.entry(image).or_insert_with(|| self.holders_of(image)).clone()
        });
        let is_partial = cluster.elastic().is_some() || request.duration < request.longest;
        let share = request::work_at_risk(cluster).filter(|_| is_partial);
        let share = share.map(|time| Percent::ratio(time.as_secs(), request.duration.as_secs()));
        Request {
            selection: self.without_excluded_hosts(cluster, selection.clone()),
            hosts,
            preferred,
            max_risk: self.max_risk_of(cluster),
            usage: share.map_or_else(usage, |share| Usage::default().map(|_| share)),
            budget: self.policy_inputs.budget_left(cluster),
            ..request
        }
    }

    /// Returns the smallest count in `hosts` for which enough ports could carry the requested bisection.
    fn fewest_with_ports(&self, demand: &Demand, hosts: &RangeInclusive<usize>) -> usize {
        if demand.placement.min_bisection.is_none() {
            return *hosts.start();
        }
        let desktops = self
            .desktops
            .iter()
            .filter(|desktop| HostFilter::of(demand).with_any_port().admits(desktop));
        let mut ports: Vec<_> = desktops.map(|desktop| desktop.port.bandwidth).collect();
        ports.sort_unstable_by(|a, b| b.cmp(a));
        let is_enough = |&count: &usize| {
            ports
                .get(count - 1)
                .is_some_and(|&it| it >= HostFilter::for_host_count(demand, count).port().bandwidth)
        };
        hosts.clone().find(is_enough).unwrap_or(*hosts.start())
    }

    /// Returns the host selector of the cluster's AccessPolicy, or None if all hosts are allowed.
    pub(super) fn allowed_hosts(&self, cluster: &VirtualCluster) -> Option<&Selector> {
        Some(&self.policy_inputs.rights(cluster).policy()?.spec.host_selector)
            .filter(|it| !it.is_empty())
    }

    fn selection(&self, filter: HostFilter<'_>, allowed: Option<&Selector>) -> Option<HostSet> {
        let admits = |desktop: &HostView| {
            filter.admits(desktop) && allowed.is_none_or(|it| it.matches(desktop.node.labels()))
        };
        let admitted = (0..self.desktops.len()).filter(|&id| admits(&self.desktops[id]));
        (!filter.admits_all() || allowed.is_some()).then(|| admitted.map(HostId).collect())
    }

    /// Returns the hosts whose kubelets list the image, or None if all hosts or no hosts do.
    fn holders_of(&self, image: &str) -> Option<HostSet> {
        let holds = Images::having(image);
        let holders: Vec<_> =
            (0..self.desktops.len()).filter(|&id| holds(&self.desktops[id].node.images)).collect();
        (1..self.desktops.len())
            .contains(&holders.len())
            .then(|| holders.into_iter().map(HostId).collect())
    }
}
