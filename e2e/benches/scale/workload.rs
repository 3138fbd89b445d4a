//! The jobs, as their researchers submit and see them.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use anyhow::Context;
use gleaner_crds::{HarvestJob, HarvestJobStatus, VirtualCluster};
use gleaner_e2e::stand_in::bulk;
use kube::{Api, Client, ResourceExt, api::PostParams, runtime::reflector::Store};
use serde_json::{Value, from_value, json};
use tokio::{sync::oneshot, time::timeout};

use crate::pool;

const GROUPS: usize = 20;
/// The namespace of the jobs that measure the time to a grant.
pub const PROBES: &str = "probes";

pub fn namespaces() -> impl Iterator<Item = String> {
    (0..GROUPS).map(group).chain([PROBES.to_owned()])
}

fn group(number: usize) -> String {
    format!("group-{}", number % GROUPS)
}

/// Endless jobs for the main site, of 1 to 32 hosts for 1 to 8 hours. Half of those with up to 16 hosts must stay in one room.
pub fn jobs() -> impl Iterator<Item = HarvestJob> {
    let mut random = fastrand::Rng::with_seed(1);
    (0..).map(move |number| {
        let hosts = 1 << random.u32(0..=5);
        let mut spec = json!({"command": ["sleep", "1d"], "hosts": hosts, "walltime": format!("{}m", random.u32(60..=480))});
        if hosts <= 16 && random.bool() {
            spec["placement"] = json!({"within": "room"});
        }
        job(&group(number), &format!("job-{number}"), pool::MAIN, spec)
    })
}

pub fn job(namespace: &str, name: &str, site: &str, mut spec: Value) -> HarvestJob {
    if spec["image"].is_null() {
        spec["image"] = json!("lab.local/busybox:1");
    }
    // A stand-in has no files to upload.
    spec["outputs"] = json!({"keep": false});
    spec["placement"]["hostSelector"] = json!({"matchLabels": {"gleaner.dev/site": site}});
    let mut job = HarvestJob::new(name, from_value(spec).expect("it is a job's spec"));
    job.metadata.namespace = Some(namespace.to_owned());
    job
}

type Awaited = Arc<Mutex<HashMap<String, oneshot::Sender<Instant>>>>;

pub struct Researchers {
    client: Client,
    jobs: Store<HarvestJob>,
    awaited: Awaited,
}

impl Researchers {
    pub fn new(client: &Client) -> Self {
        let awaited = Awaited::default();
        let told = awaited.clone();
        bulk::follow(Api::<VirtualCluster>::namespaced(client.clone(), PROBES), move |cluster| {
            let mut told = told.lock().unwrap_or_else(PoisonError::into_inner);
            let waiter = cluster.grant().and_then(|_| told.remove(&cluster.name_any()));
            waiter.map(|waiter| waiter.send(Instant::now()));
        });
        Self {
            client: client.clone(),
            jobs: bulk::follow(Api::all(client.clone()), |_| {}),
            awaited,
        }
    }

    pub async fn submit(&self, job: HarvestJob) -> anyhow::Result<()> {
        let jobs = Api::namespaced(self.client.clone(), &job.namespace().unwrap_or_default());
        jobs.create(&PostParams::default(), &job).await?;
        Ok(())
    }

    /// Submits a small job for the free site, and returns the time from just before the submission until its grant is seen.
    pub async fn probe(&self, name: String) -> anyhow::Result<Duration> {
        let ((waiter, grant), began) = (oneshot::channel(), Instant::now());
        self.awaited.lock().unwrap_or_else(PoisonError::into_inner).insert(name.clone(), waiter);
        self.submit(job(
            PROBES,
            &name,
            pool::ANNEX,
            json!({"command": ["true"], "walltime": "10m"}),
        ))
        .await?;
        let granted = timeout(Duration::from_mins(5), grant).await;
        Ok(granted.with_context(|| format!("{name} was not granted"))?? - began)
    }

    /// The sum of a figure over the statuses of the main site's jobs.
    pub fn sum(&self, figure: impl Fn(&HarvestJobStatus) -> usize) -> usize {
        let jobs = self.jobs.state_filter(|job| job.metadata.namespace.as_deref() != Some(PROBES));
        jobs.iter().filter_map(|job| job.status.as_ref()).map(figure).sum()
    }
}
