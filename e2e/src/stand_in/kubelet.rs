//! Simulates a stand-in's kubelet, which sends no heartbeats.

use std::collections::BTreeMap;

use anyhow::Context;
use k8s_openapi::{
    api::core::v1::{Node, NodeAddress, Pod, Secret},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, PostParams},
};

use super::{Desktop, Identity};

/// Creates the desktop's Node and its agent's pod.
pub(super) async fn register(desktop: &Desktop) -> anyhow::Result<()> {
    let (Identity { name, address, place }, template) = (&desktop.identity, &desktop.template);
    let params = PostParams::default();
    let renamed = |metadata: &ObjectMeta, name: String| ObjectMeta {
        name: Some(name),
        uid: None,
        resource_version: None,
        managed_fields: None,
        ..metadata.clone()
    };
    let mut agent = template.agent.clone();
    agent.metadata = renamed(&agent.metadata, format!("gleaner-agent-{name}"));
    agent.spec.get_or_insert_default().node_name = Some(name.clone());
    let pods = pod_api(&desktop.client, &agent);
    let agent = Pod { status: agent.status.clone(), ..pods.create(&params, &agent).await? };
    pods.replace_status(&agent.name_any(), &params, &agent).await?;

    let metadata = renamed(&template.node.metadata, name.clone());
    let mut node = Node { metadata, ..template.node.clone() };
    let labels = place.iter().cloned().chain([("kubernetes.io/hostname", name.clone())]);
    node.labels_mut().extend(labels.map(|(key, value)| (key.to_owned(), value)));
    let address = NodeAddress { type_: "InternalIP".to_owned(), address: address.to_string() };
    node.status.get_or_insert_default().addresses = Some(vec![address]);
    let nodes = Api::<Node>::all(desktop.client.clone());
    // Admission taints a new node as not ready, and the controller that would lift that is not running.
    let ready = Node { spec: node.spec.clone(), ..nodes.create(&params, &node).await? };
    nodes.replace(name, &params, &ready).await?;
    Ok(())
}

/// The files of a Secret, by their names.
pub async fn read_secret(
    client: &Client,
    namespace: &str,
    name: &str,
) -> anyhow::Result<BTreeMap<String, String>> {
    let secret = Api::<Secret>::namespaced(client.clone(), namespace).get(name).await?;
    let files = secret.data.unwrap_or_default().into_iter();
    files.map(|(key, bytes)| Ok((key, String::from_utf8(bytes.0)?))).collect()
}

/// Reports that a job's pod runs, and returns the pod with that status.
pub async fn report_running(desktop: &Desktop, mut pod: Pod) -> anyhow::Result<Pod> {
    let container = &pod.spec.as_ref().context("a pod has a spec")?.containers[0];
    // Reuses the status of the agent's pod, since it is as large as a job pod's status.
    let mut status = desktop.template.agent.status.clone().unwrap_or_default();
    status.qos_class = pod.status.as_ref().and_then(|it| it.qos_class.clone());
    for running in status.container_statuses.iter_mut().flatten() {
        running.name.clone_from(&container.name);
    }
    pod.status = Some(status);
    let pods = pod_api(&desktop.client, &pod);
    Ok(pods.replace_status(&pod.name_any(), &PostParams::default(), &pod).await?)
}

/// Completes a graceful deletion.
pub(super) async fn remove(client: Client, pod: Pod) {
    let at_once = DeleteParams::default().grace_period(0);
    pod_api(&client, &pod).delete(&pod.name_any(), &at_once).await.ok();
}

/// The pods of this pod's namespace.
pub fn pod_api(client: &Client, pod: &Pod) -> Api<Pod> {
    Api::namespaced(client.clone(), &pod.namespace().unwrap_or_default())
}
