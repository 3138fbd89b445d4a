//! Writing a ConfigMap.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api, Client,
    api::{Patch, PatchParams},
};
use serde_json::json;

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
