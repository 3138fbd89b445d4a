//! The agent's Kubernetes client: it watches this node's objects, and reports the desktop's state.

use std::{
    fmt::Debug,
    pin::pin,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use anyhow::Context;
use futures::{StreamExt, TryFutureExt, future::OptionFuture};
use gleaner_crds::{
    HostState, IdleHost, Mode, NetworkStatus, Reading,
    absence::Absence,
    names::DESKTOP,
    pods::{has_finished, is_job},
};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::{
    Api, Client, Config, Resource, ResourceExt,
    api::PostParams,
    runtime::{
        WatchStreamExt,
        reflector::{self, Store},
        watcher,
    },
};
use serde::de::DeserializeOwned;
use tokio::{
    sync::watch,
    task::JoinSet,
    time::{sleep, timeout},
};
use tracing::warn;

use crate::{
    allowance::Allowance,
    card::{Hardware, Port, capacity, card},
    cordon,
    guard::{ClusterInput, Report, update},
    metrics::Metrics,
    probing::ProbeInput,
    settings::Settings,
    verdict::Reason,
};

const WRITE_LIMIT: Duration = Duration::from_secs(10);
const RETRY_PAUSE: Duration = Duration::from_secs(2);

/// Caches of this node's own objects. The agent watches no others.
struct Cluster {
    client: Client,
    node: Store<Node>,
    host: Store<IdleHost>,
    pods: Store<Pod>,
    changes: watch::Receiver<()>,
    _watches: JoinSet<()>,
}

/// The channels to and from the agent's other parts.
pub struct Channels {
    pub cluster_inputs: watch::Sender<Option<ClusterInput>>,
    pub reports: watch::Receiver<Option<Report>>,
    pub probe_inputs: watch::Sender<ProbeInput>,
    pub readings: watch::Receiver<Option<Vec<Reading>>>,
    /// The MAC addresses of the desktops that this agent is to wake.
    pub wake_addresses: watch::Sender<Vec<String>>,
}

/// Watches the cluster and reports to it until `stop` completes.
pub async fn run(
    settings: &Settings,
    metrics: &Metrics,
    stop: impl Future,
    channels: Channels,
) -> anyhow::Result<()> {
    let mut config = Config::infer().await.context("cannot find the cluster")?;
    config.default_retry = false;
    let (mut stop, mut reports) = (pin!(stop), channels.reports.clone());
    loop {
        let cluster = Cluster::watch(Client::try_from(config.clone())?, &settings.node);
        let serving = async {
            cluster.node.wait_until_ready().await?;
            cluster.host.wait_until_ready().await?;
            cluster.pods.wait_until_ready().await?;
            metrics.has_synced.store(true, Ordering::Relaxed);
            tokio::try_join!(
                cluster.distribute_inputs(settings, &channels),
                cluster.report_changes(settings, metrics, &channels)
            )
        };
        let wakes = |report: &Option<Report>| report.as_ref().map_or(0, |it| it.wakes);
        let known = wakes(&reports.borrow());
        tokio::select! {
            result = serving => return result.map(drop),
            // The desktop has slept, so its connections are dead. Reconnect now, since a timeout would take minutes.
            Ok(()) = reports.wait_for(|it| wakes(it) != known).map_ok(drop) => channels.probe_inputs.send_modify(|it| it.is_free = false),
            // Removing the desktop's label stops its agent, which may not have lifted the cordon yet.
            _ = &mut stop => return Ok(timeout(WRITE_LIMIT, cluster.write(None)).await??),
        }
    }
}

fn spawn_watch<K>(
    client: &Client,
    fields: &str,
    notifier: &watch::Sender<()>,
    watches: &mut JoinSet<()>,
) -> Store<K>
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static,
{
    let (store, writer) = reflector::store();
    let events = watcher(Api::<K>::all(client.clone()), watcher::Config::default().fields(fields));
    let notifier = notifier.clone();
    watches.spawn(events.default_backoff().reflect(writer).for_each(move |event| {
        match event {
            Ok(_) => notifier.send_replace(()),
            Err(cause) => warn!(kind = %K::kind(&()), %cause, "cannot watch"),
        }
        std::future::ready(())
    }));
    store
}

/// The facts from which the `IdleHost`'s status is built.
#[derive(Clone, Copy)]
struct StatusInput<'a> {
    report: &'a Report,
    hardware: &'a Hardware,
    readings: Option<&'a [Reading]>,
}

