//! A stand-in's part as the kubelet. It sends no heartbeats, and writes each pod's status once.

use std::sync::Arc;

use anyhow::Context;
use gleaner_protocol::{Assignment, layout, tls::Credentials};
use k8s_openapi::{
    api::core::v1::{Node, NodeAddress, Pod, Secret},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, PostParams},
};

use crate::{launcher, pool::Model, ranks};

#[derive(Clone, Copy)]
pub enum Launchers {
    StandIns,
    /// In twins of their pods, on the lab's real desktops.
    Real,
}

/// Makes its agent's pod and its Node.
pub async fn register(
    client: &Client,
    model: &Model,
    name: &str,
    address: &str,
    place: [(&str, String); 4],
) -> anyhow::Result<()> {
    let params = PostParams::default();
    let renamed = |metadata: &ObjectMeta, name: String| ObjectMeta {
        name: Some(name),
        uid: None,
        resource_version: None,
        managed_fields: None,
        ..metadata.clone()
    };
    let mut agent = model.agent.clone();
    agent.metadata = renamed(&agent.metadata, format!("gleaner-agent-{name}"));
    agent.spec.get_or_insert_default().node_name = Some(name.to_owned());
    let pods = pods_beside(client, &agent);
    let agent = Pod { status: agent.status.clone(), ..pods.create(&params, &agent).await? };
    pods.replace_status(&agent.name_any(), &params, &agent).await?;

    let mut node =
        Node { metadata: renamed(&model.node.metadata, name.to_owned()), ..model.node.clone() };
    let labels = place.into_iter().chain([("kubernetes.io/hostname", name.to_owned())]);
    node.labels_mut().extend(labels.map(|(key, value)| (key.to_owned(), value)));
    let address = NodeAddress { type_: "InternalIP".to_owned(), address: address.to_owned() };
    node.status.get_or_insert_default().addresses = Some(vec![address]);
    let nodes = Api::<Node>::all(client.clone());
    // Admission taints a new node as not ready, and the controller that would lift that is stopped.
    let ready = Node { spec: node.spec.clone(), ..nodes.create(&params, &node).await? };
    nodes.replace(name, &params, &ready).await?;
    Ok(())
}

/// Says that a job's pod runs, and is its launcher. It fails when the attempt is over before it has begun.
pub async fn run(client: Client, model: Arc<Model>, mut pod: Pod) -> anyhow::Result<()> {
    let spec = pod.spec.as_ref().context("a pod has a spec")?;
    let container = &spec.containers[0];
    let assignment = container.command.iter().flatten().last().context("it has no command")?;
    let assignment: Assignment = serde_json::from_str(assignment)?;
    let ends_at_once = container.args.iter().flatten().eq(["true"]);

    let mut secrets =
        spec.volumes.iter().flatten().filter_map(|it| it.secret.as_ref()?.secret_name.as_ref());
    let secret = Api::<Secret>::namespaced(client.clone(), &assignment.attempt.namespace)
        .get(secrets.next().context("it has no credentials")?)
        .await?;
    let files = secret.data.unwrap_or_default();
    let file = |key| String::from_utf8_lossy(&files[key].0).into_owned();
    let credentials = Credentials {
        authority: file(layout::AUTHORITY_KEY),
        certificate: file(layout::CERTIFICATE_KEY),
        private_key: file(layout::PRIVATE_KEY_KEY),
    };

    // That of the real agent is as large as a job pod's.
    let mut status = model.agent.status.clone().unwrap_or_default();
    status.qos_class = pod.status.as_ref().and_then(|it| it.qos_class.clone());
    for running in status.container_statuses.iter_mut().flatten() {
        running.name.clone_from(&container.name);
    }
    pod.status = Some(status);
    pods_beside(&client, &pod)
        .replace_status(&pod.name_any(), &PostParams::default(), &pod)
        .await?;
    match model.launchers {
        Launchers::StandIns => {
            drop(pod);
            launcher::serve(&assignment, &credentials.dialer()?, ends_at_once).await;
        }
        Launchers::Real => ranks::start_twin(&client, pod, assignment.host).await?,
    }
    Ok(())
}

/// Finishes a gentle deletion.
pub async fn remove(client: Client, pod: Pod) {
    let at_once = DeleteParams::default().grace_period(0);
    pods_beside(&client, &pod).delete(&pod.name_any(), &at_once).await.ok();
}

pub fn pods_beside(client: &Client, pod: &Pod) -> Api<Pod> {
    Api::namespaced(client.clone(), &pod.namespace().unwrap_or_default())
}
