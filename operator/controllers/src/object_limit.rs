//! Keeps one namespace from filling the operator's memory with jobs and reservations.
//!
//! The operator holds every such object. It lists the namespaces that have reached the limit in a ConfigMap, and an
//! admission policy refuses their new objects.

use std::{collections::HashMap, sync::Arc, time::Duration};

use gleaner_informers::{
    cache::{Cache, Changed, Kind},
    informers::Informers,
    metadata::key_in_namespace_of,
    pass_timer::PassTimer,
};
use kube::{ResourceExt, runtime::reflector::ObjectRef};
use serde::Serialize;

use crate::config_maps::{apply_if_changed, name_list};

const CONFIG_MAP: &str = "gleaner-full-namespaces";
/// The limit for one namespace, in bytes. The admission policy's message states the same number.
const LIMIT: usize = 256 << 20;
/// About what an object takes in memory besides its text.
const OVERHEAD: usize = 2 << 10;
/// The least time between two updates of the sizes.
const PAUSE: Duration = Duration::from_millis(500);

pub async fn run(informers: Arc<Informers>, own_namespace: String) -> anyhow::Result<()> {
    let mut jobs = Sizes::new(&informers.jobs);
    let mut clusters = Sizes::new(&informers.clusters);
    let changes =
        [informers.jobs.ticks(), informers.clusters.ticks(), informers.config_maps.ticks()];
    let mut pass_timer = PassTimer::new("object limit", 20, changes);
    loop {
        let pass = async {
            let mut totals = HashMap::<_, usize>::new();
            for (namespace, size) in
                jobs.update(&informers.jobs).chain(clusters.update(&informers.clusters))
            {
                *totals.entry(namespace).or_default() += size;
            }
            let full = totals.into_iter().filter(|&(_, total)| total >= LIMIT);
            let names = name_list(full.map(|(namespace, _)| namespace.to_owned()));
            apply_if_changed(&informers, &own_namespace, CONFIG_MAP, ("names", &names))
                .await
                .map(|()| None)
        };
        pass_timer.run_pass(pass).await;
        tokio::time::sleep(PAUSE).await;
    }
}

/// The size of each object of one kind. Only objects that have changed are measured again.
struct Sizes<K: Kind> {
    changed: Changed<K>,
    sizes: HashMap<ObjectRef<K>, usize>,
}

impl<K: Kind + Serialize> Sizes<K> {
    fn new(cache: &Cache<K>) -> Self {
        Self { changed: cache.changed(), sizes: HashMap::new() }
    }

    /// Returns the namespace and the size of every object.
    fn update(&mut self, cache: &Cache<K>) -> impl Iterator<Item = (&str, usize)> {
        let changed = self.changed.take().unwrap_or_else(|| {
            self.sizes.clear();
            cache.all().iter().map(|it| key_in_namespace_of(&**it, &it.name_any())).collect()
        });
        for key in changed {
            match cache.get(&key) {
                Some(object) => self
                    .sizes
                    .insert(key, OVERHEAD + serde_json::to_vec(&*object).map_or(0, |it| it.len())),
                None => self.sizes.remove(&key),
            };
        }
        self.sizes.iter().map(|(key, &size)| (key.namespace.as_deref().unwrap_or_default(), size))
    }
}
