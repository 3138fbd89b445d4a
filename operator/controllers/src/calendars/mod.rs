//! Keeps each policy's calendars up to date. Each calendar has its own task, so a slow calendar delays nothing else.

mod reader;
mod source;

use std::{collections::HashMap, mem, sync::Arc};

use futures::{StreamExt, channel::mpsc, stream::BoxStream};

use gleaner_crds::{Calendar, HostPolicy};
use gleaner_informers::informers::Informers;

use gleaner_store::Store;

use kube::ResourceExt;
pub use reader::Reading;
pub use source::{name, store_key};
use tokio::sync::{Semaphore, watch};
use tokio_util::task::AbortOnDropHandle;

use self::reader::{Reader, ReaderConfig, Shared};

pub struct Calendars {
    shared: Arc<Shared>,
    readers: HashMap<ReaderConfig, (watch::Receiver<Option<Reading>>, AbortOnDropHandle<()>)>,
}

impl Calendars {
    /// Also returns a stream that yields whenever a reading changes.
    pub fn new(
        informers: Arc<Informers>,
        store: Store,
        namespace: &str,
    ) -> (Self, BoxStream<'static, ()>) {
        let (changes, ticks) = mpsc::unbounded();
        let shared = Shared {
            informers,
            store,
            namespace: namespace.to_owned(),
            parsing: Semaphore::new(1),
            changes,
        };
        (Self { shared: Arc::new(shared), readers: HashMap::new() }, ticks.boxed())
    }

    /// Starts readers for these policies' calendars, and stops all other readers. Returns each policy's readings, or `None` for a
    /// policy that has a calendar whose first read has not finished.
    pub fn read(&mut self, policies: &[Arc<HostPolicy>]) -> Vec<Option<Vec<Reading>>> {
        let mut earlier = mem::take(&mut self.readers);
        let mut read = |policy: &HostPolicy, calendar: &Calendar| {
            let config = ReaderConfig {
                policy: policy.uid().unwrap_or_default(),
                source: calendar.source.clone(),
                zone: policy.spec.schedule.time_zone.clone(),
                refresh_every: calendar.refresh_every.0,
            };
            let (reading, _) = self.readers.entry(config).or_insert_with_key(|config| {
                earlier.remove(config).unwrap_or_else(|| Reader::start(&self.shared, config))
            });
            reading.borrow().clone()
        };
        let read_all = |policy: &Arc<HostPolicy>| {
            let calendars = policy.spec.schedule.calendars.iter();
            let readings: Vec<_> = calendars.map(|calendar| read(policy, calendar)).collect();
            readings.into_iter().collect()
        };
        policies.iter().map(read_all).collect()
    }
}
