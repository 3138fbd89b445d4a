//! Waiting for objects to change, on a watch of the API server.

use std::collections::BTreeMap;

use futures::StreamExt;
use kube::{
    Api, ResourceExt,
    api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams, PostParams},
    runtime::{
        WatchStreamExt,
        watcher::{self, Event},
    },
};
use serde_json::{Value, from_value, json};
use tokio::time::{Instant, timeout_at};

use crate::{
    client::{block_on, client},
    wait::{gave_up, limit},
};

/// A selection of the objects of one resource.
#[must_use]
pub struct Objects {
    resource: ApiResource,
    namespace: Option<String>,
    labels: String,
    fields: String,
}

/// All the objects of a resource, such as `pods` or `harvestjobs`, in every namespace.
pub fn objects(resource: &str) -> Objects {
    let group = match resource {
        "accesspolicies" | "accounts" | "harvestjobs" | "hostpolicies" | "idlehosts"
        | "virtualclusters" => "gleaner.dev",
        "leases" => "coordination.k8s.io",
        "daemonsets" | "deployments" => "apps",
        "events" | "namespaces" | "nodes" | "pods" | "secrets" | "serviceaccounts" => "",
        _ => panic!("the group of the resource {resource} is not listed here"),
    };
    // A request's path has only the plural, so the kind does not matter.
    let resource =
        ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, "v1", ""), resource);
    Objects { resource, namespace: None, labels: String::new(), fields: String::new() }
}

impl Objects {
    pub fn within(self, namespace: &str) -> Self {
        Self { namespace: Some(namespace.to_owned()), ..self }
    }

    pub fn named(self, name: &str) -> Self {
        self.with_fields(&format!("metadata.name={name}"))
    }

    pub fn with_labels(self, selector: &str) -> Self {
        Self { labels: selector.to_owned(), ..self }
    }

    pub fn with_fields(self, selector: &str) -> Self {
        let fields = format!("{},{selector}", self.fields);
        Self { fields: fields.trim_start_matches(',').to_owned(), ..self }
    }

    /// The objects as they are now.
    #[track_caller]
    pub fn list(&self) -> Vec<Value> {
        let selection = ListParams::default().labels(&self.labels).fields(&self.fields);
        let listed = block_on(self.api().list(&selection)).expect("the API server should answer");
        listed.items.iter().map(|object| json!(object)).collect()
    }

    /// The first of the objects, which must exist.
    #[track_caller]
    pub fn get(&self) -> Value {
        let first = self.list().into_iter().next();
        first.unwrap_or_else(|| panic!("no {} match {}", self.resource.plural, self.fields))
    }

    /// Creates an object, and returns it as the API server has stored it.
    #[track_caller]
    pub fn create(&self, object: Value) -> Value {
        let object = from_value(object).expect("it is an object");
        let created = block_on(self.api().create(&PostParams::default(), &object));
        json!(created.expect("the API server should take the object"))
    }

    #[track_caller]
    pub(crate) fn delete(&self, name: &str) {
        let deleted = block_on(self.api().delete(name, &DeleteParams::default()));
        deleted.expect("the API server should delete the object");
    }

    /// Calls `find` with the objects, in the order of their names, at first and after each change.
    /// Returns the first value that `find` gives.
    #[track_caller]
    pub fn until<T>(&self, what: &str, mut find: impl FnMut(&[Value]) -> Option<T>) -> T {
        let selection = watcher::Config::default().labels(&self.labels).fields(&self.fields);
        let mut events = watcher::watcher(self.api(), selection).default_backoff().boxed();
        let (deadline, mut known) = (Instant::now() + limit(), BTreeMap::new());
        let (mut is_listing, mut last_error) = (true, None);
        let key = |object: &DynamicObject| (object.namespace(), object.name_any());
        while let Ok(Some(event)) = block_on(async { timeout_at(deadline, events.next()).await }) {
            match event {
                Ok(Event::Init) => (is_listing, known) = (true, BTreeMap::new()),
                Ok(Event::InitDone) => is_listing = false,
                Ok(Event::InitApply(mut object) | Event::Apply(mut object)) => {
                    object.metadata.managed_fields = None;
                    known.insert(key(&object), json!(object));
                }
                Ok(Event::Delete(object)) => drop(known.remove(&key(&object))),
                // The watcher tries again, since tests pause and restart the API server.
                Err(cause) => last_error = Some(cause),
            }
            if !is_listing && let Some(found) = find(&known.values().cloned().collect::<Vec<_>>()) {
                return found;
            }
        }
        let seen = known
            .iter()
            .map(|((_, name), object)| format!("\n{name} has the status {}", object["status"]));
        let error = last_error.map(|cause| format!("\nThe watch last failed with: {cause}"));
        panic!("{} waiting until {what}{}", gave_up(), seen.chain(error).collect::<String>());
    }

    /// Waits until `holds` is true of some object, and returns that object.
    #[track_caller]
    pub fn until_any(&self, what: &str, mut holds: impl FnMut(&Value) -> bool) -> Value {
        self.until(what, |all| all.iter().find(|object| holds(object)).cloned())
    }

    /// Waits until `holds` is true of every object.
    #[track_caller]
    pub fn until_all(&self, what: &str, mut holds: impl FnMut(&Value) -> bool) {
        self.until(what, |all| all.iter().all(&mut holds).then_some(()));
    }

    /// Waits until there are exactly `count` objects, and returns them.
    #[track_caller]
    pub fn until_count(&self, what: &str, count: usize) -> Vec<Value> {
        self.until(what, |all| (all.len() == count).then(|| all.to_vec()))
    }

    /// Waits until no object is left.
    #[track_caller]
    pub fn until_gone(&self) {
        self.until_count(&format!("the {} have gone", self.resource.plural), 0);
    }

    fn api(&self) -> Api<DynamicObject> {
        match &self.namespace {
            Some(namespace) => Api::namespaced_with(client(), namespace, &self.resource),
            None => Api::all_with(client(), &self.resource),
        }
    }
}
