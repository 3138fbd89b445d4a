//! Chooses which desktops measure each other.
//!
//! A desktop's peers are its neighbours in a few rings, so a new desktop changes only its neighbours' peers.

use std::collections::BTreeSet;

use crate::Desktop;

pub const MOST_PEERS: usize = 2 * (BY_NAME + BY_ADDRESS + SHUFFLED);

/// How many neighbours a desktop has on each side in a ring. Names and addresses are mostly consecutive within a room.
const BY_NAME: usize = 2;
const BY_ADDRESS: usize = 1;
/// How many rings are ordered by a hash of the name, so that they connect desktops in different domains.
const SHUFFLED: usize = 4;

/// Returns the indices of each desktop's peers. The relation is symmetric. A desktop with no address has no peers.
pub fn peers(desktops: &[Desktop]) -> Vec<BTreeSet<usize>> {
    let mut rings = Rings { desktops, peers: vec![BTreeSet::new(); desktops.len()] };
    let subnets: Vec<_> = desktops.iter().map(Desktop::subnet).collect();
    let home = |index: usize| (&desktops[index].labels, subnets[index]);
    rings.add(BY_NAME, home, |index| desktops[index].order());
    rings.add(BY_ADDRESS, home, |index| desktops[index].address);

    let levels = desktops.iter().map(|desktop| desktop.labels.len()).max().unwrap_or(0);
    // The first ring spans the campus. The later rings span ever smaller domains, down to the parents of the smallest.
    for ring in 0..SHUFFLED {
        let depth = if ring == 0 { 0 } else { (levels + ring).saturating_sub(SHUFFLED) };
        let domain = |index: usize| {
            let labels = desktops[index].labels.get(..depth).unwrap_or_default();
            (labels, subnets[index].filter(|_| labels.last().is_some_and(Option::is_none)))
        };
        rings.add(1, domain, |index| shuffle(&desktops[index].name, ring));
    }
    rings.peers
}

struct Rings<'a> {
    desktops: &'a [Desktop],
    peers: Vec<BTreeSet<usize>>,
}

impl Rings<'_> {
    /// Forms a ring in each domain, and pairs each desktop with `reach` neighbours on each side.
    fn add<D: Ord, O: Ord>(
        &mut self,
        reach: usize,
        domain: impl Fn(usize) -> D,
        order: impl Fn(usize) -> O,
    ) {
        let members = (0..self.desktops.len()).filter(|&it| self.desktops[it].address.is_some());
        let mut members: Vec<_> = members.map(|it| (domain(it), order(it), it)).collect();
        members.sort_unstable();
        for ring in members.chunk_by(|a, b| a.0 == b.0) {
            for (place, &(.., one)) in ring.iter().enumerate() {
                for step in 1..=reach.min(ring.len() - 1) {
                    let (.., other) = ring[(place + step) % ring.len()];
                    self.peers[one].insert(other);
                    self.peers[other].insert(one);
                }
            }
        }
    }
}

/// Hashes a name. Unlike the standard library's hash, this hash is stable across versions, so an upgrade changes no peers.
fn shuffle(name: &str, ring: usize) -> u64 {
    name.bytes().fold(ring as u64, |state, byte| {
        let mixed = (state ^ u64::from(byte)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        mixed ^ (mixed >> 29)
    })
}
