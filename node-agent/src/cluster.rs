//! The agent's dealings with the cluster: hearing the terms, and telling how the desktop stands.

use std::{fmt::Debug, sync::Arc, time::Duration};

use anyhow::Context;
use futures::{StreamExt, future::OptionFuture};
use gleaner_crds::{
    IdleHost, Terms,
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
    time::{sleep, timeout},
};
use tracing::warn;

use crate::{card::card, cordon, guard::Briefing, verdict::Judgement};

const WRITE_LIMIT: Duration = Duration::from_secs(10);
const RETRY_PAUSE: Duration = Duration::from_secs(2);

/// This node's own objects. The agent watches no others.
struct Cluster {
    client: Client,
    node: Store<Node>,
    host: Store<IdleHost>,
    pods: Store<Pod>,
}

/// Runs until `stop`.
pub async fn run(
    node: &str,
    stop: impl Future,
    briefings: watch::Sender<Option<Briefing>>,
    judgements: watch::Receiver<Option<Judgement>>,
) -> anyhow::Result<()> {
    let mut config = Config::infer().await.context("cannot find the cluster")?;
    config.default_retry = false;
    let client = Client::try_from(config)?;

    let (bell, changes) = watch::channel(());
    let by_name = format!("metadata.name={node}");
    let cluster = Cluster {
        node: follow(&client, &by_name, &bell),
        host: follow(&client, &by_name, &bell),
        pods: follow(&client, &format!("spec.nodeName={node}"), &bell),
        client,
    };
    let serving = async {
        cluster.node.wait_until_ready().await?;
        cluster.host.wait_until_ready().await?;
        cluster.pods.wait_until_ready().await?;
        tokio::try_join!(
            cluster.brief(changes.clone(), briefings),
            cluster.tell(changes, judgements)
        )
    };
    tokio::select! {
        result = serving => return result.map(drop),
        _ = stop => {}
    }
    // Losing its label stops a desktop's agent, perhaps before it has lifted the cordon.
    Ok(timeout(WRITE_LIMIT, cluster.write(None)).await??)
}

fn follow<K>(client: &Client, fields: &str, bell: &watch::Sender<()>) -> Store<K>
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static,
{
    let (store, writer) = reflector::store();
    let events = watcher(Api::<K>::all(client.clone()), watcher::Config::default().fields(fields));
    let bell = bell.clone();
    tokio::spawn(events.default_backoff().reflect(writer).for_each(move |event| {
        match event {
            Ok(_) => bell.send_replace(()),
            Err(cause) => warn!(kind = %K::kind(&()), %cause, "cannot watch"),
        }
        std::future::ready(())
    }));
    store
}

impl Cluster {
    async fn brief(
        &self,
        mut changes: watch::Receiver<()>,
        briefings: watch::Sender<Option<Briefing>>,
    ) -> anyhow::Result<()> {
        loop {
            let pods = self.unfinished_pods();
            briefings.send_replace(Some(Briefing {
                terms: self.host.state().first().and_then(|host| terms(host)),
                job_pods: pods.iter().filter(|pod| is_job(pod)).filter_map(|p| p.uid()).collect(),
            }));
            changes.changed().await?;
        }
    }

    /// Writes when something differs, and never as a heartbeat.
    async fn tell(
        &self,
        mut changes: watch::Receiver<()>,
        mut judgements: watch::Receiver<Option<Judgement>>,
    ) -> anyhow::Result<()> {
        loop {
            let judgement = judgements.borrow_and_update().clone();
            let written = async { anyhow::Ok(timeout(WRITE_LIMIT, self.write(judgement)).await??) };
            let failed = written.await.inspect_err(|cause| warn!(%cause, "cannot report")).is_err();
            tokio::select! {
                changed = changes.changed() => changed?,
                changed = judgements.changed() => changed.context("the guard has stopped")?,
                () = sleep(RETRY_PAUSE), if failed => {}
            }
        }
    }

    async fn write(&self, judgement: Option<Judgement>) -> kube::Result<()> {
        let Some(node) = self.node.state().pop() else { return Ok(()) };
        let nodes = Api::all(self.client.clone());
        if node.labels().get(DESKTOP).is_none_or(|value| value != "true") {
            return cordon::set(&nodes, &node, false).await;
        }
        let Some(host) = self.host.state().pop() else { return Ok(()) };
        // A judgement under other terms is about to be replaced.
        let Some(judgement) = judgement.filter(|judgement| judgement.terms == terms(&host)) else {
            return Ok(());
        };
        let pods = self.unfinished_pods();
        let heard = Absence::of(&node, pods.iter().map(AsRef::as_ref)).is_none();
        let (reported, cordoned) = tokio::join!(
            OptionFuture::from(heard.then(|| self.report(&host, &node, &pods, &judgement))),
            cordon::set(&nodes, &node, judgement.cordons()),
        );
        reported.transpose().and(cordoned)
    }

    async fn report(
        &self,
        host: &IdleHost,
        node: &Node,
        pods: &[Arc<Pod>],
        judgement: &Judgement,
    ) -> kube::Result<()> {
        let (state, why) = judgement.verdict.report();
        let mut status = host.reporting(state, why, Timestamp::now());
        let others = pods.iter().filter(|pod| !is_job(pod)).filter_map(|pod| pod.spec.as_ref());
        status.card = card(node, others);
        if host.status.as_ref() == Some(&status) {
            return Ok(());
        }
        let reported = IdleHost { status: Some(status), ..host.clone() };
        let hosts = Api::<IdleHost>::all(self.client.clone());
        match hosts.replace_status(&host.name_any(), &PostParams::default(), &reported).await {
            // The newer object is on its way, and will be answered in its turn.
            Err(kube::Error::Api(status)) if status.is_conflict() => Ok(()),
            written => written.map(drop),
        }
    }

    fn unfinished_pods(&self) -> Vec<Arc<Pod>> {
        self.pods.state_filter(|pod| !has_finished(pod))
    }
}

fn terms(host: &IdleHost) -> Option<Terms> {
    host.spec.terms.as_ref().map(|in_force| in_force.terms.clone())
}
