//! Decides which desktops sleep, which are woken, and which send the wake-on-LAN packets. Also records how each wake went.
//!
//! A call is an order to wake a desktop. A subnet's keeper is the desktop that stays awake so that it can wake the others.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap};

use gleaner_allocator::PowerNeeds;
use gleaner_common::clock::{instant, time};
use gleaner_crds::{
    HostState, IdleHost, IdleHostSpec, Mode, Orders, WakeStatus, Written,
    absence::is_unreachable_taint,
    names::{OUT_OF_HOURS, SUSPENDED_IN_USE},
};
use gleaner_informers::trimmed::DesktopNode;
use gleaner_planner::LATE_HOST_GRACE;
use gleaner_units::{Duration, HardwareAddress, Instant};

/// A desktop is not put to sleep this close to a closing, so that people who come for a class do not find it just suspended.
const AWAKE_BEFORE_CLOSING: Duration = Duration::from_mins(30);
/// A desktop that is still awake this long after an order to sleep has declined the order.
const SLEEP_ORDER_TIMEOUT: Duration = Duration::from_secs(10);
/// The wait after a first failed wake. Each further failure doubles it, up to `LONGEST_RETRY`.
const FIRST_RETRY: Duration = Duration::from_mins(15);
const LONGEST_RETRY: Duration = Duration::from_hours(24);
/// A desktop that has failed to wake this many times in a row is no longer put to sleep.
const MOST_FAILED_WAKES: u8 = 3;
/// How many desktops of a subnet send the wake-on-LAN packets. A single sender might fall asleep or fail.
const WAKERS: usize = 2;

pub struct Desktop<'a> {
    pub node: &'a DesktopNode,
    pub host: &'a IdleHost,
}

#[derive(Debug, Default, PartialEq)]
pub struct Decision {
    pub orders: Orders,
    pub assessment: WakeStatus,
    /// Whether a call has just gone unanswered.
    pub has_failed: bool,
}

#[derive(Default)]
pub struct PowerManager {
    /// Since when each idle desktop has had no work. This is not stored, because a restart of the operator only delays sleep.
    spare_since: HashMap<String, Instant>,
    /// When the decisions must be made again even if nothing changes.
    pub next_review: Option<Instant>,
}

/// One pass over all desktops.
struct Pass<'a> {
    needs: &'a PowerNeeds,
    now: Instant,
    before: HashMap<String, Instant>,
    power_manager: &'a mut PowerManager,
}

impl PowerManager {
    /// Returns the decisions by desktop name. A desktop without an entry gets neither orders nor an assessment.
    pub fn decide(
        &mut self,
        desktops: &[Desktop<'_>],
        needs: &PowerNeeds,
        now: Instant,
    ) -> HashMap<String, Decision> {
        let before = std::mem::take(self).spare_since;
        if desktops.iter().all(|it| it.host.spec.power().is_off()) {
            return HashMap::new();
        }
        let mut subnets = BTreeMap::<_, Vec<_>>::new();
        for desktop in desktops.iter().filter(|it| it.host.spec.mode() == Some(Mode::Lend)) {
            let reported = desktop.host.network().and_then(|network| network.subnet.as_ref());
            let subnet = reported
                .zip(desktop.node.address)
                .and_then(|(it, address)| gleaner_network::subnet(it, address));
            subnets.entry(subnet).or_default().push(desktop);
        }
        let mut pass = Pass { needs, now, before, power_manager: self };
        subnets
            .into_iter()
            .flat_map(|(subnet, desktops)| pass.decide_subnet(desktops, subnet.is_some()))
            .collect()
    }
}

impl Pass<'_> {
    fn decide_subnet(
        &mut self,
        mut desktops: Vec<&Desktop<'_>>,
        is_known: bool,
    ) -> Vec<(String, Decision)> {
        // Prefer the current keeper while it qualifies. A keeper must be unused, so that it is less likely to be switched off.
        desktops
            .sort_by_key(|it| (!it.can_be_keeper(), !it.host.spec.orders.keep_awake, it.name()));
        let wakers: Vec<_> = desktops
            .iter()
            .filter(|it| is_known && it.is_awake())
            .take(WAKERS)
            .map(|it| it.name())
            .collect();
        let has_sleepers = desktops.iter().any(|it| it.host.spec.power().wake);
        let keeper = desktops
            .first()
            .filter(|it| is_known && has_sleepers && it.can_be_keeper())
            .map(|it| it.name());
        let obstacle = |desktop: &Desktop<'_>| match desktop.hardware_address() {
            None => Some("Its hardware address is missing or malformed."),
            _ if !is_known => Some("Its subnet is not known."),
            _ if wakers.is_empty() => Some("No desktop in its subnet is awake to wake it."),
            _ => None,
        };
        // If no awake desktop can be the keeper, as when all are in use, wake another desktop for that role.
        let needs_keeper =
            keeper.is_none() && desktops.iter().all(|it| it.host.spec.orders.called.is_none());
        let next_keeper = desktops
            .iter()
            .find(|it| needs_keeper && self.can_be_woken(it) && obstacle(it).is_none())
            .map(|it| it.name());

