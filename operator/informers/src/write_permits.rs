//! Limits how many requests about one kind of object are under way.
//!
//! Requests wait here and not in the API server, where they would delay a grant.
//! Each namespace gets only a share of the permits, so a slow admission webhook in one namespace does not block the others.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// How many namespaces can use their whole share at once.
const SHARES: usize = 3;

pub struct WritePermits {
    per_namespace: usize,
    all: Arc<Semaphore>,
    /// Cluster-wide objects share the key None.
    namespaces: Mutex<HashMap<Option<String>, Weak<Semaphore>>>,
}

impl WritePermits {
    pub fn new(per_namespace: usize) -> Self {
        let all = Arc::new(Semaphore::new(SHARES * per_namespace));
        Self { per_namespace, all, namespaces: Mutex::default() }
    }

    pub async fn acquire(&self, namespace: Option<String>) -> [OwnedSemaphorePermit; 2] {
        let own = self.semaphore_of(namespace).acquire_owned().await;
        [own, self.all.clone().acquire_owned().await].map(|it| it.expect("it is never closed"))
    }

    fn semaphore_of(&self, namespace: Option<String>) -> Arc<Semaphore> {
        let mut namespaces = self.namespaces.lock();
        if let Some(semaphore) = namespaces.get(&namespace).and_then(Weak::upgrade) {
            return semaphore;
        }
        let semaphore = Arc::new(Semaphore::new(self.per_namespace));
        namespaces.retain(|_, it| it.strong_count() > 0);
        namespaces.insert(namespace, Arc::downgrade(&semaphore));
        semaphore
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_namespace_that_holds_its_share_delays_only_itself() {
        let permits = WritePermits::new(1);
        let acquire = |namespace: &str| permits.acquire(Some(namespace.to_owned())).now_or_never();
        let held = acquire("slow").unwrap();
        assert_eq!([acquire("slow").is_some(), acquire("other").is_some()], [false, true]);
        drop(held);
        assert!(acquire("slow").is_some());
    }
}
