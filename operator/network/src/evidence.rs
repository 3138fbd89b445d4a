//! Validates the desktops' readings, and pairs the readings from both ends of each link.

use std::{collections::HashMap, ops::RangeInclusive};

use gleaner_units::{Bandwidth, Latency, Link};

use crate::{Desktop, Reading};

/// Readings outside these ranges are impossible on a campus network.
const LATENCIES: RangeInclusive<Latency> =
    Latency::from_micros(1)..=Latency::from_micros(2_000_000);
const BANDWIDTHS: RangeInclusive<Bandwidth> =
    Bandwidth::from_bits(10_000)..=Bandwidth::from_megabits(400_000);

/// A peer is near if its latency is at most twice the best plus `JITTER_MICROS`, and it has `NEAR_PERCENT` of the best bandwidth.
const JITTER_MICROS: u64 = 300;
const NEAR_PERCENT: u64 = 60;

/// Each desktop's validated readings, indexed like the desktops.
pub struct Evidence(Vec<View>);

#[derive(Default)]
pub struct View {
    pub edges: Vec<Edge>,
    /// The best of the desktop's own readings, which no other desktop's report can lower.
    pub best: Link,
    /// The peers for which the desktop has reported impossible readings.
    pub impossible: Vec<String>,
}

/// A link that both ends have measured.
pub struct Edge {
    pub peer: usize,
    /// The worse of the two readings.
    pub agreed: Link,
    pub own: Nearness,
    pub theirs: Nearness,
}

/// How a peer compares with a desktop's best peer, according to that desktop's own readings.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Nearness {
    Far,
    /// Near by latency, but the bandwidth is lower or has not been measured.
    Narrow,
    Near,
}

impl Edge {
    pub fn nearness(&self) -> Nearness {
        self.own.min(self.theirs)
    }
}

impl Evidence {
    pub fn of(desktops: &[Desktop]) -> Self {
        let indices: HashMap<_, _> =
            desktops.iter().enumerate().map(|(index, it)| (&*it.name, index)).collect();
        let mut views: Vec<_> = desktops.iter().map(|_| View::default()).collect();
        let mut valid = Vec::with_capacity(desktops.len());
        for (index, (desktop, view)) in desktops.iter().zip(&mut views).enumerate() {
            let (readings, impossible): (Vec<_>, Vec<_>) =
                desktop.readings.iter().partition(|it| is_possible(it));
            view.impossible = impossible.into_iter().map(|it| it.peer.clone()).collect();
            let known = readings.into_iter().filter_map(|it| Some((*indices.get(&*it.peer)?, it)));
            let mut known: Vec<_> = known.filter(|&(peer, _)| peer != index).collect();
            known.sort_by_key(|&(peer, _)| peer);
            known.dedup_by_key(|&mut (peer, _)| peer);
            view.best = Link {
                latency: known.iter().map(|(_, it)| it.latency).min(),
                bandwidth: known.iter().filter_map(|(_, it)| it.bandwidth).max(),
            };
            valid.push(known);
        }
        for (index, readings) in valid.iter().enumerate() {
            let edge = |&(peer, own): &(usize, &Reading)| {
                let &(_, theirs) = valid[peer].iter().find(|&&(other, _)| other == index)?;
                let agreed = Link {
                    latency: Some(own.latency.max(theirs.latency)),
                    bandwidth: own.bandwidth.min(theirs.bandwidth),
                };
                Some(Edge {
                    peer,
                    agreed,
                    own: views[index].nearness_of(own),
                    theirs: views[peer].nearness_of(theirs),
                })
            };
            views[index].edges = readings.iter().filter_map(edge).collect();
        }
        Self(views)
    }
}

impl View {
    /// Returns the highest bandwidth that a peer has confirmed.
    pub fn confirmed_bandwidth(&self) -> Option<Bandwidth> {
        self.edges.iter().filter_map(|edge| edge.agreed.bandwidth).max()
    }

    fn nearness_of(&self, reading: &Reading) -> Nearness {
        let best = self.best.latency.map_or(0, Latency::as_micros);
        let enough = self.best.bandwidth.map(|best| best.percent(NEAR_PERCENT));
        match reading.bandwidth {
            _ if reading.latency.as_micros() > 2 * best + JITTER_MICROS => Nearness::Far,
            Some(_) if reading.bandwidth >= enough => Nearness::Near,
            _ => Nearness::Narrow,
        }
    }
}

impl std::ops::Index<usize> for Evidence {
    type Output = View;

    fn index(&self, desktop: usize) -> &View {
        &self.0[desktop]
    }
}

fn is_possible(reading: &Reading) -> bool {
    LATENCIES.contains(&reading.latency)
        && reading.bandwidth.is_none_or(|it| BANDWIDTHS.contains(&it))
}