        let decide = |desktop: &&Desktop<'_>| {
            let (name, obstacle) = (desktop.name(), obstacle(desktop));
            let is_wanted = self.needs.wanted.contains(name) || next_keeper == Some(name);
            let mut decision = self.decide_call(desktop, is_wanted, obstacle.is_none());
            decision.assessment.obstacle = obstacle
                .filter(|_| desktop.host.spec.power().wake && desktop.host.is_dormant())
                .map(str::to_owned);
            decision.orders.keep_awake = keeper == Some(name);
            // If the policy has `wake`, a desktop is put to sleep only if it can be woken again.
            let is_trusted = decision.assessment.failed_wakes < Some(MOST_FAILED_WAKES)
                && self.may_be_tried(desktop);
            let can_return = !desktop.host.spec.power().wake
                || (obstacle.is_none() && keeper.is_some() && is_trusted);
            if can_return && keeper != Some(name) && decision.orders.called.is_none() {
                decision.orders.sleep = self.sleep_time(desktop).map(time);
            }
            (name.to_owned(), decision)
        };
        let mut decisions: Vec<_> = desktops.iter().map(decide).collect();
        let called = desktops
            .iter()
            .zip(&decisions)
            .filter(|(it, (_, decision))| decision.orders.called.is_some() && !it.is_awake());
        let addresses: Vec<_> = called
            .filter_map(|(desktop, _)| Some(desktop.hardware_address()?.to_string()))
            .collect();
        for (_, decision) in decisions.iter_mut().filter(|(name, _)| wakers.contains(&&**name)) {
            decision.orders.wake.clone_from(&addresses);
        }
        decisions
    }

    /// Begins a call if the desktop is wanted, or tracks a pending call until it is answered or times out.
    fn decide_call(
        &mut self,
        desktop @ Desktop { host, .. }: &Desktop<'_>,
        is_wanted: bool,
        is_in_reach: bool,
    ) -> Decision {
        let (mut decision, now) = (Decision::default(), self.now);
        let Some(status) = host.status.as_ref().filter(|_| host.spec.power().wake) else {
            return decision;
        };
        let assessment = &mut decision.assessment;
        assessment.clone_from(&status.assessment);
        assessment.woken &= desktop.is_awake() && status.state != HostState::InUse;
        let called = host.spec.orders.called.as_ref().map(instant);
        match called {
            // The call stays open while the desktop is busy after waking. Otherwise another desktop would be woken in its place.
            Some(called) if host.is_settling() && self.is_before(called + WakeStatus::LONGEST) => {
                decision.orders.called = Some(time(called));
            }
            Some(called) if desktop.has_answered() => {
                if status.state == HostState::Idle && !assessment.woken {
                    let took = now.since(called).as_secs().max(1);
                    let usual = assessment.waking_time.map(|it| it.0.as_secs());
                    // A slower wake replaces the estimate at once. A faster wake moves it only halfway.
                    let seconds = usual.map_or(took, |usual| took.max(u64::midpoint(took, usual)));
                    assessment.waking_time = Some(Written(Duration::from_secs(seconds)));
                    assessment.woken = true;
                }
                assessment.failed_wakes = None;
                assessment.retry_at = None;
            }
            // If no desktop is left to send the packets, the call is dropped and does not count as a failure.
            Some(_) if !is_in_reach => {}
            Some(called) if self.is_before(called + assessment.waking() + LATE_HOST_GRACE) => {
                decision.orders.called = Some(time(called));
            }
            Some(_) if desktop.is_awake() => {}
            // This failure is already counted in the status, and the call has yet to be removed from the spec.
            Some(called) if assessment.retry_at.as_ref().is_some_and(|it| instant(it) > called) => {
            }
            Some(_) => {
                let failures = assessment.failed_wakes.unwrap_or(0);
                let wait = LONGEST_RETRY
                    .min(Duration::from_secs(FIRST_RETRY.as_secs() << failures.min(10)));
                assessment.failed_wakes = Some(failures.saturating_add(1));
                assessment.retry_at = Some(time(now + wait));
                decision.has_failed = true;
            }
            None if is_wanted && is_in_reach && self.can_be_woken(desktop) => {
                self.is_before(now + assessment.waking() + LATE_HOST_GRACE);
                decision.orders.called = Some(time(now));
            }
            None => {}
        }
        decision
    }

    /// Returns the time of the order to sleep, if the desktop should have such an order now.
    fn sleep_time(&mut self, desktop: &Desktop<'_>) -> Option<Instant> {
        let (spec, name, now) = (&desktop.host.spec, desktop.name(), self.now);
        let after = spec.power().sleep_after.filter(|_| desktop.host.state() == HostState::Idle)?.0;
        if let Some(ordered) = spec.orders.sleep.as_ref().map(instant) {
            return Some(ordered).filter(|&it| self.is_before(it + SLEEP_ORDER_TIMEOUT));
        }
        if !self.needs.spare.contains(name)
            || desktop.host.status.as_ref().is_some_and(|it| it.declines_sleep)
        {
            return None;
        }
        let since = self.before.get(name).copied().unwrap_or(now);
        self.power_manager.spare_since.insert(name.to_owned(), since);
        (!self.is_before(since + after)
            && !closes_soon(spec, now)
            && self.is_before(now + SLEEP_ORDER_TIMEOUT))
        .then_some(now)
    }

    fn can_be_woken(&self, desktop @ Desktop { host, .. }: &Desktop<'_>) -> bool {
        host.spec.power().wake
            && host.is_dormant()
            && host.reason() != SUSPENDED_IN_USE
            && self.may_be_tried(desktop)
    }

    fn may_be_tried(&self, Desktop { host, .. }: &Desktop<'_>) -> bool {
        let retry_at = host.status.as_ref().and_then(|status| status.assessment.retry_at.as_ref());
        retry_at.is_none_or(|it| instant(it) <= self.now)
    }

    /// Whether `moment` is in the future. If so, also schedules a review of the decisions for that moment.
    fn is_before(&mut self, timestamp: Instant) -> bool {
        if self.now < timestamp {
            self.power_manager.next_review =
                Some(self.power_manager.next_review.map_or(timestamp, |it| it.min(timestamp)));
        }
        self.now < timestamp
    }
}

