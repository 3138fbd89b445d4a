//! Limits how often a sweep and its VirtualCluster are written. Their counts change all the time.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use kube::{Resource, ResourceExt};
use parking_lot::Mutex;

const WRITE_INTERVAL: Duration = Duration::from_secs(3);

/// When each object may next be written, by its UID. Only times in the future are kept.
#[derive(Default)]
pub struct StatusThrottle(Mutex<HashMap<Option<String>, Instant>>);

impl StatusThrottle {
    pub(super) fn wait_left(&self, object: &impl Resource) -> Option<Duration> {
        self.0.lock().get(&object.meta().uid)?.checked_duration_since(Instant::now())
    }

    pub(super) fn record_write(&self, object: &impl Resource) {
        let mut times = self.0.lock();
        times.retain(|_, time| *time > Instant::now());
        times.insert(object.uid(), Instant::now() + WRITE_INTERVAL);
    }
}
