//! Who sleeps, who is woken and by whom, and what is learned from it.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap};

use gleaner_allocator::PowerNeeds;
use gleaner_common::clock::{instant, time};
use gleaner_crds::{
    Assessment, HostState, IdleHost, IdleHostSpec, Mode, Orders, Written,
    absence::is_for_silence,
    names::{OUT_OF_HOURS, SUSPENDED_IN_USE},
};
use gleaner_informers::trimmed::DesktopNode;
use gleaner_planner::PATIENCE;
use gleaner_units::{Duration, HardwareAddress, Instant};

/// Nobody who comes to a class finds a desktop that has only just gone dark.
const BEFORE_A_CLOSING: Duration = Duration::from_mins(30);
/// A desktop that is still awake then has declined.
const ORDER_LASTS: Duration = Duration::from_secs(10);
/// Each further failure doubles the wait, up to the second.
const FIRST_RETRY: Duration = Duration::from_mins(15);
const LONGEST_RETRY: Duration = Duration::from_hours(24);
/// One that has failed so often in a row is not put to sleep any more.
const HOPELESS: u8 = 3;
/// One may fall asleep itself, or fail.
const WAKERS: usize = 2;

pub struct Desktop<'a> {
    pub node: &'a DesktopNode,
    pub host: &'a IdleHost,
}

#[derive(Debug, Default, PartialEq)]
pub struct Decision {
    pub orders: Orders,
    pub assessment: Assessment,
    /// Whether a call has just gone unanswered.
    pub has_failed: bool,
}

#[derive(Default)]
pub struct PowerManager {
    /// Since when each idle desktop has had no work. A restart only begins that wait anew.
    spare_since: HashMap<String, Instant>,
    /// When time alone may call for other decisions.
    pub next_review: Option<Instant>,
}

/// One look at all desktops.
struct Round<'a> {
    needs: &'a PowerNeeds,
    now: Instant,
    before: HashMap<String, Instant>,
    power_manager: &'a mut PowerManager,
}

impl PowerManager {
    /// By desktop. One that has none has neither orders nor an assessment.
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
            let subnet = || {
                gleaner_network::subnet(
                    desktop.host.network()?.subnet.as_ref()?,
                    desktop.node.address?,
                )
            };
            subnets.entry(subnet()).or_default().push(desktop);
        }
        let mut round = Round { needs, now, before, power_manager: self };
        subnets
            .into_iter()
            .flat_map(|(subnet, desktops)| round.of_subnet(desktops, subnet.is_some()))
            .collect()
    }
}

