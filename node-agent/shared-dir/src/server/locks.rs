//! The `fcntl` and `flock` locks of all hosts.

use std::{collections::BTreeMap, ops::RangeInclusive};

use foldhash::HashMap;
use fuser::INodeNo;
use rangemap::RangeInclusiveMap;

use super::outbox::ClientId;
use crate::messages::{Lock, LockFamily, LockHolder};

#[derive(Default)]
pub struct Locks(HashMap<INodeNo, BTreeMap<(ClientId, LockHolder), Ranges>>);

/// One holder's locked bytes. Each range has whether it is exclusive, and the PID that locked it.
type Ranges = RangeInclusiveMap<u64, (bool, u32)>;

impl Locks {
    /// Returns another holder's lock that conflicts with `wanted`. A PID on another host is given as 0.
    pub fn conflict(&self, client: ClientId, wanted: &Lock) -> Option<Lock> {
        let holders = self.0.get(&wanted.holder.node)?.iter();
        let mut others = holders.filter(|&(&key, _)| {
            key != (client, wanted.holder) && key.1.family == wanted.holder.family
        });
        others.find_map(|(&(other_client, holder), ranges)| {
            let mut overlapping = ranges.overlapping(&wanted.bytes);
            let (bytes, &(is_exclusive, pid)) =
                overlapping.find(|(_, (is_exclusive, _))| *is_exclusive || wanted.is_exclusive)?;
            let pid = if other_client == client { pid } else { 0 };
            Some(Lock { holder, bytes: bytes.clone(), is_exclusive, pid })
        })
    }

    /// Takes the lock if there is no conflict, and returns whether it did.
    pub fn try_lock(&mut self, client: ClientId, lock: &Lock) -> bool {
        // As on Linux, `flock` first gives up its old lock. Two holders that both upgrade would otherwise wait for each other.
        if lock.holder.family == LockFamily::Flock {
            self.unlock(client, lock.holder, lock.bytes.clone());
        }
        if self.conflict(client, lock).is_some() {
            return false;
        }
        let holders = self.0.entry(lock.holder.node).or_default();
        let ranges = holders.entry((client, lock.holder)).or_default();
        ranges.insert(lock.bytes.clone(), (lock.is_exclusive, lock.pid));
        true
    }

    pub fn unlock(&mut self, client: ClientId, holder: LockHolder, bytes: RangeInclusive<u64>) {
        let Some(holders) = self.0.get_mut(&holder.node) else { return };
        if let Some(ranges) = holders.get_mut(&(client, holder)) {
            ranges.remove(bytes);
        }
        holders.retain(|_, ranges| !ranges.is_empty());
        if holders.is_empty() {
            self.0.remove(&holder.node);
        }
    }

    pub fn unlock_all(&mut self, client: ClientId) {
        for holders in self.0.values_mut() {
            holders.retain(|&(it, _), _| it != client);
        }
    }
}

#[cfg(test)]
mod tests {
    use fuser::LockOwner;

    use super::{LockFamily::*, *};

    fn lock(family: LockFamily, bytes: RangeInclusive<u64>, is_exclusive: bool) -> Lock {
        let holder = LockHolder { node: INodeNo(2), family, owner: LockOwner(7) };
        Lock { holder, bytes, is_exclusive, pid: 40 }
    }

    #[test]
    fn unlocking_the_middle_of_a_range_frees_only_those_bytes() {
        let (mut locks, held) = (Locks::default(), lock(Fcntl, 0..=99, true));
        assert!(locks.try_lock(1, &held));
        locks.unlock(1, held.holder, 40..=59);
        let is_free = |bytes| locks.conflict(2, &lock(Fcntl, bytes, false)).is_none();
        assert_eq!([39..=40, 40..=59, 59..=60, 100..=200].map(is_free), [false, true, false, true]);
    }

    #[test]
    fn a_conflict_names_the_process_only_on_its_own_host() {
        let mut locks = Locks::default();
        locks.try_lock(1, &lock(Fcntl, 0..=9, false));
        let mut wanted = lock(Fcntl, 5..=5, true);
        wanted.holder.owner = LockOwner(8);
        assert_eq!([1, 2].map(|client| locks.conflict(client, &wanted).unwrap().pid), [40, 0]);
    }

    #[test]
    fn the_two_families_do_not_conflict() {
        let mut locks = Locks::default();
        assert!(locks.try_lock(1, &lock(Fcntl, 0..=9, true)));
        assert!(locks.try_lock(2, &lock(Flock, 0..=9, true)));
    }

    #[test]
    fn a_failed_upgrade_keeps_an_fcntl_lock_and_loses_a_flock_lock() {
        for (family, is_kept) in [(Fcntl, true), (Flock, false)] {
            let (mut locks, shared) = (Locks::default(), lock(family, 0..=9, false));
            assert!(locks.try_lock(1, &shared) && locks.try_lock(2, &shared));
            assert!(!locks.try_lock(1, &lock(family, 0..=9, true)));
            assert_eq!(locks.try_lock(2, &lock(family, 0..=9, true)), !is_kept);
        }
    }
}
