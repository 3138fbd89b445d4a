//! Keeps each policy's calendars read, each in a task of its own, so that a slow one holds up nothing.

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

/// How a calendar stands.
#[derive(Clone, Debug, PartialEq)]
pub struct Reading {
    /// What it said when it was last good.
    pub timetable: Option<Arc<Timetable>>,
    /// What is wrong with it now.
    pub fault: Option<Fault>,
}

/// All that a reading depends on.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Subject {
    /// The UID of its policy.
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
    /// A large calendar takes a core and much memory, so they take turns.
    turn: Semaphore,
    news: mpsc::UnboundedSender<()>,
}

pub struct Calendars {
    shared: Arc<Shared>,
    readers: HashMap<Subject, (watch::Receiver<Option<Reading>>, AbortOnDropHandle<()>)>,
}

impl Calendars {
    /// Also gives a tick for each change of a reading.
    pub fn new(
        informers: Arc<Informers>,
        store: Store,
        namespace: &str,
    ) -> (Self, BoxStream<'static, ()>) {
        let (news, ticks) = mpsc::unbounded();
        let shared = Shared {
            informers,
            store,
            namespace: namespace.to_owned(),
            turn: Semaphore::new(1),
            news,
        };
        (Self { shared: Arc::new(shared), readers: HashMap::new() }, ticks.boxed())
    }

    /// Follows the calendars of these policies and no others. For each policy it
    /// gives their readings, unless one of them is being read for the first time.
    pub fn read(&mut self, policies: &[Arc<HostPolicy>]) -> Vec<Option<Vec<Reading>>> {
        let mut earlier = mem::take(&mut self.readers);
        let mut read = |policy: &HostPolicy, calendar: &Calendar| {
            let subject = Subject {
                policy: policy.uid().unwrap_or_default(),
                source: calendar.source.clone(),
                zone: policy.spec.schedule.time_zone.clone(),
                refresh_every: calendar.refresh_every.0,
            };
            let (reading, _) = self.readers.entry(subject).or_insert_with_key(|subject| {
                earlier.remove(subject).unwrap_or_else(|| Reader::start(&self.shared, subject))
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

/// Where the last good text is kept. Another source is another calendar.
pub fn store_key(policy_uid: &str, source: &CalendarSource) -> String {
    let digest = blake3::hash(serde_json::json!(source).to_string().as_bytes()).to_hex();
    format!("{policy_uid}.{}", &digest[..32])
}
