//! The forecast, by host and by class.

use gleaner_units::{Hazard, Percent};

use super::classes::{ClassId, Classes};
use crate::model::{HostId, Request};

pub(crate) fn count_as_f64(count: usize) -> f64 {
    u32::try_from(count).map_or(f64::MAX, f64::from)
}

#[derive(Clone)]
pub(crate) struct Hazards {
    /// Each host's hazard, which it shares with the other hosts in its place, and its own multiplier.
    hosts: Vec<(Hazard, f64)>,
    rankings: Vec<Ranking>,
    /// Whether any host has been given a hazard.
    pub are_known: bool,
    /// Whether the hazards are reliable enough to delay work.
    pub are_trusted: bool,
}

#[derive(Clone)]
pub(crate) struct Ranking {
    pub mean_scale: f64,
    pub safest_first: Vec<HostId>,
}

impl Hazards {
    pub fn new(hosts: usize) -> Self {
        let hosts = vec![(Hazard::default(), 1.0); hosts];
        Self { hosts, rankings: Vec::new(), are_known: false, are_trusted: true }
    }

    pub fn classify(&mut self, classes: &Classes) {
        self.rankings = classes.iter().map(|(_, class)| self.rank(&class.hosts)).collect();
    }

    pub fn set(
        &mut self,
        classes: &Classes,
        hazard: &Hazard,
        scales: impl Iterator<Item = (HostId, f64)>,
    ) {
        let mut changed = Vec::new();
        for (host, scale) in scales {
            self.hosts[host.0] = (hazard.clone(), scale);
            changed.push(classes.of(host));
        }
        changed.sort_unstable();
        changed.dedup();
        for class in changed {
            self.rankings[class.0] = self.rank(&classes[class].hosts);
            self.are_known = true;
        }
    }

    pub fn are_usable(&self) -> bool {
        self.are_known && self.are_trusted
    }

    /// Whether the forecast affects which hosts a request gets.
    pub fn affect(&self, request: &Request) -> bool {
        self.are_known && request.max_risk < Percent::ALL
    }

    /// Whether the forecast also affects when a request starts.
    pub fn can_delay(&self, request: &Request) -> bool {
        self.affect(request) && self.are_trusted
    }

    /// Returns `limit` if the forecast can delay the request, and otherwise 100%.
    pub fn effective_limit(&self, request: &Request, limit: Percent) -> Percent {
        if self.can_delay(request) { limit } else { Percent::ALL }
    }

    pub fn hazard(&self, host: HostId) -> &Hazard {
        &self.hosts[host.0].0
    }

    pub fn scale(&self, host: HostId) -> f64 {
        self.hosts[host.0].1
    }

    fn rank(&self, hosts: &[HostId]) -> Ranking {
        let mut safest_first = hosts.to_vec();
        safest_first.sort_by(|&a, &b| self.scale(a).total_cmp(&self.scale(b)));
        let sum: f64 = hosts.iter().map(|&host| self.scale(host)).sum();
        Ranking { mean_scale: sum / count_as_f64(hosts.len()), safest_first }
    }
}

impl std::ops::Index<ClassId> for Hazards {
    type Output = Ranking;

    fn index(&self, class: ClassId) -> &Ranking {
        &self.rankings[class.0]
    }
}
