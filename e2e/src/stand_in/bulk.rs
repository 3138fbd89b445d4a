//! Dealing with the API server in bulk.

use std::{
    fmt::Debug,
    time::{Duration, Instant},
};

use anyhow::ensure;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use kube::{
    Api, Resource,
    runtime::{
        WatchStreamExt,
        reflector::{self, Store},
        watcher::{self, Event},
    },
};
use serde::de::DeserializeOwned;
use tokio::time::sleep;

const AT_ONCE: usize = 16;
/// How long [`await_none`] waits without any progress.
const STALL_TIMEOUT: Duration = Duration::from_mins(3);

pub trait Kind:
    Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync
{
}

impl<K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync> Kind for K {}

pub fn events<K: Kind + 'static>(
    api: Api<K>,
    fields: &str,
) -> impl Stream<Item = Event<K>> + use<K> {
    let events = watcher::watcher(api, watcher::Config::default().fields(fields));
    let events = events.default_backoff().modify(|it| it.meta_mut().managed_fields = None);
    events.filter_map(async |event| event.ok())
}

/// A cache of all the objects, which a watch keeps current. `notice` is called with each object after it has been cached.
pub fn follow<K: Kind + 'static>(api: Api<K>, notice: impl Fn(&K) + Send + 'static) -> Store<K> {
    let (store, mut writer) = reflector::store();
    let mut events = events(api, "").boxed();
    tokio::spawn(async move {
        while let Some(event) = events.next().await {
            writer.apply_watcher_event(&event);
            match event {
                Event::Apply(object) => notice(&object),
                Event::InitDone => writer.as_reader().state().iter().for_each(|it| notice(it)),
                _ => {}
            }
        }
    });
    store
}

/// Makes all the requests, several at a time.
pub async fn in_bulk<T>(
    requests: impl IntoIterator<Item = impl Future<Output = anyhow::Result<T>>>,
) -> anyhow::Result<()> {
    stream::iter(requests).buffer_unordered(AT_ONCE).try_for_each(async |_| Ok(())).await
}

/// Waits until `left` returns zero. Fails if the count stops falling.
pub async fn await_none(what: &str, mut left: impl FnMut() -> usize) -> anyhow::Result<()> {
    let (mut fewest, mut since) = (usize::MAX, Instant::now());
    loop {
        match left() {
            0 => return Ok(()),
            left if left < fewest => (fewest, since) = (left, Instant::now()),
            left => ensure!(since.elapsed() < STALL_TIMEOUT, "there are still {left} {what}"),
        }
        sleep(Duration::from_millis(250)).await;
    }
}
