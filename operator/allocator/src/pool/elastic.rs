//! Handles the hosts that a sweep has returned or must avoid.

use gleaner_crds::{Grant, VirtualCluster};
use gleaner_planner::{self as planner, HostId, HostSet};
use gleaner_units::Instant;

use super::Pool;

impl Pool {
    /// Returns the part of its grant that a sweep still holds, or None if no host is left.
    /// Any other request keeps its whole grant.
    pub(super) fn still_held(
        &self,
        cluster: &VirtualCluster,
        grant: &Grant,
        is_usable: impl Fn(&str) -> bool,
        now: Instant,
    ) -> Option<planner::Grant> {
        let mut held = self.known_hosts(grant);
        let Some(elastic) = cluster.elastic() else { return Some(held) };
        held.hosts.retain(|host| {
            let name = self.desktops[host.0].name();
            is_usable(name)
                && !elastic.returned.iter().chain(&elastic.excluded_hosts).any(|it| it == name)
        });
        held.hosts.truncate(cluster.spec.demand.hosts.unwrap_or(u32::MAX) as usize);
        let first = self.desktops[held.hosts.first()?.0].name();
        if grant.host_names.first().is_none_or(|before| before != first) {
            held.until = held.until.min(now);
        }
        Some(held)
    }

    pub(super) fn without_excluded_hosts(
        &self,
        cluster: &VirtualCluster,
        selection: Option<HostSet>,
    ) -> Option<HostSet> {
        let Some(elastic) = cluster.elastic().filter(|it| !it.excluded_hosts.is_empty()) else {
            return selection;
        };
        let is_left = |&host: &HostId| {
            selection.as_ref().is_none_or(|all| all.contains(host))
                && !elastic.excluded_hosts.iter().any(|name| name == self.desktops[host.0].name())
        };
        Some((0..self.desktops.len()).map(HostId).filter(is_left).collect())
    }
}
