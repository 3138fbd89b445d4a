//! Keeps the model of the network, and each desktop's peers, in line with what the desktops report.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures::{FutureExt, StreamExt};
use gleaner_common::{
    published::Published,
    settings::{Settings, levels_to_room},
};
use gleaner_crds::{IdleHost, Mode, Peer, Probing};
use gleaner_informers::{informers::Informers, trimmed::DesktopNode};
use kube::{ResourceExt, runtime::reflector::ObjectRef};
use tokio::time::sleep;

use crate::{Desktop, Layout, Model, Reading};

/// A new model makes the planner start over. So the pause after each pass is this many times as long as the pass took, and at
/// least `SHORTEST_PAUSE`.
const PAUSE_FACTOR: u32 = 100;
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);

pub struct Network {
    informers: Arc<Informers>,
    settings: Arc<Settings>,
    pub model: Published<Model>,
    /// Each desktop's peers and traffic budget, keyed by the desktop's name.
    pub probing: Published<HashMap<String, Probing>>,
}

/// The desktops in the order of their names, each with whether it is lent.
type Facts = (Vec<Desktop>, Vec<bool>);

impl Network {
    /// Builds the first model at once. Otherwise, a restart would clear every desktop's peers.
    pub fn new(informers: Arc<Informers>, settings: Arc<Settings>) -> Self {
        let network = Self {
            informers,
            settings,
            model: Published::default(),
            probing: Published::default(),
        };
        network.publish(&network.facts());
        network
    }

    pub async fn run(self: Arc<Self>) -> anyhow::Result<()> {
        let mut changes =
            futures::stream::select(self.informers.hosts.ticks(), self.informers.nodes.ticks());
        let mut known = None;
        loop {
            let began = std::time::Instant::now();
            tokio::task::block_in_place(|| {
                let facts = self.facts();
                if known.as_ref() != Some(&facts) {
                    self.publish(known.insert(facts));
                }
            });
            sleep(SHORTEST_PAUSE.max(PAUSE_FACTOR * began.elapsed())).await;
            changes.next().await;
            while let Some(Some(())) = changes.next().now_or_never() {}
        }
    }

    fn facts(&self) -> Facts {
        let mut nodes = self.informers.nodes.all();
        nodes.sort_by(|a, b| a.metadata.name.cmp(&b.metadata.name));
        let facts = |node: &Arc<DesktopNode>| {
            let host = self.informers.hosts.get(&ObjectRef::new(&node.name_any()));
            let is_lent = host.as_ref().is_some_and(|it| it.spec.mode() == Some(Mode::Lend));
            (self.desktop(node, host.as_deref()), is_lent)
        };
        nodes.iter().map(facts).unzip()
    }

    fn desktop(&self, node: &DesktopNode, host: Option<&IdleHost>) -> Desktop {
        let network = host.and_then(IdleHost::network);
        let card = host.and_then(|it| it.status.as_ref()?.card.as_ref());
        let levels = self.settings.levels.iter();
        let readings =
            network.iter().filter(|_| self.settings.network.measure).flat_map(|it| &it.readings);
        let reading = |it: &gleaner_crds::Reading| Reading {
            peer: it.peer.clone(),
            latency: it.latency.0,
            bandwidth: it.bandwidth.map(|it| it.0),
        };
        Desktop {
            name: node.name_any(),
            labels: levels.map(|level| node.labels().get(&level.label).cloned()).collect(),
            address: node.address,
            subnet: network.and_then(|it| it.subnet.clone()),
            link_speed: card.and_then(|it| it.link_speed.as_ref()?.parse().ok()),
            readings: readings.map(reading).collect(),
        }
    }

    fn publish(&self, (desktops, are_lent): &Facts) {
        let settings = &self.settings.network;
        let layout = Layout {
            levels: self.settings.levels.iter().map(|level| level.name.clone()).collect(),
            room: levels_to_room(&self.settings.levels).saturating_sub(1),
            uplinks: settings.uplinks.iter().cloned().collect(),
            is_measuring: settings.measure,
        };
        self.model.set(Model::of(desktops, &layout));

        let lent =
            desktops.iter().zip(are_lent).filter(|&(_, &is_lent)| is_lent && settings.measure);
        let lent: Vec<_> =
            lent.map(|(desktop, _)| Desktop { readings: Vec::new(), ..desktop.clone() }).collect();
        let peer = |index: usize| {
            Some(Peer { name: lent[index].name.clone(), address: lent[index].address?.to_string() })
        };
        let probing = lent.iter().zip(crate::peers(&lent)).map(|(desktop, peers)| {
            let peers = peers.into_iter().filter_map(peer).collect();
            (desktop.name.clone(), Probing { peers, daily_bytes: settings.daily_traffic.whole() })
        });
        self.probing.set(probing.collect());
    }
}
