//! A watch cache for one kind of object. It shows the operator's own writes before the watch delivers them.

use std::{
    collections::{HashMap, HashSet},
    fmt::Debug,
    sync::Arc,
};

use futures::{FutureExt, StreamExt, channel::mpsc, future::join_all, stream::BoxStream};
use gleaner_common::published::ticks;
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{DeleteParams, PostParams, Preconditions},
    core::{NamespaceResourceScope, Request},
    runtime::{
        WatchStreamExt,
        reflector::{self, ObjectRef, Store, store::Writer},
        watcher::{self, Event},
    },
};
use parking_lot::Mutex;
use serde::{Serialize, de::DeserializeOwned};
use tokio::sync::watch;
use tracing::warn;

use crate::{
    clients::Clients, metadata::key_in_namespace_of, parsed::Parsed, write_permits::WritePermits,
};

/// The most concurrent requests for one kind in one namespace.
const AT_ONCE: usize = 6;
/// The limit for pods is lower, because each write is expensive and causes several more from a kubelet.
const PODS_AT_ONCE: usize = 2;
/// The limit for VirtualClusters is higher. A new job waits for the allocator's whole cycle, so a cycle's writes go out together.
const CLUSTERS_AT_ONCE: usize = 32;
/// How many objects are listed at a time. Each object takes about 20 kB until it is trimmed.
const PAGE_SIZE: u32 = 500;

pub trait Kind:
    Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static
{
}

impl<K> Kind for K where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static
{
}

pub enum Change<K> {
    /// This object was added, changed or deleted.
    One(Arc<K>),
    /// The watch began again, and anything may have changed.
    All,
}

/// Collects the keys of changed objects, for readers that recompute only what has changed.
pub struct Changed<K: Kind>(BoxStream<'static, Option<ObjectRef<K>>>);

impl<K: Kind> Changed<K> {
    #[must_use]
    pub fn or(self, other: Self) -> Self {
        Self(futures::stream::select(self.0, other.0).boxed())
    }

    /// Returns the keys that have changed since the last call. None means that any object may have changed, as on the first call.
    pub fn take(&mut self) -> Option<HashSet<ObjectRef<K>>> {
        let next = || self.0.next().now_or_never()?;
        std::iter::from_fn(next).collect::<Vec<_>>().into_iter().collect()
    }
}

pub struct Cache<K: Kind> {
    client: Client,
    watched: Store<K>,
    /// Drops the parts of an object that need not be cached.
    trim: fn(&mut K),
    permits: WritePermits,
    shared: Mutex<Shared<K>>,
}

struct Shared<K: Kind> {
    /// The newest version that the watch has shown.
    shown: u64,
    /// The newest of the operator's writes when the latest list began. That list reflects the write, even if its object has since
    /// been deleted and every listed object is older.
    written_before_list: u64,
    /// The operator's own writes that are newer than `shown`.
    written: HashMap<ObjectRef<K>, Arc<K>>,
    /// The objects that `create_together` is still creating, and that `all` leaves out.
    hidden: HashSet<ObjectRef<K>>,
    subscribers: Vec<mpsc::UnboundedSender<Change<K>>>,
    /// For the readers that need not know what has changed. Unlike a subscriber's queue, it keeps no object in memory.
    ticks: watch::Sender<()>,
}

impl<K: Kind> Shared<K> {
    fn announce(&mut self, change: impl Fn() -> Change<K>) {
        self.subscribers.retain(|subscriber| subscriber.unbounded_send(change()).is_ok());
        self.ticks.send_replace(());
    }
}

/// Resource versions of one kind are integers that grow with each write.
pub fn version(object: &impl Resource) -> u64 {
    object.meta().resource_version.as_ref().and_then(|text| text.parse().ok()).unwrap_or(0)
}

/// Runs all the writes, a few at a time. A failed write does not stop the others.
pub async fn write_all<T>(writes: Vec<impl Future<Output = kube::Result<T>>>) -> kube::Result<()> {
    let results: Vec<_> = futures::stream::iter(writes).buffer_unordered(AT_ONCE).collect().await;
    results.into_iter().try_for_each(|result| result.map(drop))
}

/// Whether a write failed only because the object was changed or deleted after it was read.
pub fn is_stale(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Api(status) if matches!(status.code, 404 | 409))
}