impl Cluster {
    fn watch(client: Client, node: &str) -> Self {
        let ((notifier, changes), mut watches) = (watch::channel(()), JoinSet::new());
        let by_name = format!("metadata.name={node}");
        Self {
            node: spawn_watch(&client, &by_name, &notifier, &mut watches),
            host: spawn_watch(&client, &by_name, &notifier, &mut watches),
            pods: spawn_watch(&client, &format!("spec.nodeName={node}"), &notifier, &mut watches),
            client,
            changes,
            _watches: watches,
        }
    }

    /// Passes the cluster's state on to the guard, the prober and the waker. This never waits for an API write, so that a network
    /// probe ends as soon as somebody uses the desktop.
    async fn distribute_inputs(
        &self,
        settings: &Settings,
        channels: &Channels,
    ) -> anyhow::Result<()> {
        let (mut changes, mut reports) = (self.changes.clone(), channels.reports.clone());
        loop {
            let cluster_input = self.cluster_input();
            let host = self.host.state().pop();
            let network = host.as_ref().and_then(|host| host.network());
            let input = ProbeInput {
                probing: cluster_input.spec.probing.clone(),
                is_free: cluster_input.pods.is_empty()
                    && reports.borrow_and_update().as_ref().is_some_and(is_lendable),
                link_speed: Port::find(&settings.sys).speed,
                reported: network.map(|it| it.readings.clone()).unwrap_or_default(),
            };
            update(&channels.probe_inputs, input);
            update(&channels.wake_addresses, cluster_input.spec.orders.wake.clone());
            update(&channels.cluster_inputs, Some(cluster_input));
            tokio::select! {
                changed = changes.changed() => changed?,
                changed = reports.changed() => changed.context("the guard has stopped")?,
            }
        }
    }

    fn cluster_input(&self) -> ClusterInput {
        let host = self.host.state().pop();
        let is_known_asleep = host.as_ref().is_some_and(|host| host.state() == HostState::Asleep);
        let spec = host.map(|host| host.spec.clone()).unwrap_or_default();
        let lend = spec.terms().map(|terms| terms.lend).unwrap_or_default();
        let capacity = self.node.state().pop().map(|node| capacity(&node)).unwrap_or_default();
        let allowance =
            |pod: &Arc<Pod>| Some((pod.uid()?, Allowance::of(pod.spec.as_ref()?, lend, &capacity)));
        // Finished pods are included, so that the status shows how each pod was handled until the pod is deleted.
        let pods = self.pods.state_filter(is_job).iter().filter_map(allowance).collect();
        ClusterInput { spec: Arc::new(spec), pods, is_known_asleep }
    }

    /// Updates the status and the cordon whenever they are out of date. There is no periodic heartbeat.
    async fn report_changes(
        &self,
        settings: &Settings,
        metrics: &Metrics,
        channels: &Channels,
    ) -> anyhow::Result<()> {
        let (mut changes, mut reports, mut measured) =
            (self.changes.clone(), channels.reports.clone(), channels.readings.clone());
        let mut hardware = Hardware::find(settings);
        loop {
            let report = reports.borrow_and_update().clone();
            if hardware.gflops.is_none() && report.as_ref().is_some_and(is_lendable) {
                hardware.measure(settings).await;
                continue;
            }
            // The guard reports only once the agent has tried to enter its scope, outside which it may not open `/dev/fuse`.
            if report.is_some() {
                hardware.check_setup().await;
            }
            // A job's own files would look like a shortage of disk.
            if self.pods.state_filter(is_job).is_empty() {
                hardware.refresh(settings);
            }
            let readings = measured.borrow_and_update().clone();
            let facts =
                |report| StatusInput { report, hardware: &hardware, readings: readings.as_deref() };
            let writing = self.write(report.as_ref().map(facts));
            let written = async { anyhow::Ok(timeout(WRITE_LIMIT, writing).await??) };
            let failed = written.await.inspect_err(|cause| warn!(%cause, "cannot report")).is_err();
            metrics.failed_reports.inc_by(failed.into());
            tokio::select! {
                changed = changes.changed() => changed?,
                changed = reports.changed() => changed.context("the guard has stopped")?,
                Ok(()) = measured.changed() => {}
                () = sleep(RETRY_PAUSE), if failed => {}
            }
        }
    }

