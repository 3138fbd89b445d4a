//! The ConfigMaps in which the operator publishes what others need to know.

use std::{sync::Arc, time::Duration};

use gleaner_crds::names::{AUTHORITY_CONFIG_MAP, AUTHORITY_KEY};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api, Client, ResourceExt,
    api::{Patch, PatchParams},
    runtime::reflector::ObjectRef,
};
use serde_json::json;

use crate::{cluster::Cluster, pace::Pace};

/// The parameter of the admission policy that keeps other pods off the desktops.
const DESKTOPS: &str = "gleaner-desktops";

pub struct Publisher {
    pub cluster: Arc<Cluster>,
    pub namespace: String,
    /// The authority's certificate, with which the command line verifies the broker.
    pub certificate: String,
}

impl Publisher {
    pub async fn run(self) -> anyhow::Result<()> {
        let changes = [self.cluster.nodes.ticks(), self.cluster.config_maps.ticks()];
        let mut pace = Pace::new("config maps", 20, changes);
        loop {
            pace.go(self.publish()).await;
        }
    }

    pub async fn publish(&self) -> kube::Result<Option<Duration>> {
        let mut desktops: Vec<_> =
            self.cluster.nodes.all().iter().map(|node| node.name_any()).collect();
        desktops.sort();
        // The policy searches this text for a name between spaces, which is much cheaper than a key for each desktop.
        let desktops = format!(" {} ", desktops.join(" "));
        let (guard, authority) = tokio::join!(
            self.keep(DESKTOPS, ("names", &desktops)),
            self.keep(AUTHORITY_CONFIG_MAP, (AUTHORITY_KEY, &self.certificate)),
        );
        guard.and(authority).map(|()| None)
    }

    async fn keep(&self, name: &str, (key, value): (&str, &str)) -> kube::Result<()> {
        let present = self.cluster.config_maps.get(&ObjectRef::new(name).within(&self.namespace));
        if present.as_ref().and_then(|it| it.data.as_ref()?.get(key)).is_some_and(|it| it == value)
        {
            return Ok(());
        }
        apply(&self.cluster.client, &self.namespace, name, (key, value)).await
    }
}

/// Creates or updates a ConfigMap of one key.
pub async fn apply(
    client: &Client,
    namespace: &str,
    name: &str,
    (key, value): (&str, &str),
) -> kube::Result<()> {
    let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {key: value}});
    let params = PatchParams::apply("gleaner-operator").force();
    let maps = Api::<ConfigMap>::namespaced(client.clone(), namespace);
    maps.patch(name, &params, &Patch::Apply(object)).await.map(drop)
}
