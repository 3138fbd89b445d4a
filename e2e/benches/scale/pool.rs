//! The campus of stand-ins: where each is, what it is made of, and who sits at it.

use std::{collections::HashMap, sync::Arc};

use anyhow::Context;
use futures::StreamExt;
use gleaner_crds::{HostPolicy, HostState, IdleHost, IdleHostStatus, names};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::{
    Api, Client, ResourceExt,
    api::{ListParams, PostParams},
    runtime::{
        reflector::{ObjectRef, Store},
        watcher::Event,
    },
};
use serde_json::{from_value, json};

use crate::{api, desktop::Desktop, kubelet::Launchers};

const ROOM: usize = 25;
const ROOMS_TO_A_BUILDING: usize = 10;

/// Nine desktops in ten are there. It is full, and all the waiting jobs wait for it.
pub const MAIN: &str = "main";
/// The rest, which are kept for the jobs that fit.
pub const ANNEX: &str = "annex";

/// A real desktop of the lab, of which each stand-in's objects are copies.
pub struct Model {
    pub node: Node,
    pub agent: Pod,
    pub status: IdleHostStatus,
    pub launchers: Launchers,
}

pub struct Pool {
    pub desktops: Vec<Arc<Desktop>>,
    hosts: Store<IdleHost>,
}

pub fn in_main(size: usize) -> usize {
    size / 10 * 9
}

/// The labels of a desktop's place, from widest to tightest.
pub fn place(index: usize, size: usize) -> [(&'static str, String); 4] {
    let room = index / ROOM;
    [
        ("gleaner.dev/site", if index < in_main(size) { MAIN } else { ANNEX }.to_owned()),
        ("gleaner.dev/building", format!("building-{}", room / ROOMS_TO_A_BUILDING)),
        ("gleaner.dev/room", format!("room-{room}")),
        ("gleaner.dev/switch", format!("switch-{room}")),
    ]
}

impl Pool {
    /// Returns when all are idle and lent. They share one watch of each kind, where real ones have their own.
    pub async fn join(client: &Client, size: usize, launchers: Launchers) -> anyhow::Result<Self> {
        let model = Arc::new(Model::read(client, launchers).await?);
        Api::all(client.clone()).create(&PostParams::default(), &policy()?).await?;
        let desktop = |index| Arc::new(Desktop::new(client.clone(), model.clone(), index));
        let desktops: Vec<_> = (0..size).map(desktop).collect();
        let by_name: HashMap<_, _> = desktops.iter().map(|it| (it.name(), it.clone())).collect();
        let by_name = Arc::new(by_name);

        let concerned = by_name.clone();
        let hosts = api::follow(Api::<IdleHost>::all(client.clone()), move |host| {
            concerned.get(&host.name_any()).inspect(|desktop| desktop.ring());
        });
        let fields = format!("spec.schedulerName={}", names::SCHEDULER);
        tokio::spawn(api::events(Api::<Pod>::all(client.clone()), &fields).for_each(
            move |event| {
                if let Event::Apply(pod) | Event::InitApply(pod) = event
                    && let Some(node) = pod.spec.as_ref().and_then(|spec| spec.node_name.as_ref())
                {
                    by_name[node].take_in(pod);
                }
                std::future::ready(())
            },
        ));

        api::in_bulk(desktops.iter().map(|it| it.clone().boot(size, hosts.clone()))).await?;
        let pool = Self { desktops, hosts };
        api::await_none("desktops that are not idle", || size - pool.count(HostState::Idle))
            .await?;
        Ok(pool)
    }

    /// Those that say so under the spec in force.
    pub fn count(&self, state: HostState) -> usize {
        let is_so = |host: &Arc<IdleHost>| {
            let seen = host.status.as_ref().and_then(|status| status.summary.observed_generation);
            host.state() == state && seen == host.metadata.generation
        };
        let hosts =
            self.desktops.iter().filter_map(|it| self.hosts.get(&ObjectRef::new(&it.name())));
        hosts.filter(is_so).count()
    }

    /// A fifth of the campus, in whole rooms all over the main site, in the order in which people sit down.
    pub fn classes(&self) -> Vec<Arc<Desktop>> {
        let (size, mut random) = (self.desktops.len(), fastrand::Rng::with_seed(1));
        let mut rooms: Vec<_> = self.desktops[..in_main(size)].chunks(ROOM).collect();
        random.shuffle(&mut rooms);
        let mut desktops: Vec<_> = rooms.into_iter().flatten().take(size / 5).cloned().collect();
        random.shuffle(&mut desktops);
        desktops
    }
}

impl Model {
    async fn read(client: &Client, launchers: Launchers) -> anyhow::Result<Self> {
        let (key, value) = names::AGENT_LABEL;
        let agents = ListParams::default().labels(&format!("{key}={value}"));
        let agent = Api::<Pod>::all(client.clone()).list(&agents).await?.items.pop();
        let host = Api::<IdleHost>::all(client.clone()).get("desk-1").await?;
        Ok(Self {
            node: Api::all(client.clone()).get("desk-1").await?,
            agent: agent.context("desk-1 has no agent")?,
            status: host.status.context("desk-1 has not reported")?,
            launchers,
        })
    }
}

/// It closes for an hour each day, so that every desktop has weeks of openings. The first is half a day away.
fn policy() -> serde_json::Result<HostPolicy> {
    let clock =
        |hours| (Timestamp::now() + SignedDuration::from_hours(hours)).strftime("%R").to_string();
    let sites = json!({"key": "gleaner.dev/site", "operator": "In", "values": [MAIN, ANNEX]});
    let spec = json!({
        "mode": "Lend", "priority": 10, "hostSelector": {"matchExpressions": [sites]},
        "timeZone": "UTC", "closed": [{"from": clock(12), "to": clock(13)}],
    });
    Ok(HostPolicy::new("crowd", from_value(spec)?))
}
