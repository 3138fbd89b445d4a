//! Limits the number of concurrent requests of each namespace.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// The limit is high because a whole class of students may follow their jobs' logs in one namespace.
const AT_ONCE: usize = 256;

#[derive(Default)]
pub struct RequestLimits(Mutex<HashMap<String, Arc<Semaphore>>>);

impl RequestLimits {
    pub fn try_acquire(&self, namespace: &str) -> Option<OwnedSemaphorePermit> {
        let mut all = self.0.lock();
        all.retain(|_, semaphore| semaphore.available_permits() < AT_ONCE);
        let own = all.entry(namespace.to_owned());
        own.or_insert_with(|| Semaphore::new(AT_ONCE).into()).clone().try_acquire_owned().ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_namespace_uses_up_only_its_own() {
        let request_limits = RequestLimits::default();
        let mut taken: Vec<_> = std::iter::from_fn(|| request_limits.try_acquire("a")).collect();
        assert_eq!(taken.len(), AT_ONCE);
        assert!(request_limits.try_acquire("b").is_some());
        taken.pop();
        assert!(request_limits.try_acquire("a").is_some());
    }
}
