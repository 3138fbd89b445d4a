//! What the planner and people are told of the network.

use std::{collections::BTreeMap, sync::Arc};

use gleaner_protocol::network::Outline;
use gleaner_units::{Bandwidth, Link};

use crate::{
    Desktop, Place,
    evidence::{Evidence, Nearness},
    grouping::{self, Doubt},
    median,
    tree::Tree,
};

/// A port is slow with less than this share of its neighbours'.
const SLOW_PERCENT: u64 = 50;

/// What the administrator has said.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    /// The levels' names, from the widest.
    pub levels: Vec<String>,
    /// Which of them is a room.
    pub room: usize,
    /// By a domain's path, such as `north/library/a`.
    pub uplinks: BTreeMap<String, Bandwidth>,
    pub is_measuring: bool,
}

#[derive(Debug, Default, PartialEq)]
pub struct Model {
    /// By desktop.
    pub attachments: BTreeMap<String, Attachment>,
    pub outline: Outline,
}

/// Where one desktop hangs in the tree.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Attachment {
    /// Its labels, and what has been found in place of those that it lacks.
    pub place: Place,
    /// As measured.
    pub port: Link,
    /// That, or else what its card says.
    pub speed: Option<Bandwidth>,
    /// Whether its port is much worse than its neighbours'.
    pub is_slow: bool,
    /// That of its domain at each level, where there is a domain and it has one.
    pub uplinks: Arc<[Option<Link>]>,
}

impl Model {
    pub fn of(desktops: &[Desktop], layout: &Layout) -> Self {
        let evidence = Evidence::of(desktops);
        let places = if layout.is_measuring {
            grouping::places(desktops, &evidence, layout.room)
        } else {
            desktops.iter().map(|desktop| desktop.labels.clone()).collect()
        };
        let study = Study {
            desktops,
            evidence: &evidence,
            places: &places,
            room: layout.room,
            usual_cards: usual_cards(desktops, &places, layout.room),
        };
        let mut attached: Vec<_> = (0..desktops.len()).map(|index| study.examine(index)).collect();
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

struct Study<'a> {
    desktops: &'a [Desktop],
    evidence: &'a Evidence,
    places: &'a [Place],
    room: usize,
    usual_cards: BTreeMap<&'a [Option<String>], Bandwidth>,
}

impl Study<'_> {
    /// All but its uplinks, and what is worth pointing out.
    fn examine(&self, index: usize) -> (Attachment, Vec<String>) {
        let doubt = grouping::doubt(self.desktops, self.evidence, self.room, index);
        let (desktop, view, room) =
            (&self.desktops[index], &self.evidence[index], self.room_of(index));
        let (mut port, mut notes) =
            (if view.edges.is_empty() { Link::default() } else { view.best }, Vec::new());
        if let Some(Doubt { nearer }) = doubt {
            // Jobs are placed by its label, so its way to that room is its port.
            let to_mates =
                || view.edges.iter().filter(|it| self.room_of(it.peer) == room).map(|it| it.agreed);
            port = Link {
                latency: to_mates().filter_map(|it| it.latency).min(),
                bandwidth: to_mates().filter_map(|it| it.bandwidth).max(),
            };
            let nearer = nearer.map(|it| format!(", and near {}", self.desktops[it].name));
            notes.push(format!(
                "Label contradicted: it is far from the rest of its room{}.",
                nearer.unwrap_or_default()
            ));
        }
        if self.places[index].iter().skip(self.room).all(Option::is_none) {
            // It has no room whose uplink would tell of its way to the others.
            let agreed = || view.edges.iter().map(|it| it.agreed);
            port = Link {
                latency: agreed().filter_map(|it| it.latency).min(),
                bandwidth: view.proven(),
            };
        }
        port.bandwidth =
            port.bandwidth.map(|seen| desktop.link_speed.map_or(seen, |card| seen.min(card)));

        let speed = port.bandwidth.or(desktop.link_speed);
        let neighbours = view.edges.iter().filter(|it| it.own > Nearness::Far);
        let usual = match port.bandwidth {
            Some(_) => median(neighbours.filter_map(|it| self.evidence[it.peer].proven())),
            None => room.and_then(|room| self.usual_cards.get(room)).copied(),
        };
        let slow = speed
            .zip(usual)
            .filter(|&(own, usual)| doubt.is_none() && own < usual.percent(SLOW_PERCENT));
        notes.extend(slow.map(|(own, usual)| {
            format!("Slow port: {} beside {}.", own.rounded(), usual.rounded())
        }));
        if !view.wild.is_empty() {
            let known = view.wild.len();
            notes.push(format!("Ignored: {known} of its readings cannot be true."));
        }
        if desktop.subnet.is_some() && desktop.subnet().is_none() {
            notes.push("Ignored: the subnet that it names does not hold its address.".to_owned());
        }
        let (place, is_slow) = (self.places[index].clone(), slow.is_some() || doubt.is_some());
        (Attachment { place, port, speed, is_slow, uplinks: Arc::default() }, notes)
    }

    fn room_of(&self, index: usize) -> Option<&[Option<String>]> {
        self.places[index].get(..=self.room)
    }
}

/// By room, the middle of its cards' speeds, where there are enough that one cannot decide it.
fn usual_cards<'a>(
    desktops: &[Desktop],
    places: &'a [Place],
    room: usize,
) -> BTreeMap<&'a [Option<String>], Bandwidth> {
    let mut rooms = BTreeMap::<_, Vec<_>>::new();
    for (desktop, place) in desktops.iter().zip(places) {
        rooms.entry(place.get(..=room).unwrap_or_default()).or_default().extend(desktop.link_speed);
    }
    rooms
        .into_iter()
        .filter(|(_, speeds)| speeds.len() > 2)
        .filter_map(|(room, speeds)| Some((room, median(speeds)?)))
        .collect()
}
