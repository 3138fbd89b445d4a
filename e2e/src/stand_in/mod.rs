//! Stand-ins for desktops, for the API tests and for the benchmark `scale`.
//!
//! A stand-in writes to the API server what a kubelet and an agent would. A [`Runtime`] decides
//! what becomes of the job pods that it is given.

pub mod bulk;
mod desktop;
pub mod kubelet;

use std::{collections::HashMap, net::Ipv4Addr, sync::Arc};

use futures::{StreamExt, future::BoxFuture};
use gleaner_crds::{HostState, IdleHost, IdleHostStatus, names};
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::{
    Api, Client, ResourceExt,
    runtime::{
        reflector::{ObjectRef, Store},
        watcher::Event,
    },
};

pub use self::desktop::Desktop;

/// Takes the place of a desktop's container runtime.
pub trait Runtime: Send + Sync {
    /// Runs a job's pod. The future is dropped when the pod is deleted or somebody logs in.
    fn run(&self, desktop: Arc<Desktop>, pod: Pod) -> BoxFuture<'static, anyhow::Result<()>>;
}

/// What all the stand-ins have in common. Each stand-in's objects are copies of these.
pub struct Template {
    pub node: Node,
    pub agent: Pod,
    /// What the agent reports while the desktop is idle.
    pub status: IdleHostStatus,
    pub runtime: Arc<dyn Runtime>,
}

/// What sets one stand-in apart.
pub struct Identity {
    pub name: String,
    /// Nothing answers at this address.
    pub address: Ipv4Addr,
    /// Its site, building, room and switch, as node labels.
    pub place: [(&'static str, String); 4],
}

pub struct StandIns {
    pub desktops: Vec<Arc<Desktop>>,
    hosts: Store<IdleHost>,
}

impl StandIns {
    /// Registers the desktops, and returns when all are idle.
    ///
    /// The stand-ins share one watch of each kind, whereas each real desktop has its own watches.
    pub async fn join(
        client: &Client,
        template: Template,
        identities: impl Iterator<Item = Identity>,
    ) -> anyhow::Result<Self> {
        let template = Arc::new(template);
        let desktop = |identity| Arc::new(Desktop::new(client.clone(), template.clone(), identity));
        let desktops: Vec<_> = identities.map(desktop).collect();
        let by_name = desktops.iter().map(|it| (it.name().to_owned(), it.clone()));
        let by_name = Arc::new(by_name.collect::<HashMap<_, _>>());

        let agents = by_name.clone();
        let hosts = bulk::follow(Api::<IdleHost>::all(client.clone()), move |host| {
            agents.get(&host.name_any()).inspect(|desktop| desktop.wake_agent());
        });
        let job_pods = format!("spec.schedulerName={}", names::SCHEDULER);
        let pod_events = bulk::events(Api::<Pod>::all(client.clone()), &job_pods);
        tokio::spawn(pod_events.for_each(move |event| {
            let (pod, is_gone) = match event {
                Event::Apply(pod) | Event::InitApply(pod) => (pod, false),
                Event::Delete(pod) => (pod, true),
                Event::Init | Event::InitDone => return std::future::ready(()),
            };
            let node = pod.spec.as_ref().and_then(|spec| spec.node_name.as_ref());
            if let Some(desktop) = node.and_then(|node| by_name.get(node)) {
                desktop.sync_pod(pod, is_gone);
            }
            std::future::ready(())
        }));

        bulk::in_bulk(desktops.iter().map(|it| it.clone().boot(hosts.clone()))).await?;
        let joined = Self { desktops, hosts };
        let not_idle = || joined.desktops.len() - joined.count(HostState::Idle);
        bulk::await_none("desktops that are not idle", not_idle).await?;
        Ok(joined)
    }

    /// How many stand-ins report this state for the current generation of their IdleHost.
    pub fn count(&self, state: HostState) -> usize {
        let reports_it = |host: &Arc<IdleHost>| {
            let seen = host.status.as_ref().and_then(|status| status.summary.observed_generation);
            host.state() == state && seen == host.metadata.generation
        };
        let host = |desktop: &Arc<Desktop>| self.hosts.get(&ObjectRef::new(desktop.name()));
        self.desktops.iter().filter_map(host).filter(reports_it).count()
    }
}
