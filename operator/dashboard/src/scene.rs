//! The data from which a page is rendered.

use std::sync::Arc;

use gleaner_calendar::Zone;
use gleaner_crds::{HarvestJob, VirtualCluster};
use gleaner_protocol::network::Outline;
use gleaner_store::PastAttempt;
use gleaner_units::Instant;

use crate::{Census, desktop::Desktop};

pub struct Scene<'a> {
    pub now: Instant,
    pub zone: &'a Zone,
    pub viewer: Viewer<'a>,
    pub desktops: Vec<Desktop>,
    pub jobs: Vec<Arc<HarvestJob>>,
    pub clusters: Vec<Arc<VirtualCluster>>,
    pub census: &'a Census,
    pub network: &'a Outline,
    /// Each namespace's usage, or None if the ledger cannot be read.
    pub spent: Option<Vec<Spent>>,
    /// The past attempts of the job that the address names.
    pub attempts: Vec<PastAttempt>,
}

/// Decides which namespaces' names and jobs a page may show.
#[derive(Clone, Copy)]
pub enum Viewer<'a> {
    Everybody,
    Namespace(&'a str),
}

#[derive(Clone, Default)]
pub struct Spent {
    pub namespace: String,
    pub cpu_hours: f64,
    pub lost_cpu_hours: f64,
}

impl Viewer<'_> {
    pub fn sees(self, namespace: &str) -> bool {
        !matches!(self, Self::Namespace(own) if own != namespace)
    }
}
