//! One job of 128 real MPI ranks, each under a real launcher in a pod of its own.
//!
//! The operator sees 128 desktops. Each stand-in runs a copy of its pod on one of two real desktops.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::ensure;
use futures::future::BoxFuture;
use gleaner_crds::{HarvestJob, JobPhase};
use gleaner_e2e::{
    lab, on,
    stand_in::{Desktop, Runtime, kubelet},
};
use k8s_openapi::{api::core::v1::Pod, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use kube::{Api, Client, api::PostParams};
use serde_json::json;

use crate::{launcher::assignment_of, pool, workload};

/// Two desktops are needed, because a kubelet runs at most 110 pods.
pub const DESKS: [&str; 2] = ["desk-1", "desk-2"];
const RANKS: usize = 128;
const NAME: &str = "ranks";
const LIMIT: Duration = Duration::from_mins(15);

/// Returns the seconds from the submission until the command runs, and until the job has succeeded.
pub async fn run() -> anyhow::Result<(f64, f64)> {
    let client = Client::try_default().await?;
    let _pool = pool::join(&client, 150, Twins).await?;
    // The real agents send the go signal only to job pods, so a loop sends it to the copies.
    for desk in DESKS {
        on(desk, "systemd-run sh -c 'while sleep 2; do pkill -USR1 --exact gleaner-pid1; done'")
            .ok();
    }
    let spec =
        json!({"image": "lab.local/openmpi:1", "hosts": RANKS, "command": ["mpirun", "mpi-hello"]});
    let jobs = Api::<HarvestJob>::namespaced(client, workload::PROBES);
    let (began, mut launch) = (Instant::now(), None);
    jobs.create(&PostParams::default(), &workload::job(workload::PROBES, NAME, pool::MAIN, spec))
        .await?;
    loop {
        let status = jobs.get(NAME).await?.status.unwrap_or_default();
        let seconds = began.elapsed().as_secs_f64();
        if matches!(status.phase, JobPhase::Running | JobPhase::Paused | JobPhase::Succeeded) {
            let launch = *launch.get_or_insert(seconds);
            if status.phase == JobPhase::Succeeded {
                return Ok((launch, seconds));
            }
        }
        let is_on_course = status.interruptions + status.failures + status.refusals == 0;
        ensure!(is_on_course && began.elapsed() < LIMIT, "{}", status.summary.message);
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
}

/// Runs a copy of each pod on a real desktop.
struct Twins;

impl Runtime for Twins {
    fn run(&self, desktop: Arc<Desktop>, pod: Pod) -> BoxFuture<'static, anyhow::Result<()>> {
        Box::pin(async move {
            let pod = kubelet::report_running(&desktop, pod).await?;
            start_twin(&desktop.client, &pod).await
        })
    }
}

/// The copy is not marked as a job's pod, so the operator and the agents ignore it.
async fn start_twin(client: &Client, pod: &Pod) -> anyhow::Result<()> {
    let host = assignment_of(pod)?.host;
    let mut spec = pod.spec.clone().unwrap_or_default();
    (spec.node_name, spec.scheduler_name) = (Some(DESKS[host % DESKS.len()].to_owned()), None);
    let metadata = ObjectMeta { name: Some(format!("twin-{host}")), ..ObjectMeta::default() };
    let twin = Pod { metadata, spec: Some(spec), status: None };
    kubelet::pod_api(client, pod).create(&PostParams::default(), &twin).await?;
    Ok(())
}

pub fn report((launch, whole): (f64, f64)) {
    let output = lab(&format!("run gleaner -n {} logs {NAME}", workload::PROBES)).ok();
    let sum = format!("sum {}", (0..RANKS).sum::<usize>());
    let ranks = output.lines().filter(|line| line.ends_with(&sum));
    let hosts: std::collections::HashSet<_> =
        ranks.filter_map(|line| line.split(' ').nth(5)).collect();
    assert_eq!(hosts.len(), RANKS, "{output}");
    println!(
        "{RANKS} ranks under as many launchers: mpirun began after {launch:.0} s, and all had the right sum after {whole:.0} s."
    );
}
