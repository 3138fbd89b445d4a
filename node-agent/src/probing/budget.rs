//! The daily limit on probe traffic. Each peer has an equal share, so that no peer can use up the others' shares.

use std::{collections::BTreeMap, time::Duration};

use gleaner_crds::Probing;
use tokio::time::Instant;

const DAY: Duration = Duration::from_hours(24);

pub struct Budget {
    /// The bytes spent on each peer since the day began.
    spent: BTreeMap<String, u64>,
    began: Instant,
}

impl Budget {
    pub fn new() -> Self {
        Self { spent: BTreeMap::new(), began: Instant::now() }
    }

    /// Spends `bytes` on `peer`, if `reserve` bytes of its share would still be left. Returns whether the bytes were spent.
    pub fn try_spend(&mut self, probing: &Probing, peer: &str, bytes: u64, reserve: u64) -> bool {
        if self.began.elapsed() >= DAY {
            *self = Self::new();
        }
        let all: u64 = self.spent.values().sum();
        let share = probing.daily_bytes / probing.peers.len().max(1) as u64;
        let own = self.spent.entry(peer.to_owned()).or_default();
        // The total is checked too, because former peers may have spent some of today's budget.
        let is_allowed = *own + bytes + reserve <= share && all + bytes <= probing.daily_bytes;
        *own += if is_allowed { bytes } else { 0 };
        is_allowed
    }
}

#[cfg(test)]
mod tests {
    use gleaner_crds::Peer;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn each_peer_has_its_part_which_comes_back_after_a_day() {
        let peers = vec![Peer { name: String::new(), address: String::new() }; 2];
        let (probing, mut budget) = (Probing { peers, daily_bytes: 20 }, Budget::new());
        let asked = [("a", 6, 0), ("a", 6, 0), ("a", 4, 1), ("a", 4, 0), ("b", 10, 0), ("c", 1, 0)];
        assert_eq!(
            asked.map(|(peer, bytes, reserve)| budget.try_spend(&probing, peer, bytes, reserve)),
            [true, false, false, true, true, false]
        );
        tokio::time::sleep(DAY).await;
        assert!(budget.try_spend(&probing, "a", 10, 0));
    }
}
