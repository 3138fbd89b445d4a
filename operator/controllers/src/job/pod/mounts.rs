//! Translates a job's `mounts` into the volumes of its pods.

use gleaner_common::wording::quote;
use gleaner_crds::Mount;
use gleaner_informers::trimmed::JobPod;
use k8s_openapi::api::core::v1::Event;
use kube::{Api, Client, ResourceExt, api::ListParams};
use serde_json::{Value, json};

const PREFIX: &str = "mount-";

/// Returns the pod's `volumes` and the container's `volumeMounts`.
pub fn volumes(mounts: &[Mount]) -> (Vec<Value>, Vec<Value>) {
    let (mut volumes, mut sources) = (Vec::new(), Vec::new());
    let mut volume_mount =
        |Mount { claim, config_map, secret, path, sub_path, read_only }: &Mount| {
            let source = json!({
                "persistentVolumeClaim": claim.as_ref().map(|name| json!({"claimName": name})),
                "configMap": config_map.as_ref().map(|name| json!({"name": name})),
                "secret": secret.as_ref().map(|name| json!({"secretName": name})),
            });
            // Mounts of one source share a volume, because the kubelet hangs if a pod has two volumes for one claim.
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
    let volume_mounts = mounts.iter().map(&mut volume_mount).collect();
    (volumes, volume_mounts)
}

/// Returns why the kubelet cannot mount one of the job's volumes. The kubelet reports that only in an Event.
pub async fn mount_error(client: &Client, pod: &JobPod) -> Option<String> {
    let events = Api::<Event>::namespaced(client.clone(), &pod.namespace()?);
    let own = format!("involvedObject.uid={},reason=FailedMount", pod.uid()?);
    let events = events.list(&ListParams::default().fields(&own)).await.ok()?;
    latest_message(&events.items).map(quote)
}

/// Returns the latest message about a job's volume. A busy kubelet first reports a timeout, and only later the real cause.
fn latest_message(events: &[Event]) -> Option<&str> {
    let messages =
        events.iter().filter_map(|it| Some((&it.last_timestamp, it.message.as_deref()?)));
    messages.filter(|(_, message)| message.contains(PREFIX)).max().map(|(_, message)| message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kubelets_latest_message_about_a_jobs_volume_is_reported() {
        let events = [
            (1, "volume mount-0: failed to sync secret cache"),
            (9, "volume mount-0: secret absent not found"),
            (4, "volume mount-0: timed out"),
            (12, "volume credentials: timed out"),
        ];
        let events = events.map(|(second, message)| {
            let time = format!("2027-01-01T00:00:{second:02}Z");
            serde_json::from_value(json!({"message": message, "lastTimestamp": time})).unwrap()
        });
        assert_eq!(latest_message(&events), Some("volume mount-0: secret absent not found"));
    }
}