    /// Updates the status and the cordon. If the node is no longer labelled as a desktop, this only lifts the cordon.
    async fn write(&self, facts: Option<StatusInput<'_>>) -> kube::Result<()> {
        let Some(node) = self.node.state().pop() else { return Ok(()) };
        let nodes = Api::all(self.client.clone());
        if node.labels().get(DESKTOP).is_none_or(|value| value != "true") {
            return cordon::set(&nodes, &node, false).await;
        }
        let Some(host) = self.host.state().pop() else { return Ok(()) };
        // If the guard's report is based on another spec, a new report is about to replace it.
        let Some(facts @ StatusInput { report, .. }) =
            facts.filter(|it| *it.report.spec == host.spec)
        else {
            return Ok(());
        };
        let pods = self.pods.state_filter(|pod| !has_finished(pod));
        let is_agent_present = Absence::of(&node, pods.iter().map(AsRef::as_ref)).is_none();
        let cordons = !is_lendable(report) && report.spec.mode() != Some(Mode::Observe);
        let (reported, cordoned) = tokio::join!(
            OptionFuture::from(is_agent_present.then(|| self.report(&host, &node, &pods, facts))),
            cordon::set(&nodes, &node, cordons),
        );
        reported.transpose().and(cordoned)
    }

    async fn report(
        &self,
        host: &IdleHost,
        node: &Node,
        pods: &[Arc<Pod>],
        StatusInput { report, hardware, readings }: StatusInput<'_>,
    ) -> kube::Result<()> {
        let ((state, why), now) = (report.reason.report(), Timestamp::now());
        let mut status = host.reporting(state, why, now);
        let others = pods.iter().filter(|pod| !is_job(pod)).filter_map(|pod| pod.spec.as_ref());
        let lend = host.spec.terms().map(|terms| terms.lend).unwrap_or_default();
        status.card = card(node, hardware, lend, others);
        let peers = || host.spec.probing.iter().flat_map(|probing| &probing.peers);
        let readings =
            readings.or(host.network().map(|it| &it.readings[..])).unwrap_or_default().iter();
        let is_of_peer = |it: &&Reading| peers().any(|peer| peer.name == it.peer);
        status.network = Some(NetworkStatus {
            subnet: hardware.port.subnet.map(|subnet| subnet.to_string()),
            hardware_address: hardware.port.hardware_address.clone(),
            readings: readings.filter(is_of_peer).cloned().collect(),
        });
        status.open_until = report.open_until.clone();
        status.declines_sleep = report.declines_sleep;
        status.pods = report.pods.clone();
        // Rounds to microseconds, so that the value survives a round trip through JSON unchanged.
        let seconds = report.give_back.map(|took| (took.as_secs_f64() * 1e6).round() / 1e6);
        status.give_back_seconds = seconds.or(status.give_back_seconds);
        if host.status.as_ref() == Some(&status) {
            return Ok(());
        }
        let reported = IdleHost { status: Some(status), ..host.clone() };
        let hosts = Api::<IdleHost>::all(self.client.clone());
        match hosts.replace_status(&host.name_any(), &PostParams::default(), &reported).await {
            // The watch will deliver the newer object, which triggers another report.
            Err(kube::Error::Api(status)) if status.is_conflict() => Ok(()),
            written => written.map(drop),
        }
    }
}

fn is_lendable(report: &Report) -> bool {
    report.reason == Reason::Idle && report.spec.mode() == Some(Mode::Lend)
}
