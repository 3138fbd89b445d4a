//! Guarantees bisection bandwidth: computes a request's load on each uplink, and chooses hosts whose uplinks can carry it.
//!
//! Each host may send its share of the bandwidth to any other host. An uplink splits the request's hosts into two sides, so it
//! carries one share for each host on the smaller side.

use std::{cmp::Reverse, collections::BTreeMap};

use gleaner_units::{Bandwidth, Span};

use super::{placement::Topology, work::PlanEntry};
use crate::{
    model::{Grant, share_of_bisection},
    supply::{Capacity, Loads, Share, Shares, UplinkId, kilobits, total},
};

/// How many domains are tried as the centre, which is the domain that holds the majority of the hosts.
const MOST_CENTRES: usize = 8;

/// The uplinks, as one request loads them. A request without a bisection puts no load on them.
#[derive(Clone, Copy)]
pub(crate) struct Uplinks<'a> {
    capacity: &'a Capacity,
    work: &'a PlanEntry,
}

impl<'a> Uplinks<'a> {
    pub fn new(capacity: &'a Capacity, work: &'a PlanEntry) -> Self {
        Self { capacity, work }
    }

    pub fn loads(self, shares: &[Share]) -> Loads {
        let Some(whole) = self.work.request.bisection else { return Loads::new() };
        let hosts = total(shares);
        let each = share_of_bisection(whole, hosts);
        let load = |(uplink, below): (UplinkId, usize)| {
            let pairs = below.min(hosts - below) as u64;
            (pairs > 0).then(|| (uplink, kilobits(Bandwidth::from_bits(each.as_bits() * pairs))))
        };
        self.below(shares).into_iter().filter_map(load).collect()
    }

    pub fn loads_of_grant(self, grant: &Grant) -> Loads {
        let hosts = grant.guaranteed_hosts().take_while(|_| self.work.request.bisection.is_some());
        self.loads(&hosts.map(|host| (self.capacity.classes.of(host), 1)).collect::<Shares>())
    }

    pub fn can_carry(self, loads: &Loads, span: Span) -> bool {
        loads.iter().all(|&(uplink, load)| load <= self.capacity.timeline.spare(uplink, span))
    }

    /// Whether the request could get its bisection if all hosts and uplinks were free.
    pub fn can_ever_carry(self) -> bool {
        let Capacity { classes, scopes, .. } = self.capacity;
        let all = scopes[self.work.scope].classes().map(|it| (it, classes[it].hosts.len()));
        self.work.request.bisection.is_none()
            || self.can_place(&all.collect::<Shares>(), &|it| classes.capacity(it)) == Some(true)
    }

    /// Whether enough hosts are free now, and only uplink bandwidth is missing. The request's booking must be lifted.
    pub fn are_congested(self) -> bool {
        let span = self.work.request.starting(self.capacity.now());
        let spare = |uplink| self.capacity.timeline.spare(uplink, span);
        self.work.request.bisection.is_some()
            && self.can_place(&self.capacity.usable(self.work.scope, span), &spare) == Some(false)
    }

    /// Whether the uplinks can carry some placement on `usable`. Returns `None` if there are too few hosts.
    fn can_place(self, usable: &[Share], spare: &dyn Fn(UplinkId) -> i32) -> Option<bool> {
        let topology = Topology::new(self.capacity, self.work);
        let request = &self.work.request;
        let place = |usable: &[Share], most| topology.place(usable, request.min_hosts()..=most);
        Some(self.fit(place(usable, request.max_hosts())?, usable, spare, place).is_some())
    }

    /// Returns the `usual` hosts if the uplinks can carry them. Otherwise calls `choose` on subsets of `usable`, and returns the
    /// first result that the uplinks can carry. The second argument of `choose` is the maximum number of hosts.
    pub(super) fn fit(
        self,
        usual: Shares,
        usable: &[Share],
        spare: &dyn Fn(UplinkId) -> i32,
        choose: impl Fn(&[Share], usize) -> Option<Shares>,
    ) -> Option<Shares> {
        let is_carried =
            |shares: &Shares| self.loads(shares).iter().all(|&(it, load)| load <= spare(it));
        let Some(whole) = self.work.request.bisection.filter(|_| !is_carried(&usual)) else {
            return Some(usual);
        };
        let mut sizes = vec![total(&usual), self.work.request.min_hosts()];
        sizes.dedup();
        sizes.into_iter().find_map(|hosts| {
            let each = kilobits(share_of_bisection(whole, hosts)).max(1);
            let room = |uplink| usize::try_from(spare(uplink) / each).unwrap_or(0);
            let groups = Topology::new(self.capacity, self.work).groups(usable);
            groups.filter(|group| total(group) >= hosts).find_map(|group| {
                (self.centres(group, hosts).into_iter())
                    .filter_map(|centre| choose(&self.narrow(group, centre, room), hosts))
                    .find(|shares| total(shares) == hosts && is_carried(shares))
            })
        })
    }

    /// Returns the uplinks above each domain that could be the centre: the tightest domains first, then the largest. The last
    /// entry is empty, and stands for no centre.
    fn centres(self, usable: &[Share], hosts: usize) -> Vec<&'a [UplinkId]> {
        let below = self.below(usable);
        let mut centres = BTreeMap::new();
        for &(class, _) in usable {
            let path = &self.capacity.classes[class].uplinks;
            for (depth, last) in path.iter().enumerate().filter(|(_, it)| below[it] > hosts / 2) {
                centres.insert((Reverse(depth), Reverse(below[last]), *last), &path[..=depth]);
            }
        }
        centres.into_values().take(MOST_CENTRES).chain([&[][..]]).collect()
    }

    /// Limits the hosts below each uplink to the uplink's `room`. The uplinks of the `centre` are exempt.
    fn narrow(
        self,
        usable: &[Share],
        centre: &[UplinkId],
        room: impl Fn(UplinkId) -> usize,
    ) -> Shares {
        let mut left = BTreeMap::new();
        let take = |&(class, count): &Share| {
            let path = self.capacity.classes[class].uplinks.iter();
            let uplinks = path.copied().filter(|uplink| !centre.contains(uplink));
            let rooms = uplinks.clone().map(|it| *left.entry(it).or_insert_with(|| room(it)));
            let count = rooms.fold(count, usize::min);
            for uplink in uplinks {
                left.entry(uplink).and_modify(|left| *left -= count);
            }
            (count > 0).then_some((class, count))
        };
        usable.iter().filter_map(take).collect()
    }

    /// How many of the hosts are below each uplink.
    fn below(self, shares: &[Share]) -> BTreeMap<UplinkId, usize> {
        let mut below = BTreeMap::new();
        for &(class, count) in shares {
            for &uplink in &self.capacity.classes[class].uplinks {
                *below.entry(uplink).or_default() += count;
            }
        }
        below
    }
}