impl Round<'_> {
    fn of_subnet(
        &mut self,
        mut desktops: Vec<&Desktop<'_>>,
        is_known: bool,
    ) -> Vec<(String, Decision)> {
        // The keeper stays the same while it can. One with nobody at it is less likely to be switched off.
        desktops.sort_by_key(|it| (!it.can_keep(), !it.host.spec.orders.keep_awake, it.name()));
        let wakers: Vec<_> = desktops
            .iter()
            .filter(|it| is_known && it.is_awake())
            .take(WAKERS)
            .map(|it| it.name())
            .collect();
        let has_sleepers = desktops.iter().any(|it| it.host.spec.power().wake);
        let keeper = desktops
            .first()
            .filter(|it| is_known && has_sleepers && it.can_keep())
            .map(|it| it.name());
        let obstacle = |desktop: &Desktop<'_>| match desktop.card() {
            None => Some("Its hardware address is missing or malformed."),
            _ if !is_known => Some("Its subnet is not known."),
            _ if wakers.is_empty() => Some("No desktop of its subnet is awake to call it."),
            _ => None,
        };
        // While only desktops in use are awake, another gets up to keep the subnet.
        let needs_relief =
            keeper.is_none() && desktops.iter().all(|it| it.host.spec.orders.called.is_none());
        let relief = desktops
            .iter()
            .find(|it| needs_relief && self.is_callable(it) && obstacle(it).is_none())
            .map(|it| it.name());

        let decide = |desktop: &&Desktop<'_>| {
            let (name, obstacle) = (desktop.name(), obstacle(desktop));
            let is_wanted = self.needs.wanted.contains(name) || relief == Some(name);
            let mut decision = self.of_call(desktop, is_wanted, obstacle.is_none());
            decision.assessment.obstacle = obstacle
                .filter(|_| desktop.host.spec.power().wake && desktop.host.is_dormant())
                .map(str::to_owned);
            decision.orders.keep_awake = keeper == Some(name);
            // One that is meant to be woken again is not put to sleep unless it can be.
            let is_trusted =
                decision.assessment.failed_wakes < Some(HOPELESS) && self.may_be_tried(desktop);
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
        let cards: Vec<_> =
            called.filter_map(|(desktop, _)| Some(desktop.card()?.to_string())).collect();
        for (_, decision) in decisions.iter_mut().filter(|(name, _)| wakers.contains(&&**name)) {
            decision.orders.wake.clone_from(&cards);
        }
        decisions
    }

    /// Begins a call, or follows one to its end.
    fn of_call(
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
            // Its waking time runs on while it catches up on its own work, or the next would be called in its place.
            Some(called) if host.is_settling() && self.is_before(called + Assessment::LONGEST) => {
                decision.orders.called = Some(time(called));
            }
            Some(called) if desktop.has_answered() => {
                if status.state == HostState::Idle && !assessment.woken {
                    let (took, usual) = (
                        now.since(called).as_secs().max(1),
                        assessment.waking_time.map(|it| it.0.as_secs()),
                    );
                    // It is quicker to believe a slow wake than a fast one.
                    let seconds = usual.map_or(took, |usual| took.max(u64::midpoint(took, usual)));
                    (assessment.waking_time, assessment.woken) =
                        (Some(Written(Duration::from_secs(seconds))), true);
                }
                (assessment.failed_wakes, assessment.retry_at) = (None, None);
            }
            // It is not to blame if nobody is left to call it.
            Some(_) if !is_in_reach => {}
            Some(called) if self.is_before(called + assessment.waking() + PATIENCE) => {
                decision.orders.called = Some(time(called));
            }
            Some(_) if desktop.is_awake() => {}
            // The status may have been written already, and the spec not yet.
            Some(called) if assessment.retry_at.as_ref().is_some_and(|it| instant(it) > called) => {
            }
            Some(_) => {
                let failures = assessment.failed_wakes.unwrap_or(0);
                let wait = LONGEST_RETRY
                    .min(Duration::from_secs(FIRST_RETRY.as_secs() << failures.min(10)));
                (assessment.failed_wakes, assessment.retry_at) =
                    (Some(failures.saturating_add(1)), Some(time(now + wait)));
                decision.has_failed = true;
            }
            None if is_wanted && is_in_reach && self.is_callable(desktop) => {
                self.is_before(now + assessment.waking() + PATIENCE);
                decision.orders.called = Some(time(now));
            }
            None => {}
        }
        decision
    }

    /// When it has been told to sleep, if it is to.
    fn sleep_time(&mut self, desktop: &Desktop<'_>) -> Option<Instant> {
        let (spec, name, now) = (&desktop.host.spec, desktop.name(), self.now);
        let after = spec.power().sleep_after.filter(|_| desktop.host.state() == HostState::Idle)?.0;
        if let Some(ordered) = spec.orders.sleep.as_ref().map(instant) {
            return Some(ordered).filter(|&it| self.is_before(it + ORDER_LASTS));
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
            && self.is_before(now + ORDER_LASTS))
        .then_some(now)
    }

    fn is_callable(&self, desktop @ Desktop { host, .. }: &Desktop<'_>) -> bool {
        host.spec.power().wake
            && host.is_dormant()
            && host.reason() != SUSPENDED_IN_USE
            && self.may_be_tried(desktop)
    }

    fn may_be_tried(&self, Desktop { host, .. }: &Desktop<'_>) -> bool {
        let retry_at = host.status.as_ref().and_then(|status| status.assessment.retry_at.as_ref());
        retry_at.is_none_or(|it| instant(it) <= self.now)
    }

    /// If it is, the decisions are reviewed then.
    fn is_before(&mut self, moment: Instant) -> bool {
        if self.now < moment {
            self.power_manager.next_review =
                Some(self.power_manager.next_review.map_or(moment, |it| it.min(moment)));
        }
        self.now < moment
    }
}

impl Desktop<'_> {
    fn name(&self) -> &str {
        self.host.metadata.name.as_deref().unwrap_or_default()
    }

    fn card(&self) -> Option<HardwareAddress> {
        self.host.network()?.hardware_address.as_ref()?.parse().ok()
    }

    fn is_awake(&self) -> bool {
        matches!(self.host.state(), HostState::Idle | HostState::InUse | HostState::Closed)
    }

    fn can_keep(&self) -> bool {
        let Self { host, .. } = self;
        host.spec.power().wake
            && (host.state() == HostState::Idle
                || host.is_settling()
                || host.reason() == OUT_OF_HOURS)
    }

    /// Its agent has heard of the call, and Kubernetes knows that it is back.
    fn has_answered(&self) -> bool {
        let is_missed = self.node.taints.iter().any(is_for_silence);
        self.is_awake()
            && !is_missed
            && self
                .host
                .status
                .as_ref()
                .is_some_and(|it| it.summary.observed_generation == self.host.metadata.generation)
    }
}

fn closes_soon(spec: &IdleHostSpec, now: Instant) -> bool {
    spec.opening_at(time(now).0).is_none_or(|it| {
        it.until.as_ref().is_some_and(|until| instant(until) < now + BEFORE_A_CLOSING)
    })
}
