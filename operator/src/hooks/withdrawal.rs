//! Runs after `helm uninstall`, and gives every desktop back, even if it is off. Jobs, the store and the desktops' taint remain.

use std::time::Duration;

use anyhow::{Context, ensure};
use gleaner_common::config_map;
use gleaner_crds::{
    IdleHost,
    names::{CORDON_MANAGER, CORDON_MARK, SCHEDULER, STORE_CONFIG_MAP, STORE_ID_KEY},
};
use gleaner_informers::{
    cache::{is_stale, write_all},
    trimmed::DesktopNode,
};
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, ListParams, Patch, PatchParams},
};
use serde_json::json;
use tokio::time::{Instant, sleep};
use tracing::info;

/// How long to keep waiting after a pod last disappeared. Pods on desktops that are off never disappear, but cannot run either.
const WAIT_FOR_PODS: Duration = Duration::from_secs(20);
/// The pod of `helm test`, which Helm leaves behind for its log.
const TRIAL_POD: &str = "gleaner-trial";
const OWN_PODS: &str = "app.kubernetes.io/name in (gleaner-operator, gleaner-agent)";

pub async fn run(client: Client) -> anyhow::Result<()> {
    // Wait for the operator and the agents to stop, or they would undo the withdrawal.
    // An agent that stops thaws its jobs, and restores the CPU weights.
    let (own, all) = (Api::default_namespaced(client.clone()), Api::<Pod>::all(client.clone()));
    let left = await_end(&own, &ListParams::default().labels(OWN_PODS)).await?;
    ensure!(
        left.iter().all(|pod| pod.metadata.deletion_timestamp.is_some()),
        "Gleaner still runs; delete its Deployment and its DaemonSet first"
    );

    own.delete(TRIAL_POD, &DeleteParams::default()).await.map(drop).or_else(unless_gone)?;

    let of_jobs = ListParams::default().fields(&format!("spec.schedulerName={SCHEDULER}"));
    let pods = all.list(&of_jobs).await.context("cannot list the jobs' pods")?.items;
    let delete = async |pod: &Pod| {
        let pods = Api::<Pod>::namespaced(client.clone(), &pod.namespace().unwrap_or_default());
        pods.delete(&pod.name_any(), &DeleteParams::default()).await.map(drop).or_else(unless_gone)
    };
    write_all(pods.iter().map(delete).collect()).await.context("cannot delete a job's pod")?;
    await_end(&all, &of_jobs).await?;

    let nodes = Api::<DesktopNode>::all(client.clone()).list(&ListParams::default()).await?.items;
    let releases =
        nodes.iter().map(async |node| release(&client, node).await.or_else(unless_deleted));
    write_all(releases.collect()).await.context("cannot give a node back")?;
    // Clear the store's id, so that the next installation may open any store.
    config_map::apply(&client, client.default_namespace(), STORE_CONFIG_MAP, (STORE_ID_KEY, ""))
        .await?;
    // Delete the `IdleHost` objects, because nothing would keep them up to date.
    Api::<IdleHost>::all(client)
        .delete_collection(&DeleteParams::default(), &ListParams::default())
        .await?;
    info!("every desktop has been given back");
    Ok(())
}

/// Waits for the selected pods to disappear, and returns any that remain.
async fn await_end(
    pods: &Api<Pod>,
    which: &ListParams,
) -> anyhow::Result<Vec<kube::core::PartialObjectMeta<Pod>>> {
    let (mut fewest, mut since) = (usize::MAX, Instant::now());
    loop {
        let left = pods.list_metadata(which).await.context("cannot list pods")?.items;
        if left.len() < fewest {
            (fewest, since) = (left.len(), Instant::now());
        }
        if left.is_empty() || since.elapsed() > WAIT_FOR_PODS {
            return Ok(left);
        }
        sleep(Duration::from_secs(1)).await;
    }
}

/// Removes Gleaner's cordon. The node stays cordoned if another field manager has also cordoned it.
async fn release(client: &Client, node: &DesktopNode) -> kube::Result<()> {
    let nodes = Api::<DesktopNode>::all(client.clone());
    if node.annotations().contains_key(CORDON_MARK) {
        let nothing = Patch::Apply(json!({"apiVersion": "v1", "kind": "Node"}));
        nodes.patch(&node.name_any(), &PatchParams::apply(CORDON_MANAGER), &nothing).await?;
    }
    Ok(())
}

fn unless_gone(error: kube::Error) -> kube::Result<()> {
    if is_stale(&error) { Ok(()) } else { Err(error) }
}

fn unless_deleted(error: kube::Error) -> kube::Result<()> {
    if matches!(&error, kube::Error::Api(it) if it.code == 404) { Ok(()) } else { Err(error) }
}
