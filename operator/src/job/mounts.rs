//! A job's `mounts`, in its pods' terms.

use gleaner_crds::Mount;
use k8s_openapi::api::core::v1::Event;
use kube::{Api, Client, ResourceExt, api::ListParams};
use serde_json::{Value, json};

use crate::{slim::JobPod, words::quote};

const PREFIX: &str = "mount-";

/// The pod's volumes, and where its container has them.
pub fn volumes(mounts: &[Mount]) -> (Vec<Value>, Vec<Value>) {
    let (mut volumes, mut sources) = (Vec::new(), Vec::new());
    let mut place = |Mount { claim, config_map, secret, path, sub_path, read_only }: &Mount| {
        let source = json!({
            "persistentVolumeClaim": claim.as_ref().map(|name| json!({"claimName": name})),
            "configMap": config_map.as_ref().map(|name| json!({"name": name})),
            "secret": secret.as_ref().map(|name| json!({"secretName": name})),
        });
        // A kubelet waits for ever for a claim that is two volumes of one pod.
        let index = sources.iter().position(|known| *known == source).unwrap_or(sources.len());
        let name = format!("{PREFIX}{index}");
        if index == sources.len() {
            let mut volume = source.clone();
            volume["name"] = json!(name);
            volumes.push(volume);
            sources.push(source);
        }
        json!({"name": name, "mountPath": path, "subPath": sub_path, "readOnly": read_only})
    };
    let places = mounts.iter().map(&mut place).collect();
    (volumes, places)
}

/// Why the kubelet cannot mount one of them, which it says nowhere but in an Event.
pub async fn complaint(client: &Client, pod: &JobPod) -> Option<String> {
    let events = Api::<Event>::namespaced(client.clone(), &pod.namespace()?);
    let own = format!("involvedObject.uid={},reason=FailedMount", pod.uid()?);
    let events = events.list(&ListParams::default().fields(&own)).await.ok()?;
    let mut messages = events.into_iter().filter_map(|event| event.message);
    messages.find(|message| message.contains(PREFIX)).map(|message| quote(&message))
}
