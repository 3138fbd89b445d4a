//! The model of the network that the planner uses and that users see.

use std::{collections::BTreeMap, sync::Arc};

use gleaner_protocol::network::Outline;
use gleaner_units::{Bandwidth, Link};

use crate::{
    Desktop, Place,
    desktop::{Attachment, Layout, median},
    evidence::{Evidence, Nearness},
    grouping::{self, Doubt},
    tree::Tree,
};

/// A port is slow if it has less than this percentage of its neighbours' median bandwidth.
const SLOW_PERCENT: u64 = 50;

#[derive(Debug, Default, PartialEq)]
pub struct Model {
    /// Keyed by the desktop's name.
    pub attachments: BTreeMap<String, Attachment>,
    pub outline: Outline,
}

impl Model {
    pub fn of(desktops: &[Desktop], layout: &Layout) -> Self {
        let evidence = Evidence::of(desktops);
        let places = if layout.is_measuring {
            grouping::places(desktops, &evidence, layout.room)
        } else {
            desktops.iter().map(|desktop| desktop.labels.clone()).collect()
        };
        let analysis = Analysis {
            desktops,
            evidence: &evidence,
            places: &places,
            room: layout.room,
            median_card_speeds: median_card_speeds(desktops, &places, layout.room),
        };
        let mut attached: Vec<_> =
            (0..desktops.len()).map(|index| analysis.examine(index)).collect();
        let mut tree = Tree::of(&places);
        tree.measure(&evidence, |index| !attached[index].0.is_slow, &layout.uplinks);
        for ((attachment, _), chain) in attached.iter_mut().zip(&tree.chains) {
            let mut uplinks = vec![None; attachment.place.len()];
            for domain in chain.iter().map(|&it| &tree.domains[it]) {
                uplinks[domain.level] = domain.uplink.map(|uplink| uplink.link);
            }
            attachment.uplinks = uplinks.into();
        }
        let outline = crate::outline::outline(&tree, desktops, &attached, layout);
        let names = desktops.iter().map(|desktop| desktop.name.clone());
        Self { attachments: names.zip(attached.into_iter().map(|(it, _)| it)).collect(), outline }
    }
}

struct Analysis<'a> {
    desktops: &'a [Desktop],
    evidence: &'a Evidence,
    places: &'a [Place],
    room: usize,
    median_card_speeds: BTreeMap<&'a [Option<String>], Bandwidth>,
}

impl Analysis<'_> {
    /// Returns a desktop's attachment without its uplinks, and notes for the administrator.
    fn examine(&self, index: usize) -> (Attachment, Vec<String>) {
        let doubt = grouping::doubt(self.desktops, self.evidence, self.room, index);
        let (desktop, view, room) =
            (&self.desktops[index], &self.evidence[index], self.room_of(index));
        let (mut port, mut notes) =
            (if view.edges.is_empty() { Link::default() } else { view.best }, Vec::new());
        if let Some(Doubt { nearer }) = doubt {
            // Jobs are placed by the label, so the desktop's link to its labelled room counts as its port.
            let links_to_room =
                || view.edges.iter().filter(|it| self.room_of(it.peer) == room).map(|it| it.agreed);
            port = Link {
                latency: links_to_room().filter_map(|it| it.latency).min(),
                bandwidth: links_to_room().filter_map(|it| it.bandwidth).max(),
            };
            let nearer = nearer.map(|it| format!(", and near {}", self.desktops[it].name));
            let nearer = nearer.unwrap_or_default();
            notes.push(format!(
                "Label contradicted: the desktop is far from the rest of its room{nearer}."
            ));
        }
        if self.places[index].iter().skip(self.room).all(Option::is_none) {
            // The desktop has no room whose uplink would describe its link to the others, so the port uses the agreed readings.
            let agreed = || view.edges.iter().map(|it| it.agreed);
            port = Link {
                latency: agreed().filter_map(|it| it.latency).min(),
                bandwidth: view.confirmed_bandwidth(),
            };
        }
        port.bandwidth =
            port.bandwidth.map(|seen| desktop.link_speed.map_or(seen, |card| seen.min(card)));

        let speed = port.bandwidth.or(desktop.link_speed);
        let neighbours = view.edges.iter().filter(|it| it.own > Nearness::Far);
        let usual = match port.bandwidth {
            Some(_) => {
                median(neighbours.filter_map(|it| self.evidence[it.peer].confirmed_bandwidth()))
            }
            None => room.and_then(|room| self.median_card_speeds.get(room)).copied(),
        };
        let slow = speed
            .zip(usual)
            .filter(|&(own, usual)| doubt.is_none() && own < usual.percent(SLOW_PERCENT));
        notes.extend(slow.map(|(own, usual)| {
            format!("Slow port: {}, while its neighbours have {}.", own.rounded(), usual.rounded())
        }));
        if !view.impossible.is_empty() {
            let known = view.impossible.len();
            notes.push(format!("Ignored: {known} of its readings are impossible."));
        }
        if desktop.subnet.is_some() && desktop.subnet().is_none() {
            notes.push(
                "Ignored: the subnet that it reports does not contain its address.".to_owned(),
            );
        }
        let (place, is_slow) = (self.places[index].clone(), slow.is_some() || doubt.is_some());
        (Attachment { place, port, speed, is_slow, uplinks: Arc::default() }, notes)
    }

    fn room_of(&self, index: usize) -> Option<&[Option<String>]> {
        self.places[index].get(..=self.room)
    }
}

/// Returns each room's median card speed. Rooms with fewer than three speeds are omitted, so that no single card decides.
fn median_card_speeds<'a>(
    desktops: &[Desktop],
    places: &'a [Place],
    room: usize,
) -> BTreeMap<&'a [Option<String>], Bandwidth> {
    let mut rooms = BTreeMap::<_, Vec<_>>::new();
    for (desktop, place) in desktops.iter().zip(places) {
        rooms.entry(place.get(..=room).unwrap_or_default()).or_default().extend(desktop.link_speed);
    }
    rooms.retain(|_, speeds| speeds.len() > 2);
    rooms.into_iter().filter_map(|(room, speeds)| Some((room, median(speeds)?))).collect()
}
