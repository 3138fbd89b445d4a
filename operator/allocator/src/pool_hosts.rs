//! A pool's desktops, numbered as its planner numbers them.

use std::{collections::BTreeMap, ops::RangeInclusive, sync::Arc};

use foldhash::HashMap;
use gleaner_common::image::Images;
use gleaner_planner::{HostId, HostSet};

use crate::{
    decision::Withheld,
    host_filter::HostFilter,
    host_view::{HostView, Lending},
    request::Request,
};

#[derive(Clone)]
pub struct PoolHosts {
    pub desktops: Arc<[HostView]>,
    ids: Arc<HashMap<String, HostId>>,
}

impl PoolHosts {
    pub fn new(desktops: Arc<[HostView]>) -> Self {
        let ids = desktops.iter().enumerate().map(|(id, it)| (it.name().to_owned(), HostId(id)));
        Self { ids: Arc::new(ids.collect()), desktops }
    }

    pub fn id(&self, name: &str) -> Option<HostId> {
        self.ids.get(name).copied()
    }

    pub fn name(&self, host: HostId) -> &str {
        self.desktops[host.0].name()
    }

    /// Returns the hosts that pass `test`.
    pub fn matching(&self, test: impl Fn(&HostView) -> bool) -> impl Iterator<Item = HostId> {
        (0..self.desktops.len()).filter(move |&id| test(&self.desktops[id])).map(HostId)
    }

    /// Returns the hosts whose kubelets list the image, or None if all hosts or no hosts do.
    pub fn having_image(&self, image: &str) -> Option<HostSet> {
        let has_image = Images::having(image);
        let hosts: Vec<_> = self.matching(|desktop| has_image(&desktop.node.images)).collect();
        (1..self.desktops.len()).contains(&hosts.len()).then(|| hosts.into_iter().collect())
    }

    /// Returns the smallest count in `hosts` for which enough ports could carry the requested bisection.
    pub fn fewest_for_bisection(
        &self,
        request: Request<'_>,
        hosts: &RangeInclusive<usize>,
    ) -> usize {
        if request.demand.placement.min_bisection.is_none() {
            return *hosts.start();
        }
        let filter = HostFilter::of(request).with_any_port();
        let desktops = self.desktops.iter().filter(|desktop| filter.admits(desktop));
        let mut ports: Vec<_> = desktops.map(|desktop| desktop.port.bandwidth).collect();
        ports.sort_unstable_by(|a, b| b.cmp(a));
        let is_enough = |&count: &usize| {
            let needed = HostFilter::for_host_count(request, count).port.bandwidth;
            ports.get(count - 1).is_some_and(|&slowest| slowest >= needed)
        };
        hosts.clone().find(is_enough).unwrap_or(*hosts.start())
    }

    /// Counts the desktops that match `filter` and are not lent, by the reason.
    pub fn not_lent(&self, filter: HostFilter<'_>) -> BTreeMap<Withheld, usize> {
        let mut counts = BTreeMap::new();
        for desktop in self.desktops.iter() {
            if let Lending::Withheld(why) = desktop.lending
                && filter.admits(desktop)
            {
                *counts.entry(why).or_default() += 1;
            }
        }
        counts
    }
}
