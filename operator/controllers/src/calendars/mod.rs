//! Keeps each policy's calendars up to date. Each calendar has its own task, so a slow calendar delays nothing else.

mod reader;
mod source;

use std::{collections::HashMap, mem, sync::Arc};

use futures::{StreamExt, channel::mpsc, stream::BoxStream};
use gleaner_calendar::Timetable;
use gleaner_crds::{Calendar, CalendarSource, HostPolicy};
use gleaner_informers::informers::Informers;
use gleaner_policies::hours::Fault;
use gleaner_store::Store;
use gleaner_units::Duration;
use kube::ResourceExt;
pub use source::name;
use tokio::sync::{Semaphore, watch};
use tokio_util::task::AbortOnDropHandle;

use self::reader::Reader;

/// The current state of one calendar.
#[derive(Clone, Debug, PartialEq)]
pub struct Reading {
    /// The last version that was read successfully.
    pub timetable: Option<Arc<Timetable>>,
    /// The error of the latest read, if it failed.
    pub fault: Option<Fault>,
}

/// Everything that a reading depends on. A change to any field starts a new reader.
#[derive(Clone, PartialEq, Eq, Hash)]
struct ReaderConfig {
    /// The UID of the calendar's policy.
    policy: String,
    source: CalendarSource,
    zone: Option<String>,
    refresh_every: Duration,
}

/// What the readers share.
struct Shared {
    informers: Arc<Informers>,
    store: Store,
    namespace: String,
    /// Lets one calendar be parsed at a time, because a large calendar takes a core and much memory.
    parsing: Semaphore,
    changes: mpsc::UnboundedSender<()>,
}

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

/// Returns the store's key for a calendar's last good text. A different source gets a different key.
pub fn store_key(policy_uid: &str, source: &CalendarSource) -> String {
    let digest = blake3::hash(serde_json::json!(source).to_string().as_bytes()).to_hex();
    format!("{policy_uid}.{}", &digest[..32])
}
