//! The allocator's input: the cluster at one moment.

use std::sync::Arc;

use foldhash::HashMap;
use gleaner_crds::{HarvestJob, HostState, VirtualCluster};
use gleaner_informers::trimmed::JobPod;
use gleaner_policies::rules::{PolicyRules, Rights};
use gleaner_units::Instant;

use crate::host_view::HostView;

pub struct Snapshot {
    pub now: Instant,
    pub clusters: Vec<Arc<VirtualCluster>>,
    /// The jobs must be read after the clusters, because a job records how an attempt is charged before it releases the grant.
    pub jobs: Vec<Arc<HarvestJob>>,
    pub pods: Vec<Arc<JobPod>>,
    /// Sorted by name.
    pub desktops: Vec<HostView>,
    /// The desktops that have just failed to start a job, each with the time until which it is left out of grants.
    pub excluded_hosts: HashMap<String, Instant>,
    pub policy_rules: Arc<PolicyRules>,
    /// By namespace.
    pub rights: HashMap<String, Rights>,
}

impl Snapshot {
    /// Whether the desktop is idle, and has not just failed to start a job.
    pub(crate) fn can_run_jobs(&self, host: &str) -> bool {
        let index = self.desktops.binary_search_by_key(&host, HostView::name);
        index.is_ok_and(|index| self.desktops[index].state().0 == HostState::Idle)
            && !self.excluded_hosts.contains_key(host)
    }
}