impl<K: Kind> Cache<K> {
    /// Watches all objects of the kind. Returns once the initial list has arrived.
    pub async fn watch(clients: &Clients) -> anyhow::Result<Arc<Self>> {
        Self::watch_filtered(clients, watcher::Config::default(), |_| {}).await
    }

    /// Like [`Self::watch`], but caches only the objects that `config` selects, and applies `trim` to each.
    pub async fn watch_filtered(
        clients: &Clients,
        config: watcher::Config,
        trim: fn(&mut K),
    ) -> anyhow::Result<Arc<Self>> {
        Self::start_watch(clients, Api::all(clients.watches.clone()), config, trim).await
    }

    /// Like [`Self::watch`], but caches only the objects in one namespace that `config` selects.
    pub async fn watch_in(
        clients: &Clients,
        namespace: &str,
        config: watcher::Config,
    ) -> anyhow::Result<Arc<Self>>
    where
        K: Resource<Scope = NamespaceResourceScope>,
    {
        let api = Api::namespaced(clients.watches.clone(), namespace);
        Self::start_watch(clients, api, config, |_| {}).await
    }

    async fn start_watch(
        clients: &Clients,
        api: Api<Parsed<K>>,
        config: watcher::Config,
        trim: fn(&mut K),
    ) -> anyhow::Result<Arc<Self>> {
        let (watched, mut writer) = reflector::store();
        let cache = Arc::new(Self::new(clients.requests.clone(), watched, trim));
        let mut events =
            watcher::watcher(api, config.page_size(PAGE_SIZE)).default_backoff().boxed();
        let watcher_cache = cache.clone();
        tokio::spawn(async move {
            while let Some(event) = events.next().await {
                match event {
                    Ok(event) => watcher_cache.apply_event(event, &mut writer),
                    Err(cause) => warn!(kind = %K::kind(&()), %cause, "cannot watch"),
                }
            }
        });
        cache.watched.wait_until_ready().await?;
        Ok(cache)
    }

    fn new(client: Client, watched: Store<K>, trim: fn(&mut K)) -> Self {
        let (shown, written_before_list, written, hidden, subscribers, ticks) = Default::default();
        let shared =
            Mutex::new(Shared { shown, written_before_list, written, hidden, subscribers, ticks });
        let permits = WritePermits::new(match &*K::kind(&()) {
            "Pod" => PODS_AT_ONCE,
            "VirtualCluster" => CLUSTERS_AT_ONCE,
            _ => AT_ONCE,
        });
        Self { client, watched, trim, permits, shared }
    }

    fn trimmed(&self, mut object: K) -> K {
        object.meta_mut().managed_fields = None;
        (self.trim)(&mut object);
        object
    }

    /// Applies a watch event. An object that cannot be decoded keeps its last cached version, and the watch continues.
    fn apply_event(&self, event: Event<Parsed<K>>, writer: &mut Writer<K>) {
        let decoded = |parsed: Parsed<K>| match parsed.0 {
            Ok(object) => Some(self.trimmed(object)),
            Err(invalid) => {
                let (kind, name) = (K::kind(&()), invalid.metadata.name.unwrap_or_default());
                warn!(%kind, name, cause = invalid.cause, "cannot read an object");
                let mut key = ObjectRef::new(&name);
                key.namespace = invalid.metadata.namespace;
                self.watched.get(&key).map(Arc::unwrap_or_clone)
            }
        };
        let event = match event {
            Event::Apply(parsed) => decoded(parsed).map(Event::Apply),
            Event::Delete(parsed) => decoded(parsed).map(Event::Delete),
            Event::InitApply(parsed) => decoded(parsed).map(Event::InitApply),
            Event::Init => Some(Event::Init),
            Event::InitDone => Some(Event::InitDone),
        };
        let Some(event) = event else { return };

        let mut shared = self.shared.lock();
        writer.apply_watcher_event(&event);
        let (newest, object) = match event {
            // The subscribers share the store's copy, so that their queues do not hold a second one.
            Event::Apply(object) => {
                (version(&object), self.watched.get(&ObjectRef::from_obj(&object)))
            }
            Event::Delete(object) => (version(&object), Some(Arc::new(object))),
            Event::Init => {
                let written = shared.written.values().map(|it| version(&**it));
                shared.written_before_list = written.max().unwrap_or(0);
                return;
            }
            Event::InitApply(_) => return,
            Event::InitDone => {
                let listed = self.watched.state().into_iter().map(|it| version(&*it));
                (listed.fold(shared.written_before_list, u64::max), None)
            }
        };
        let shown = shared.shown.max(newest);
        shared.shown = shown;
        shared.written.retain(|_, object| version(&**object) > shown);
        shared.announce(|| object.clone().map_or(Change::All, Change::One));
    }

