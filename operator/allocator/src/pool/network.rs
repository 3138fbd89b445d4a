//! Describes why the network does not meet a request's needs.

use gleaner_common::wording::count;
use gleaner_crds::VirtualCluster;
use gleaner_planner::Refusal;
use gleaner_units::Link;
use kube::ResourceExt;

use super::Pool;
use crate::{
    host_filter::HostFilter,
    host_view::{HostView, Lending},
};

impl Pool {
    /// Returns the reason and message for a refusal that the network has caused, or None for any other refusal.
    pub(super) fn describe_network_refusal(
        &self,
        cluster: &VirtualCluster,
        refusal: &Refusal,
    ) -> Option<(&'static str, String)> {
        let (demand, filter) = (&cluster.spec.demand, HostFilter::of(&cluster.spec.demand));
        let (needs, allowed) = (demand.fewest_hosts(), self.allowed_hosts(cluster));
        let otherwise = |desktop: &&HostView| {
            !matches!(desktop.lending, Lending::Withheld(_))
                && filter.with_any_port().admits(desktop)
                && allowed.is_none_or(|it| it.matches(desktop.node.labels()))
        };
        let desktops: Vec<_> = self.desktops.iter().filter(otherwise).collect();
        let is_unknown = |link: Link| link.is_unknown_to(filter.port());
        let behind_unknown = || {
            desktops
                .iter()
                .filter(|it| it.offer.wiring.uplinks.iter().flatten().copied().any(is_unknown))
                .count()
        };
        let (lack, unknown) = match *refusal {
            Refusal::TooFewSelected { selected }
                if filter != filter.with_any_port() && desktops.len() >= needs =>
            {
                let port = filter.port();
                let figures = [
                    port.latency.map(|it| format!("at most {it}")),
                    port.bandwidth.map(|it| format!("at least {it}")),
                ];
                let figures = figures.into_iter().flatten().collect::<Vec<_>>().join(" and ");
                (
                    format!(
                        "{selected} of {} are known to have a port of {figures}",
                        count(desktops.len(), "desktop")
                    ),
                    desktops.iter().filter(|it| is_unknown(it.port)).count(),
                )
            }
            Refusal::NoLinks { largest } => {
                (format!("at most {largest} are known to be joined that well"), behind_unknown())
            }
            Refusal::NoBisection => (
                "the uplinks between so many are not known to carry that".to_owned(),
                behind_unknown(),
            ),
            _ => return None,
        };
        let placement = &demand.placement;
        let wants = [
            placement.max_latency.map(|it| format!("maxLatency {}", it.0)),
            placement.min_bandwidth.map(|it| format!("minBandwidth {}", it.0)),
            placement.min_bisection.map(|it| format!("minBisection {}", it.0)),
        ];
        let (reason, rest) = match unknown {
            0 => ("NetworkTooSlow", "See `gleaner hosts --network`.".to_owned()),
            _ => (
                "NetworkNotMeasured",
                format!(
                    "That has not been measured for {}; `gleaner hosts --network` says why.",
                    count(unknown, "desktop")
                ),
            ),
        };
        let wants = wants.into_iter().flatten().collect::<Vec<_>>().join(" and ");
        Some((
            reason,
            format!(
                "Needs {} with {wants}, but {lack}. {rest}{}",
                count(needs, "host"),
                self.not_lent(filter.with_any_port())
            ),
        ))
    }
}
