//! Infers rooms for desktops that lack labels, and detects room labels that the readings contradict.

use std::collections::BTreeSet;

use crate::{
    Desktop, Place,
    evidence::{Edge, Evidence, Nearness},
};

/// Returns each desktop's place. Desktops with no label at the level `room` or below form a room if they are near each other. If
/// such a desktop also lacks the level above, its subnet stands in for that label.
pub fn places(desktops: &[Desktop], evidence: &Evidence, room: usize) -> Vec<Place> {
    let is_unplaced = |it: usize| {
        let labels = desktops[it].labels.get(room..);
        labels.is_some_and(|rest| !rest.is_empty() && rest.iter().all(Option::is_none))
    };
    let mut places: Vec<_> = desktops.iter().map(|desktop| desktop.labels.clone()).collect();
    let unplaced: Vec<_> = (0..desktops.len()).filter(|&it| is_unplaced(it)).collect();
    for &index in &unplaced {
        if let Some(above @ None) = places[index][..room].last_mut() {
            *above = desktops[index].subnet().map(|subnet| subnet.to_string());
        }
    }
    let beside = |index: usize, least: Nearness| {
        let (places, edges) = (&places, evidence[index].edges.iter());
        edges
            .filter(move |it| it.nearness() >= least && places[it.peer] == places[index])
            .map(|it| it.peer)
    };

    // Each room is identified by its first desktop.
    let (mut first, mut in_order) = (vec![None; desktops.len()], unplaced.clone());
    in_order.sort_by_key(|&index| desktops[index].order());
    for start in in_order {
        let mut found: Vec<_> = beside(start, Nearness::Near).collect();
        while let Some(index) = found.pop() {
            if first[index].is_none() {
                first[index] = Some(start);
                found.extend(beside(index, Nearness::Near));
            }
        }
    }
    // A desktop with a slow port is near no other desktop, but its latency may still point to a single room.
    let room_of = |index: usize| {
        first[index].or_else(|| {
            let mut rooms: BTreeSet<_> =
                beside(index, Nearness::Narrow).filter_map(|it| first[it]).collect();
            rooms.pop_first().filter(|_| rooms.is_empty())
        })
    };
    let rooms: Vec<_> = unplaced.iter().map(|&index| room_of(index)).collect();
    for (index, first) in unplaced.into_iter().zip(rooms) {
        places[index][room] = first.map(|first| format!("near-{}", desktops[first].name));
    }
    places
}

/// Evidence against a desktop's room label.
pub struct Doubt {
    /// A desktop in another room that this desktop is near.
    pub nearer: Option<usize>,
}

pub fn doubt(
    desktops: &[Desktop],
    evidence: &Evidence,
    room: usize,
    index: usize,
) -> Option<Doubt> {
    let label = |it: usize| desktops[it].labels.get(..=room).filter(|place| place[room].is_some());
    let own = label(index)?;
    let (same_room, others): (Vec<&Edge>, Vec<_>) =
        evidence[index].edges.iter().partition(|edge| label(edge.peer) == Some(own));
    let nearer = others.iter().find(|edge| edge.nearness() == Nearness::Near).map(|edge| edge.peer);
    let is_apart = |edge: &&Edge| {
        edge.own == Nearness::Far
            || (edge.own == Nearness::Narrow && edge.agreed.bandwidth.is_some())
    };
    // Doubting a label takes either the desktop's own readings, or the readings of at least two desktops in its room.
    let by_itself = nearer.is_some() && !same_room.is_empty() && same_room.iter().all(is_apart);
    let by_others =
        same_room.len() >= 2 && same_room.iter().all(|edge| edge.theirs == Nearness::Far);
    (by_itself || by_others).then_some(Doubt { nearer })
}
