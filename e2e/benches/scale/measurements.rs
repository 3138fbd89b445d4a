//! Measurements taken from outside the operator: its memory and CPU time, an agent's traffic, and the API server's writes.

use std::time::{Duration, Instant};

use anyhow::Context;
use gleaner_crds::HarvestJob;
use gleaner_e2e::{on, peak_on, stand_in::bulk};
use k8s_openapi::{
    api::core::v1::Namespace,
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject, ListParams, PostParams},
};
use serde_json::{from_value, json};
use tokio::{task::spawn_blocking, time::sleep};

use crate::workload;

/// The number of objects for measuring the write rate. With fewer, one garbage collection in the API server would skew the rate.
const COPIES: usize = 6_000;

#[derive(Clone, Copy)]
pub struct Usage {
    pub peak_mebibytes: f64,
    pub cpu_seconds: f64,
}

/// The peak memory and CPU time of the operator's current process.
pub async fn operator() -> anyhow::Result<Usage> {
    spawn_blocking(|| {
        let seconds = r#"awk -v hz=$(getconf CLK_TCK) '{print ($14 + $15) / hz}' "/proc/$(pidof gleaner-operator)/stat""#;
        Ok(Usage {
            peak_mebibytes: peak_on("server", "gleaner-operator").context("the operator has died")?,
            cpu_seconds: on("server", seconds).ok().parse()?,
        })
    })
    .await?
}

/// What the real agent has received over its open connections to the API server, in KiB.
pub async fn heard_by_agent() -> anyhow::Result<f64> {
    let listing = "ss --tcp --info --processes --oneline dport = :443 | grep gleaner-agent";
    let sockets = spawn_blocking(|| on("desk-1", listing).ok()).await?;
    let received =
        sockets.split_whitespace().filter_map(|word| word.strip_prefix("bytes_received:"));
    Ok(received.map(str::parse::<f64>).sum::<Result<f64, _>>()? / 1024.0)
}

/// The number of writes that etcd has taken from all clients, which is the current resource version.
pub async fn writes(client: &Client) -> anyhow::Result<f64> {
    let list = Api::<Namespace>::all(client.clone())
        .list_metadata(&ListParams::default().limit(1))
        .await?;
    Ok(list.metadata.resource_version.context("a list has a version")?.parse()?)
}

/// Measures how many writes a second the API server takes. It uses a copy of the HarvestJob CRD, which no controller watches and
/// no admission policy checks.
pub async fn write_rate(client: &Client) -> anyhow::Result<f64> {
    let (definitions, params) =
        (Api::<CustomResourceDefinition>::all(client.clone()), PostParams::default());
    let mut spec = definitions.get("harvestjobs.gleaner.dev").await?.spec;
    spec.group = format!("copy.{}", spec.group);
    let api_version = format!("{}/v1", spec.group);
    let copy = ApiResource {
        group: spec.group.clone(),
        api_version,
        ..ApiResource::erase::<HarvestJob>(&())
    };
    let definition =
        json!({"metadata": {"name": format!("harvestjobs.{}", spec.group)}, "spec": spec});
    definitions.create(&params, &from_value(definition)?).await?;
    // The API server delays the creation of objects whose CRD is younger than five seconds.
    sleep(Duration::from_secs(8)).await;

    let status = &json!({"phase": "Pending", "reason": "Queued", "message": "It waits.", "observedGeneration": 1, "conditions": [],
        "attempts": 0, "failures": 0, "interruptions": 0, "refusals": 0});
    let write_twice = async |job: HarvestJob| {
        let copies = Api::<DynamicObject>::namespaced_with(client.clone(), "default", &copy);
        let object = DynamicObject::new(&job.name_any(), &copy).data(json!({"spec": job.spec}));
        let mut object = copies.create(&params, &object).await?;
        object.data["status"] = status.clone();
        Ok(copies.replace_status(&job.name_any(), &params, &object).await?)
    };
    let began = Instant::now();
    bulk::in_bulk(workload::jobs().take(COPIES).map(write_twice)).await?;
    Ok(crate::report::float(2 * COPIES) / began.elapsed().as_secs_f64())
}