impl Desktop<'_> {
    fn name(&self) -> &str {
        self.host.metadata.name.as_deref().unwrap_or_default()
    }

    fn hardware_address(&self) -> Option<HardwareAddress> {
        self.host.network()?.hardware_address.as_ref()?.parse().ok()
    }

    fn is_awake(&self) -> bool {
        matches!(self.host.state(), HostState::Idle | HostState::InUse | HostState::Closed)
    }

    fn can_be_keeper(&self) -> bool {
        let Self { host, .. } = self;
        host.spec.power().wake
            && (host.state() == HostState::Idle
                || host.is_settling()
                || host.reason() == OUT_OF_HOURS)
    }

    /// Whether the desktop is awake, its agent has seen the call, and Kubernetes no longer taints the node as unavailable.
    fn has_answered(&self) -> bool {
        let is_missed = self.node.taints.iter().any(is_unreachable_taint);
        let observed = self.host.status.as_ref().map(|it| it.summary.observed_generation);
        self.is_awake() && !is_missed && observed == Some(self.host.metadata.generation)
    }
}

fn closes_soon(spec: &IdleHostSpec, now: Instant) -> bool {
    spec.opening_at(time(now).0).is_none_or(|it| {
        it.until.as_ref().is_some_and(|until| instant(until) < now + AWAKE_BEFORE_CLOSING)
    })
}
