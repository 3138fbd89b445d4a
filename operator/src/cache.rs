//! A watched copy of one kind of object, which never lacks the operator's own last write.

use std::{
    collections::HashMap,
    fmt::Debug,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use futures::{StreamExt, channel::mpsc, stream::BoxStream};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{DeleteParams, PostParams, Preconditions},
    core::{DeserializeGuard, NamespaceResourceScope, Request},
    runtime::{
        WatchStreamExt,
        reflector::{self, ObjectRef, Store, store::Writer},
        watcher::{self, Event},
    },
};
use serde::{Serialize, de::DeserializeOwned};
use tracing::warn;

use crate::cluster::Clients;

pub trait Kind:
    Resource<DynamicType = ()> + Clone + Debug + Serialize + DeserializeOwned + Send + Sync + 'static
{
}

impl<K> Kind for K where
    K: Resource<DynamicType = ()>
        + Clone
        + Debug
        + Serialize
        + DeserializeOwned
        + Send
        + Sync
        + 'static
{
}

pub enum Change<K> {
    /// This object was added, changed or deleted.
    One(Arc<K>),
    /// The watch began again, and anything may have changed.
    All,
}

pub struct Cache<K: Kind> {
    client: Client,
    watched: Store<K>,
    shared: Mutex<Shared<K>>,
}

struct Shared<K: Kind> {
    /// The newest version that the watch has shown.
    shown: u64,
    /// Own writes that are newer still.
    written: HashMap<ObjectRef<K>, Arc<K>>,
    subscribers: Vec<mpsc::UnboundedSender<Change<K>>>,
}

/// Resource versions of one kind are integers that grow with each write.
pub fn version(object: &impl Resource) -> u64 {
    object.meta().resource_version.as_ref().and_then(|text| text.parse().ok()).unwrap_or(0)
}

/// Whether a write failed only because the object is no longer as it was seen.
pub fn is_stale(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Api(status) if matches!(status.code, 404 | 409))
}

impl<K: Kind> Cache<K> {
    /// Returns once the first list is in.
    pub async fn watch(clients: &Clients, config: watcher::Config) -> anyhow::Result<Arc<Self>> {
        Self::follow(clients, Api::all(clients.watches.clone()), config).await
    }

    /// The same, of one namespace.
    pub async fn watch_in(clients: &Clients, namespace: &str) -> anyhow::Result<Arc<Self>>
    where
        K: Resource<Scope = NamespaceResourceScope>,
    {
        let api = Api::namespaced(clients.watches.clone(), namespace);
        Self::follow(clients, api, watcher::Config::default()).await
    }

    async fn follow(
        clients: &Clients,
        api: Api<DeserializeGuard<K>>,
        config: watcher::Config,
    ) -> anyhow::Result<Arc<Self>> {
        let (watched, mut writer) = reflector::store();
        let cache = Arc::new(Self::new(clients.requests.clone(), watched));
        let mut events = watcher::watcher(api, config).default_backoff().boxed();
        let fed = cache.clone();
        tokio::spawn(async move {
            while let Some(event) = events.next().await {
                match event {
                    Ok(event) => fed.take_in(event, &mut writer),
                    Err(cause) => warn!(kind = %K::kind(&()), %cause, "cannot watch"),
                }
            }
        });
        cache.watched.wait_until_ready().await?;
        Ok(cache)
    }

    fn new(client: Client, watched: Store<K>) -> Self {
        let shared = Shared { shown: 0, written: HashMap::new(), subscribers: Vec::new() };
        Self { client, watched, shared: Mutex::new(shared) }
    }

    /// An object that does not decode is left as it was last seen, and stops nothing.
    fn take_in(&self, event: Event<DeserializeGuard<K>>, writer: &mut Writer<K>) {
        let decoded = |guard: DeserializeGuard<K>| match guard.0 {
            Ok(mut object) => {
                object.meta_mut().managed_fields = None;
                Some(object)
            }
            Err(invalid) => {
                let (kind, name) = (K::kind(&()), invalid.metadata.name.unwrap_or_default());
                warn!(%kind, name, cause = invalid.error, "cannot read an object");
                let mut key = ObjectRef::new(&name);
                key.namespace = invalid.metadata.namespace;
                self.watched.get(&key).map(Arc::unwrap_or_clone)
            }
        };
        let event = match event {
            Event::Apply(guard) => decoded(guard).map(Event::Apply),
            Event::Delete(guard) => decoded(guard).map(Event::Delete),
            Event::InitApply(guard) => decoded(guard).map(Event::InitApply),
            Event::Init => Some(Event::Init),
            Event::InitDone => Some(Event::InitDone),
        };
        let Some(event) = event else { return };

        let mut shared = self.shared();
        writer.apply_watcher_event(&event);
        let (newest, object) = match event {
            Event::Apply(object) | Event::Delete(object) => {
                (version(&object), Some(Arc::new(object)))
            }
            Event::InitDone => {
                (self.watched.state().iter().map(|o| version(&**o)).max().unwrap_or(0), None)
            }
            Event::Init | Event::InitApply(_) => return,
        };
        let shown = shared.shown.max(newest);
        shared.shown = shown;
        shared.written.retain(|_, object| version(&**object) > shown);
        let change = || object.clone().map_or(Change::All, Change::One);
        shared.subscribers.retain(|subscriber| subscriber.unbounded_send(change()).is_ok());
    }