    pub fn get(&self, key: &ObjectRef<K>) -> Option<Arc<K>> {
        let shared = self.shared.lock();
        shared.written.get(key).cloned().or_else(|| self.watched.get(key))
    }

    pub fn all(&self) -> Vec<Arc<K>> {
        let shared = self.shared.lock();
        let keys = shared.written.keys().chain(&shared.hidden);
        let overlaid: HashSet<_> =
            keys.map(|key| (key.namespace.as_ref(), Some(&key.name))).collect();
        let mut all = self.watched.state();
        if !overlaid.is_empty() {
            all.retain(|it| {
                !overlaid.contains(&(it.meta().namespace.as_ref(), it.meta().name.as_ref()))
            });
        }
        let written = shared.written.iter().filter(|(key, _)| !shared.hidden.contains(key));
        all.extend(written.map(|(_, object)| object.clone()));
        all
    }

    /// Returns the objects as the watch has shown them, without the operator's newer writes.
    pub fn watched(&self) -> Store<K> {
        self.watched.clone()
    }

    /// Subscribes to every change from now on.
    pub fn changes(&self) -> mpsc::UnboundedReceiver<Change<K>> {
        let (subscriber, changes) = mpsc::unbounded();
        self.shared.lock().subscribers.push(subscriber);
        changes
    }

    /// Like [`Self::changes`], but collects only namespaces and names.
    pub fn changed<Other: Kind>(&self) -> Changed<Other> {
        let key = |change| match change {
            Change::<K>::One(object) => Some(key_in_namespace_of(&*object, &object.name_any())),
            Change::All => None,
        };
        Changed(futures::stream::iter([None]).chain(self.changes().map(key)).boxed())
    }

