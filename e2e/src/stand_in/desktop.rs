//! One stand-in desktop, which simulates the agent. The only terms of a policy that it obeys are the opening hours.

use std::{
    collections::{HashMap, hash_map::Entry},
    net::Ipv4Addr,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use gleaner_crds::{Handling, HostState, IdleHost, IdleHostStatus, NetworkStatus, names};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::{
    Api, Client, ResourceExt,
    api::{Patch, PatchParams, PostParams},
    runtime::reflector::{ObjectRef, Store},
};
use serde_json::json;
use tokio::{
    sync::Notify,
    task::AbortHandle,
    time::{sleep, timeout},
};

use super::{Identity, Template, kubelet};

const RETRY_PAUSE: Duration = Duration::from_secs(2);

pub struct Desktop {
    pub client: Client,
    pub(super) template: Arc<Template>,
    pub(super) identity: Identity,
    changed: Notify,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    is_in_use: bool,
    withholds_go: bool,
    is_off: bool,
    /// The job pods, by their UIDs.
    pods: HashMap<String, JobPod>,
}

struct JobPod {
    task: AbortHandle,
    /// Why the agent has killed the pod, if it has.
    handling: Option<Handling>,
}

impl State {
    fn kill_jobs(&mut self, handling: Handling) {
        for pod in self.pods.values_mut() {
            pod.task.abort();
            pod.handling.get_or_insert(handling);
        }
    }
}

impl Desktop {
    pub(super) fn new(client: Client, template: Arc<Template>, identity: Identity) -> Self {
        Self { client, template, identity, changed: Notify::new(), state: Mutex::default() }
    }

    pub fn name(&self) -> &str {
        &self.identity.name
    }

    pub fn has_pods(&self) -> bool {
        !self.state().pods.is_empty()
    }

    /// While this is set, launchers get no go signal, as if the agent hung.
    pub fn withhold_go(&self, withholds: bool) {
        self.state().withholds_go = withholds;
    }

    pub(crate) fn says_go(&self) -> bool {
        !self.state().withholds_go
    }

    /// Ends the desktop's jobs and its reports for good, and has its node marked as not ready.
    pub(crate) async fn switch_off(&self) -> anyhow::Result<()> {
        self.state().is_off = true;
        self.state().pods.values().for_each(|pod| pod.task.abort());
        let conditions =
            json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}});
        let nodes = Api::<Node>::all(self.client.clone());
        nodes.patch_status(self.name(), &PatchParams::default(), &Patch::Merge(conditions)).await?;
        Ok(())
    }

    /// Somebody logs in or out. A login kills the jobs first, and is then reported and cordons the node.
    pub async fn set_in_use(&self, is_in_use: bool) -> anyhow::Result<()> {
        self.state().is_in_use = is_in_use;
        // Whatever this field manager leaves out is removed.
        let mut node = json!({"apiVersion": "v1", "kind": "Node"});
        if is_in_use {
            self.state().kill_jobs(Handling::GivenBack);
            node["spec"] = json!({"unschedulable": true});
            node["metadata"] =
                json!({"annotations": {names::CORDON_MARK: "the desktop may not be lent"}});
        }
        self.wake_agent();
        let as_agent = PatchParams::apply(names::CORDON_MANAGER).force();
        let nodes = Api::<Node>::all(self.client.clone());
        nodes.patch(self.name(), &as_agent, &Patch::Apply(node)).await?;
        Ok(())
    }

    /// Has the agent look at its IdleHost again.
    pub(super) fn wake_agent(&self) {
        self.changed.notify_one();
    }

    pub(super) async fn boot(self: Arc<Self>, hosts: Store<IdleHost>) -> anyhow::Result<()> {
        kubelet::register(&self).await?;
        tokio::spawn(async move {
            while !self.state().is_off {
                let host = hosts.get(&ObjectRef::new(self.name()));
                let now = Timestamp::now();
                if let Some(host) = &host
                    && self.report(host, now).await.is_err()
                {
                    sleep(RETRY_PAUSE).await;
                    continue;
                }
                let next_change = host.and_then(|host| host.spec.next_change(now));
                let left = next_change.map(|time| time.duration_since(now).unsigned_abs());
                timeout(left.unwrap_or(Duration::MAX), self.changed.notified()).await.ok();
            }
        });
        Ok(())
    }

    /// Starts a job pod that is new, and stops one that is being deleted or is gone.
    pub(super) fn sync_pod(self: &Arc<Self>, pod: Pod, is_gone: bool) {
        let (mut state, uid) = (self.state(), pod.uid().unwrap_or_default());
        if state.is_off {
            return;
        }
        if is_gone || pod.metadata.deletion_timestamp.is_some() {
            let Some(JobPod { task, handling }) = state.pods.remove(&uid) else { return };
            task.abort();
            tokio::spawn(kubelet::remove(self.client.clone(), pod));
            if handling.is_some() {
                self.wake_agent();
            }
        } else if let Entry::Vacant(new) = state.pods.entry(uid) {
            let task = tokio::spawn(self.template.runtime.run(self.clone(), pod)).abort_handle();
            new.insert(JobPod { task, handling: None });
            if state.is_in_use {
                state.kill_jobs(Handling::GivenBack);
                self.wake_agent();
            }
        }
    }

    async fn report(&self, host: &IdleHost, now: Timestamp) -> kube::Result<()> {
        if host.spec.opening_at(now).is_none() {
            self.state().kill_jobs(Handling::Withdrawn);
        }
        let status = self.status(host, now);
        if host.status.as_ref() == Some(&status) {
            return Ok(());
        }
        let reported = IdleHost { status: Some(status), ..host.clone() };
        let hosts = Api::<IdleHost>::all(self.client.clone());
        match hosts.replace_status(self.name(), &PostParams::default(), &reported).await {
            // The watch will deliver the newer object, and the report is then repeated.
            Err(kube::Error::Api(status)) if status.is_conflict() => Ok(()),
            written => written.map(drop),
        }
    }

    fn status(&self, host: &IdleHost, now: Timestamp) -> IdleHostStatus {
        let (state, idle, opening) =
            (self.state(), &self.template.status, host.spec.opening_at(now));
        let (verdict, why) = if state.is_in_use {
            (HostState::InUse, ("LoggedIn", "Somebody is logged in."))
        } else if opening.is_none() {
            (
                HostState::Closed,
                (names::OUT_OF_HOURS, "The desktop is outside its policies' opening hours."),
            )
        } else {
            (HostState::Idle, (&*idle.summary.reason, &*idle.summary.message))
        };
        let mut status = host.reporting(verdict, why, now);
        let handled = |(uid, pod): (&String, &JobPod)| Some((uid.clone(), pod.handling?));
        status.pods = state.pods.iter().filter_map(handled).collect();
        if status.pods.values().any(|&handling| handling == Handling::GivenBack) {
            status.give_back_seconds = idle.give_back_seconds;
        }
        status.card.clone_from(&idle.card);
        status.open_until = opening.and_then(|opening| opening.until.clone());
        let subnet = self.identity.address & Ipv4Addr::new(255, 255, 255, 0);
        let subnet = Some(format!("{subnet}/24"));
        status.network = Some(NetworkStatus { subnet, ..NetworkStatus::default() });
        status
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