    fn shared(&self) -> MutexGuard<'_, Shared<K>> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn get(&self, key: &ObjectRef<K>) -> Option<Arc<K>> {
        let shared = self.shared();
        shared.written.get(key).cloned().or_else(|| self.watched.get(key))
    }

    pub fn all(&self) -> Vec<Arc<K>> {
        let shared = self.shared();
        let mut all = self.watched.state();
        all.retain(|object| !shared.written.contains_key(&ObjectRef::from_obj(&**object)));
        all.extend(shared.written.values().cloned());
        all
    }

    /// The objects as the watch alone has shown them.
    pub fn watched(&self) -> Store<K> {
        self.watched.clone()
    }

    /// Every change from now on.
    pub fn changes(&self) -> mpsc::UnboundedReceiver<Change<K>> {
        let (subscriber, changes) = mpsc::unbounded();
        self.shared().subscribers.push(subscriber);
        changes
    }

    /// The same, for those who do not care what changed.
    pub fn ticks(&self) -> BoxStream<'static, ()> {
        self.changes().map(drop).boxed()
    }

    pub async fn create(&self, object: &K) -> kube::Result<Arc<K>> {
        self.send(path(object).create(&PostParams::default(), body(object)?)).await
    }

    /// Fails with a conflict unless `object` is of the current version, as does the next.
    pub async fn replace(&self, object: &K) -> kube::Result<Arc<K>> {
        let name = object.name_any();
        self.send(path(object).replace(&name, &PostParams::default(), body(object)?)).await
    }

    pub async fn replace_status(&self, object: &K) -> kube::Result<Arc<K>> {
        let (name, params) = (object.name_any(), PostParams::default());
        self.send(path(object).replace_subresource("status", &name, &params, body(object)?)).await
    }

    /// Reads the object again from the API server.
    pub async fn refresh(&self, object: &K) -> kube::Result<Arc<K>> {
        self.send(path(object).get(&object.name_any(), &kube::api::GetParams::default())).await
    }

    /// Deletes this very object, and never a successor of the same name.
    pub async fn delete(&self, object: &K, grace_period_seconds: Option<u32>) -> kube::Result<()> {
        let preconditions = Some(Preconditions { uid: object.uid(), resource_version: None });
        let params = DeleteParams { grace_period_seconds, preconditions, ..Default::default() };
        let request = path(object).delete(&object.name_any(), &params);
        match self.client.request_status::<K>(request.map_err(kube::Error::BuildRequest)?).await {
            Ok(answer) => drop(answer.map_left(|leaving| self.remember(leaving))),
            Err(error) if is_stale(&error) => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    async fn send(
        &self,
        request: Result<http::Request<Vec<u8>>, kube::core::request::Error>,
    ) -> kube::Result<Arc<K>> {
        Ok(self.remember(self.client.request(request.map_err(kube::Error::BuildRequest)?).await?))
    }

    fn remember(&self, mut object: K) -> Arc<K> {
        object.meta_mut().managed_fields = None;
        let (key, object) = (ObjectRef::from_obj(&object), Arc::new(object));
        let mut shared = self.shared();
        let known = shared.written.get(&key).map_or(shared.shown, |earlier| version(&**earlier));
        if version(&*object) > known {
            shared.written.insert(key, object.clone());
        }
        object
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

    fn host(name: &str, version: u64, spec: &serde_json::Value) -> DeserializeGuard<IdleHost> {
        let metadata = json!({"name": name, "resourceVersion": version.to_string()});
        from_value(json!({"metadata": metadata, "spec": spec})).unwrap()
    }

    fn good(name: &str, version: u64) -> DeserializeGuard<IdleHost> {
        host(name, version, &json!({}))
    }

    /// A cache whose client is never used.
    fn cache() -> (Cache<IdleHost>, Writer<IdleHost>) {
        let config = kube::Config::new("http://127.0.0.1:1".parse().unwrap());
        let (watched, writer) = reflector::store();
        (Cache::new(config.try_into().unwrap(), watched), writer)
    }

    fn versions(cache: &Cache<IdleHost>) -> Vec<u64> {
        cache.all().iter().map(|host| version(&**host)).collect()
    }

    #[tokio::test]
    async fn an_own_write_stands_until_the_watch_has_passed_it() {
        let (cache, mut writer) = cache();
        cache.remember(good("a", 5).0.unwrap());
        cache.take_in(Event::Apply(good("a", 4)), &mut writer);
        assert_eq!(versions(&cache), [5]);
        cache.take_in(Event::Apply(good("a", 6)), &mut writer);
        assert_eq!(versions(&cache), [6]);
    }

    #[tokio::test]
    async fn a_write_answered_after_the_deletion_brings_nothing_back() {
        let (cache, mut writer) = cache();
        cache.take_in(Event::Apply(good("a", 5)), &mut writer);
        cache.take_in(Event::Delete(good("a", 6)), &mut writer);
        cache.remember(good("a", 5).0.unwrap());
        assert!(cache.all().is_empty());
    }

    #[tokio::test]
    async fn an_object_that_does_not_decode_stays_as_it_was_and_can_still_go() {
        let (cache, mut writer) = cache();
        let broken = |version| host("a", version, &json!({"terms": 1}));
        cache.take_in(Event::Apply(good("a", 5)), &mut writer);
        cache.take_in(Event::Apply(broken(6)), &mut writer);
        assert_eq!(versions(&cache), [5]);
        cache.take_in(Event::Delete(broken(7)), &mut writer);
        assert!(cache.all().is_empty());
    }
}
