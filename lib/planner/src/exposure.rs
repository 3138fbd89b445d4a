//! The forecast, by host and by class.

use gleaner_units::Hazard;

use crate::{
    HostId,
    classes::{ClassId, ClassIndex},
};

#[derive(Clone)]
pub(crate) struct HostHazards {
    /// Each host's hazard, which it shares with the other hosts in its place, and its own multiplier.
    hosts: Vec<(Hazard, f64)>,
    classes: Vec<Ranking>,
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

impl HostHazards {
    pub fn new(hosts: usize) -> Self {
        let hosts = vec![(Hazard::default(), 1.0); hosts];
        Self { hosts, classes: Vec::new(), are_known: false, are_trusted: true }
    }

    pub fn classify(&mut self, class_index: &ClassIndex) {
        self.classes = class_index.classes.iter().map(|class| self.rank(&class.hosts)).collect();
    }

    pub fn set(
        &mut self,
        class_index: &ClassIndex,
        hazard: &Hazard,
        scales: impl Iterator<Item = (HostId, f64)>,
    ) {
        let mut classes = Vec::new();
        for (host, scale) in scales {
            self.hosts[host.0] = (hazard.clone(), scale);
            classes.push(class_index.class_of(host));
        }
        classes.sort_unstable();
        classes.dedup();
        for class in classes {
            self.classes[class.0] = self.rank(&class_index[class].hosts);
            self.are_known = true;
        }
    }

    pub fn are_usable(&self) -> bool {
        self.are_known && self.are_trusted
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
        Ranking { mean_scale: sum / crate::risk::count_as_f64(hosts.len()), safest_first }
    }
}

impl std::ops::Index<ClassId> for HostHazards {
    type Output = Ranking;

    fn index(&self, class: ClassId) -> &Ranking {
        &self.classes[class.0]
    }
}
