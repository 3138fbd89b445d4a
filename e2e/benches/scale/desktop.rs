//! One stand-in, and its part as the agent.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use gleaner_crds::{Handling, HostState, IdleHost, NetworkStatus, names};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::{
    Api, Client, ResourceExt,
    api::{Patch, PatchParams, PostParams},
    runtime::reflector::{ObjectRef, Store},
};
use serde_json::json;
use tokio::{sync::Notify, task::AbortHandle, time::sleep};

use crate::{kubelet, pool::Model};

pub struct Desktop {
    client: Client,
    model: Arc<Model>,
    index: usize,
    bell: Notify,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    is_in_use: bool,
    /// Each job pod's launcher, by the pod's UID.
    pods: HashMap<String, AbortHandle>,
}

impl Desktop {
    pub fn new(client: Client, model: Arc<Model>, index: usize) -> Self {
        Self { client, model, index, bell: Notify::new(), state: Mutex::default() }
    }

    pub fn name(&self) -> String {
        format!("pc-{:05}", self.index)
    }

    pub fn has_pods(&self) -> bool {
        !self.state().pods.is_empty()
    }

    /// Its IdleHost has changed.
    pub fn ring(&self) {
        self.bell.notify_one();
    }

    pub async fn boot(self: Arc<Self>, size: usize, hosts: Store<IdleHost>) -> anyhow::Result<()> {
        let place = crate::pool::place(self.index, size);
        let address = format!("{}.{}", self.subnet(), self.index % 250 + 1);
        kubelet::register(&self.client, &self.model, &self.name(), &address, place).await?;
        tokio::spawn(async move {
            loop {
                if let Some(host) = hosts.get(&ObjectRef::new(&self.name()))
                    && self.report(&host).await.is_err()
                {
                    sleep(Duration::from_secs(2)).await;
                    continue;
                }
                self.bell.notified().await;
            }
        });
        Ok(())
    }

    /// One of its job pods has come or changed.
    pub fn take_in(&self, pod: Pod) {
        let (mut state, uid) = (self.state(), pod.uid().unwrap_or_default());
        if pod.metadata.deletion_timestamp.is_some() {
            let Some(launcher) = state.pods.remove(&uid) else { return };
            launcher.abort();
            tokio::spawn(kubelet::remove(self.client.clone(), pod));
        } else if !state.pods.contains_key(&uid) {
            let running = kubelet::run(self.client.clone(), self.model.clone(), pod);
            let launcher = tokio::spawn(running).abort_handle();
            if state.is_in_use {
                launcher.abort();
            }
            state.pods.insert(uid, launcher);
        }
        if state.is_in_use {
            self.ring();
        }
    }

    /// Somebody sits down. Its jobs are killed, and then it reports and cordons.
    pub async fn log_in(self: Arc<Self>) -> anyhow::Result<()> {
        self.state().is_in_use = true;
        self.state().pods.values().for_each(AbortHandle::abort);
        self.ring();
        let cordon = json!({
            "apiVersion": "v1", "kind": "Node", "spec": {"unschedulable": true},
            "metadata": {"annotations": {names::CORDON_MARK: "the desktop may not be lent"}},
        });
        let as_agent = PatchParams::apply(names::CORDON_MANAGER).force();
        let nodes = Api::<Node>::all(self.client.clone());
        nodes.patch(&self.name(), &as_agent, &Patch::Apply(cordon)).await?;
        Ok(())
    }

    async fn report(&self, host: &IdleHost) -> kube::Result<()> {
        let now = Timestamp::now();
        let mut status = if self.state().is_in_use {
            let mut status =
                host.reporting(HostState::InUse, ("LoggedIn", "Somebody is logged in."), now);
            status.pods =
                self.state().pods.keys().map(|uid| (uid.clone(), Handling::GivenBack)).collect();
            status
        } else {
            let summary = &self.model.status.summary;
            host.reporting(HostState::Idle, (&summary.reason, &summary.message), now)
        };
        status.card.clone_from(&self.model.status.card);
        status.open_until = host.spec.opening_at(now).and_then(|opening| opening.until.clone());
        let subnet = Some(format!("{}.0/24", self.subnet()));
        status.network = Some(NetworkStatus { subnet, ..NetworkStatus::default() });
        if host.status.as_ref() == Some(&status) {
            return Ok(());
        }
        let reported = IdleHost { status: Some(status), ..host.clone() };
        let hosts = Api::<IdleHost>::all(self.client.clone());
        match hosts.replace_status(&self.name(), &PostParams::default(), &reported).await {
            // The newer object is on its way.
            Err(kube::Error::Api(status)) if status.is_conflict() => Ok(()),
            written => written.map(drop),
        }
    }

    /// Nothing answers there, and the lab has no route out.
    fn subnet(&self) -> String {
        format!("10.80.{}", self.index / 250)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
