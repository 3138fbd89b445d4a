//! Guarantees bisection bandwidth: computes a request's load on each uplink, and chooses hosts whose uplinks can carry it.
//!
//! Each host may send its share of the bandwidth to any other host. An uplink splits the request's hosts into two sides, so it
//! carries one share for each host on the smaller side.

use std::{cmp::Reverse, collections::BTreeMap};

use gleaner_units::{Bandwidth, Span};

use crate::{
    HostId, Request,
    capacity::Capacity,
    classes::{Share, Shares, UplinkId, total},
    network::share_of_bisection,
    placement::groups,
    timeline::{Booking, Loads, Timeline, kilobits},
    work::Work,
};

/// How many domains are tried as the centre, which is the domain that holds the majority of the hosts.
const MOST_CENTRES: usize = 8;

impl Capacity {
    pub fn loads(&self, request: &Request, shares: &[Share]) -> Loads {
        let Some(whole) = request.bisection else { return Loads::new() };
        let (hosts, each) = (total(shares), share_of_bisection(whole, total(shares)));
        let load = |(uplink, below): (UplinkId, usize)| {
            let pairs = below.min(hosts - below) as u64;
            (pairs > 0).then(|| (uplink, kilobits(Bandwidth::from_bits(each.as_bits() * pairs))))
        };
        self.below(shares).into_iter().filter_map(load).collect()
    }

    pub fn loads_of_hosts(&self, request: &Request, hosts: &[HostId]) -> Loads {
        let hosts = hosts.iter().filter(|_| request.bisection.is_some());
        self.loads(
            request,
            &hosts.map(|&host| (self.class_index.class_of(host), 1)).collect::<Shares>(),
        )
    }

    /// Whether the uplinks have room for a booking that is out of the timeline.
    pub fn carries(&self, request: &Request, Booking { span, shares }: &Booking) -> bool {
        self.timeline.can_carry(*span, &self.loads(request, shares))
    }

    /// Calls `choose` on subsets of `usable`, and returns the first result that the uplinks can carry. The second argument of
    /// `choose` is the maximum number of hosts.
    pub fn choose_carried(
        &self,
        work: &Work,
        usable: &[Share],
        span: Span,
        choose: impl Fn(&[Share], usize) -> Option<Shares>,
    ) -> Option<Shares> {
        self.fit(work, usable, &|uplink| self.timeline.spare(uplink, span), choose)
    }

    /// Whether the request could get its bisection if all hosts and uplinks were free.
    pub fn is_ever_carried(&self, work @ Work { request, scope, .. }: &Work) -> bool {
        let all = self.scopes[*scope]
            .members
            .iter()
            .map(|it| (it.class, self.class_index[it.class].hosts.len()));
        let place = |usable: &[Share], most| self.place(*scope, usable, &(request.fewest()..=most));
        request.bisection.is_none()
            || self
                .fit(
                    work,
                    &all.collect::<Shares>(),
                    &|uplink| self.class_index.capacity(uplink),
                    place,
                )
                .is_some()
    }

    /// Whether enough hosts are free now, and only uplink bandwidth is missing. `timeline` must not contain the request's
    /// booking.
    pub fn is_congested(
        &self,
        work @ Work { request, scope, .. }: &Work,
        timeline: &Timeline,
    ) -> bool {
        let span = request.starting(self.now());
        let members = self.scopes[*scope].members.iter().filter(|_| request.bisection.is_some());
        let usable = self
            .available_now(members.map(|it| (it.class, timeline.free(it.class, span))).collect());
        let place = |usable: &[Share], most| self.place(*scope, usable, &(request.fewest()..=most));
        place(&usable, request.most()).is_some()
            && self.fit(work, &usable, &|uplink| timeline.spare(uplink, span), place).is_none()
    }

    fn fit(
        &self,
        Work { request, scope, .. }: &Work,
        usable: &[Share],
        spare: &dyn Fn(UplinkId) -> i32,
        choose: impl Fn(&[Share], usize) -> Option<Shares>,
    ) -> Option<Shares> {
        let is_carried = |shares: &Shares| {
            self.loads(request, shares).iter().all(|&(uplink, load)| load <= spare(uplink))
        };
        let usual = choose(usable, request.most())?;
        let Some(whole) = request.bisection.filter(|_| !is_carried(&usual)) else {
            return Some(usual);
        };
        let mut sizes = vec![total(&usual), request.fewest()];
        sizes.dedup();
        sizes.into_iter().find_map(|hosts| {
            let each = kilobits(share_of_bisection(whole, hosts)).max(1);
            let room = |uplink| usize::try_from(spare(uplink) / each).unwrap_or(0);
            let mut groups = groups(&self.class_index, usable, self.scopes[*scope].bounds)
                .filter(|group| total(group) >= hosts);
            groups.find_map(|group| {
                self.centres(group, hosts).into_iter().find_map(|centre| {
                    let narrowed = self.narrow(group, centre, room);
                    choose(&narrowed, hosts)
                        .filter(|shares| total(shares) == hosts)
                        .filter(is_carried)
                })
            })
        })
    }

    /// Returns the uplinks above each domain that could be the centre: the tightest domains first, then the largest. The last
    /// entry is empty, and stands for no centre.
    fn centres(&self, usable: &[Share], hosts: usize) -> Vec<&[UplinkId]> {
        let below = self.below(usable);
        let mut centres = BTreeMap::new();
        for &(class, _) in usable {
            let uplinks = &self.class_index[class].uplinks;
            for (depth, last) in uplinks.iter().enumerate().filter(|(_, it)| below[it] > hosts / 2)
            {
                centres.insert((Reverse(depth), Reverse(below[last]), *last), &uplinks[..=depth]);
            }
        }
        centres.into_values().take(MOST_CENTRES).chain([&[][..]]).collect()
    }

    /// Limits the hosts below each uplink to the uplink's `room`. The uplinks of the `centre` are exempt.
    fn narrow(
        &self,
        usable: &[Share],
        centre: &[UplinkId],
        room: impl Fn(UplinkId) -> usize,
    ) -> Shares {
        let mut left = BTreeMap::new();
        let take = |&(class, count): &Share| {
            let uplinks = || {
                self.class_index[class].uplinks.iter().copied().filter(|it| !centre.contains(it))
            };
            let count = uplinks()
                .map(|it| *left.entry(it).or_insert_with(|| room(it)))
                .fold(count, usize::min);
            for uplink in uplinks() {
                left.entry(uplink).and_modify(|left| *left -= count);
            }
            (count > 0).then_some((class, count))
        };
        usable.iter().filter_map(take).collect()
    }

    /// How many of the hosts are below each uplink.
    fn below(&self, shares: &[Share]) -> BTreeMap<UplinkId, usize> {
        let mut below = BTreeMap::new();
        for &(class, count) in shares {
            for &uplink in &self.class_index[class].uplinks {
                *below.entry(uplink).or_default() += count;
            }
        }
        below
    }
}