    /// Like [`Self::changes`], but does not say what has changed. Changes that pile up give one tick.
    pub fn ticks(&self) -> BoxStream<'static, ()> {
        ticks(&self.shared.lock().ticks)
    }

    /// Creates an object of this kind. `object` may be of a fuller type than the cached one, such as `Pod` for `JobPod`.
    pub async fn create(&self, object: &(impl Kind + Serialize)) -> kube::Result<Arc<K>> {
        self.send(object, path(object).create(&PostParams::default(), body(object)?)).await
    }

    /// Reads the object again from the API server.
    pub async fn refresh(&self, object: &K) -> kube::Result<Arc<K>> {
        self.send(object, path(object).get(&object.name_any(), &kube::api::GetParams::default()))
            .await
    }

    /// Deletes the object with this UID, and never a later object of the same name.
    pub async fn delete(&self, object: &K, grace_period_seconds: Option<u32>) -> kube::Result<()> {
        let preconditions = Some(Preconditions { uid: object.uid(), resource_version: None });
        let params = DeleteParams { grace_period_seconds, preconditions, ..Default::default() };
        let request = path(object).delete(&object.name_any(), &params);
        let _permit = self.permits.acquire(object.namespace()).await;
        match self.client.request_status::<K>(request.map_err(kube::Error::BuildRequest)?).await {
            Ok(answer) => drop(answer.map_left(|leaving| self.remember(leaving))),
            Err(error) if is_stale(&error) => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    async fn send(
        &self,
        object: &impl Kind,
        request: Result<http::Request<Vec<u8>>, kube::core::request::Error>,
    ) -> kube::Result<Arc<K>> {
        let _permit = self.permits.acquire(object.namespace()).await;
        // Thousands of these futures may be waiting for a permit. Boxing the request keeps each of them small.
        let answer = Box::pin(self.client.request(request.map_err(kube::Error::BuildRequest)?));
        Ok(self.remember(answer.await?))
    }

    fn remember(&self, object: K) -> Arc<K> {
        let (key, object) = (ObjectRef::from_obj(&object), Arc::new(self.trimmed(object)));
        let mut shared = self.shared.lock();
        let known = shared.written.get(&key).map_or(shared.shown, |earlier| version(&**earlier));
        if version(&*object) > known {
            shared.written.insert(key, object.clone());
        }
        object
    }
}

impl<K: Kind + Serialize> Cache<K> {
    /// Creates the objects concurrently. [`Self::all`] shows none of them until every request has had its response.
    /// Only one caller at a time may use this.
    pub async fn create_together(&self, objects: &[K]) -> Vec<kube::Result<Arc<K>>> {
        self.shared.lock().hidden = objects.iter().map(ObjectRef::from_obj).collect();
        let answers = join_all(objects.iter().map(|object| self.create(object))).await;
        let mut shared = self.shared.lock();
        for key in std::mem::take(&mut shared.hidden) {
            if let Some(object) =
                shared.written.get(&key).cloned().or_else(|| self.watched.get(&key))
            {
                shared.announce(|| Change::One(object.clone()));
            }
        }
        answers
    }

    /// Fails with a conflict unless `object` has the current resource version. So does [`Self::replace_status`].
    pub async fn replace(&self, object: &K) -> kube::Result<Arc<K>> {
        let name = object.name_any();
        self.send(object, path(object).replace(&name, &PostParams::default(), body(object)?)).await
    }

    pub async fn replace_status(&self, object: &K) -> kube::Result<Arc<K>> {
        let (name, params) = (object.name_any(), PostParams::default());
        self.send(object, path(object).replace_subresource("status", &name, &params, body(object)?))
            .await
    }

    /// Asks whether [`Self::replace_status`] would succeed, and changes nothing.
    pub async fn dry_run_status(&self, object: &K) -> kube::Result<()> {
        let params = PostParams { dry_run: true, ..PostParams::default() };
        let request =
            path(object).replace_subresource("status", &object.name_any(), &params, body(object)?);
        self.client.request_text(request.map_err(kube::Error::BuildRequest)?).await.map(drop)
    }
}

fn path<K: Kind>(object: &K) -> Request {
    Request::new(K::url_path(&(), object.meta().namespace.as_deref()))
}

fn body(object: &impl Serialize) -> kube::Result<Vec<u8>> {
    serde_json::to_vec(object).map_err(kube::Error::SerdeError)
}

#[cfg(test)]
mod tests {
    use gleaner_crds::IdleHost;
    use serde_json::{from_value, json};

    use super::*;

    fn host(name: &str, version: u64, spec: &serde_json::Value) -> Parsed<IdleHost> {
        let metadata = json!({"name": name, "resourceVersion": version.to_string()});
        from_value(json!({"metadata": metadata, "spec": spec})).unwrap()
    }

    fn good(name: &str, version: u64) -> Parsed<IdleHost> {
        host(name, version, &json!({}))
    }

    /// A cache whose client is never used.
    fn cache() -> (Cache<IdleHost>, Writer<IdleHost>) {
        let config = kube::Config::new("http://127.0.0.1:1".parse().unwrap());
        let (watched, writer) = reflector::store();
        (Cache::new(config.try_into().unwrap(), watched, |_| {}), writer)
    }

    fn versions(cache: &Cache<IdleHost>) -> Vec<u64> {
        cache.all().iter().map(|host| version(&**host)).collect()
    }

    #[tokio::test]
    async fn an_own_write_stands_until_the_watch_has_passed_it() {
        let (cache, mut writer) = cache();
        cache.remember(good("a", 5).0.unwrap());
        cache.apply_event(Event::Apply(good("a", 4)), &mut writer);
        assert_eq!(versions(&cache), [5]);
        cache.apply_event(Event::Apply(good("a", 6)), &mut writer);
        assert_eq!(versions(&cache), [6]);
    }

    #[tokio::test]
    async fn objects_that_are_created_together_show_together() {
        let (cache, mut writer) = cache();
        let both = [good("a", 0), good("b", 0)].map(|it| it.0.unwrap());
        let permits = futures::future::join_all(
            (0..AT_ONCE).map(|_| cache.permits.acquire(both[0].namespace())),
        )
        .await;
        let mut creating = Box::pin(cache.create_together(&both));
        assert!(futures::poll!(&mut creating).is_pending());
        cache.apply_event(Event::Apply(good("b", 5)), &mut writer);
        assert!(cache.all().is_empty());

        let mut changes = cache.changes();
        drop(permits);
        creating.await;
        assert_eq!(versions(&cache), [5]);
        assert!(changes.next().await.is_some());
    }

    #[tokio::test]
    async fn what_has_changed_is_all_at_first_and_after_a_new_list() {
        let (cache, mut writer) = cache();
        let mut changed = cache.changed::<IdleHost>();
        cache.apply_event(Event::Apply(good("a", 4)), &mut writer);
        assert_eq!([changed.take(), changed.take()], [None, Some(HashSet::new())]);
        cache.apply_event(Event::Delete(good("a", 5)), &mut writer);
        assert_eq!(changed.take(), Some([ObjectRef::new("a")].into()));
        cache.apply_event(Event::InitDone, &mut writer);
        assert_eq!(changed.take(), None);
    }

    #[tokio::test]
    async fn readers_that_lag_keep_no_copy_of_a_cached_object() {
        let (cache, mut writer) = cache();
        let (mut changes, mut ticks) = (cache.changes(), cache.ticks());
        cache.apply_event(Event::Apply(good("a", 4)), &mut writer);
        let Some(Change::One(changed)) = changes.next().await else { panic!("a is announced") };
        assert!(Arc::ptr_eq(&changed, &cache.all()[0]));
        cache.apply_event(Event::Apply(good("a", 5)), &mut writer);
        assert_eq!(Arc::strong_count(&changed), 1);
        assert_eq!(ticks.next().await, Some(()));
    }

    #[tokio::test]
    async fn a_write_answered_after_the_deletion_brings_nothing_back() {
        let (cache, mut writer) = cache();
        cache.apply_event(Event::Apply(good("a", 5)), &mut writer);
        cache.apply_event(Event::Delete(good("a", 6)), &mut writer);
        cache.remember(good("a", 5).0.unwrap());
        assert!(cache.all().is_empty());
    }

    #[tokio::test]
    async fn a_new_list_drops_an_own_write_whose_object_has_gone_and_keeps_a_later_write() {
        let (cache, mut writer) = cache();
        cache.remember(good("deleted", 5).0.unwrap());
        cache.apply_event(Event::Init, &mut writer);
        cache.apply_event(Event::InitApply(good("old", 2)), &mut writer);
        cache.remember(good("new", 7).0.unwrap());
        cache.apply_event(Event::InitDone, &mut writer);
        assert_eq!(versions(&cache), [2, 7]);
    }

    #[tokio::test]
    async fn an_object_that_does_not_decode_stays_as_it_was_and_can_still_go() {
        let (cache, mut writer) = cache();
        let broken = |version| host("a", version, &json!({"terms": 1}));
        cache.apply_event(Event::Apply(good("a", 5)), &mut writer);
        cache.apply_event(Event::Apply(broken(6)), &mut writer);
        assert_eq!(versions(&cache), [5]);
        cache.apply_event(Event::Delete(broken(7)), &mut writer);
        assert!(cache.all().is_empty());
    }
}
