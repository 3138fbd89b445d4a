//! Decides when to obey an order to sleep, and tracks every sleep, whoever started it.

use std::time::Duration;

use gleaner_crds::IdleHostSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use crate::{
    sensors::{Leaving, Readings},
    uptime::Uptime,
    verdict::Reason,
};

/// How long to wait for the status to show Asleep, and then again for logind to begin the sleep.
const STAGE_LIMIT: Duration = Duration::from_secs(10);

#[derive(Default)]
#[expect(clippy::struct_excessive_bools, reason = "they are facts from four sources")]
pub struct SleepOrder {
    pub is_known_asleep: bool,
    /// Whether any job's pod has been placed here.
    pub has_job_pods: bool,
    /// A counter that changes after each sleep, whether logind or the clocks revealed the sleep.
    pub wakes: u32,
    /// Whether the agent has declined an order to sleep, and would decline the next order too.
    pub declines: bool,
    is_falling_asleep: bool,
    woke_at: Option<Uptime>,
    /// The timestamp of the last order seen.
    last_order: Option<Time>,
    stage: Stage,
}

/// The progress of an order. The desktop reports Asleep before it asks logind to suspend, since the network may go down at once.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Stage {
    #[default]
    Awake,
    Announced(Uptime),
    Asked(Uptime),
}

impl SleepOrder {
    /// Advances the order, and returns whether to ask logind to suspend now. Each order is handled only once. The agent checks
    /// for sessions and inhibitors itself, because logind would let root suspend in spite of them.
    pub fn should_suspend(
        &mut self,
        spec: &IdleHostSpec,
        readings: &Readings,
        reason: &Reason,
        now: Uptime,
    ) -> bool {
        let is_falling_asleep = readings.logins.leaving == Some(Leaving::Sleep);
        if (self.is_falling_asleep && !is_falling_asleep) || readings.woke_at > self.woke_at {
            self.wakes = self.wakes.wrapping_add(1);
        }
        (self.is_falling_asleep, self.woke_at) = (is_falling_asleep, readings.woke_at);

        let is_ordered = spec.orders.sleep.is_some() && self.last_order != spec.orders.sleep;
        self.last_order.clone_from(&spec.orders.sleep);
        let is_held = !readings.logins.sessions.is_empty() || readings.logins.blocks_sleep;
        self.declines = is_held && (self.declines || is_ordered);
        match self.stage {
            _ if is_held
                || *reason != Reason::Idle
                || self.has_job_pods
                || spec.orders.called.is_some() =>
            {
                self.stage = Stage::Awake;
            }
            Stage::Awake if is_ordered => self.stage = Stage::Announced(now),
            Stage::Announced(_) if self.is_known_asleep => {
                self.stage = Stage::Asked(now);
                return true;
            }
            Stage::Announced(since) | Stage::Asked(since) if now >= since + STAGE_LIMIT => {
                self.stage = Stage::Awake;
            }
            _ => {}
        }
        false
    }

    /// Returns the reason to report: the verdict's `reason`, or `FallingAsleep` while an order is being obeyed.
    pub fn report(&self, reason: Reason) -> Reason {
        if self.stage != Stage::Awake && reason == Reason::Idle {
            Reason::FallingAsleep
        } else {
            reason
        }
    }

    pub fn review_in(&self) -> Option<Duration> {
        (self.stage != Stage::Awake).then_some(STAGE_LIMIT)
    }

    /// Whether to hold a delay inhibitor. It makes logind wait, for the few seconds that it allows, until the status shows the
    /// sleep.
    pub fn delays_sleep(&self, spec: &IdleHostSpec) -> bool {
        !(spec.power().is_off() || self.is_falling_asleep && self.is_known_asleep)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;
    use crate::sensors::Session;

    fn ordered() -> IdleHostSpec {
        let terms = json!({"policy": "p", "mode": "Lend", "power": {"sleepAfter": "1m"}});
        from_value(json!({"terms": terms, "orders": {"sleep": "2027-01-01T00:00:00Z"}})).unwrap()
    }

    /// Returns whether the agent asks logind to suspend, and whether it reports a sleep.
    fn look(sleep_order: &mut SleepOrder, readings: &Readings, second: u64) -> (bool, bool) {
        let should_suspend = sleep_order.should_suspend(
            &ordered(),
            readings,
            &Reason::Idle,
            Uptime::from_secs(second),
        );
        (should_suspend, sleep_order.report(Reason::Idle) == Reason::FallingAsleep)
    }

    #[test]
    fn an_order_is_reported_first_and_obeyed_once() {
        let (mut sleep_order, quiet) = (SleepOrder::default(), Readings::default());
        assert_eq!([0, 1].map(|second| look(&mut sleep_order, &quiet, second)), [(false, true); 2]);
        sleep_order.is_known_asleep = true;
        let seen = [2, 3, 12, 13].map(|second| look(&mut sleep_order, &quiet, second));
        assert_eq!(seen, [(true, true), (false, true), (false, false), (false, false)]);
    }

    #[test]
    fn it_never_sleeps_over_a_session_an_inhibitor_or_a_job_even_one_that_has_just_come() {
        let changes: [fn(&mut SleepOrder, &mut Readings); 3] = [
            |_, it| {
                it.logins.sessions.push(Session {
                    remote_user: None,
                    locked: true,
                    opened: Uptime::ZERO,
                });
            },
            |_, it| it.logins.blocks_sleep = true,
            |it, _| it.has_job_pods = true,
        ];
        for change in changes {
            let (mut sleep_order, mut readings) = (SleepOrder::default(), Readings::default());
            look(&mut sleep_order, &readings, 0);
            sleep_order.is_known_asleep = true;
            change(&mut sleep_order, &mut readings);
            assert_eq!(look(&mut sleep_order, &readings, 1), (false, false));
        }
    }

    #[test]
    fn it_says_that_it_declines_for_as_long_as_the_cause_lasts() {
        let (mut sleep_order, mut readings) = (SleepOrder::default(), Readings::default());
        let declines = [true, true, false].map(|is_inhibited| {
            readings.logins.blocks_sleep = is_inhibited;
            look(&mut sleep_order, &readings, 0);
            sleep_order.declines
        });
        assert_eq!(declines, [true, true, false]);
    }

    #[test]
    fn a_sleep_waits_only_until_it_is_known_and_only_under_power() {
        let (mut sleep_order, mut readings) = (SleepOrder::default(), Readings::default());
        readings.logins.leaving = Some(Leaving::Sleep);
        look(&mut sleep_order, &readings, 0);
        assert!(
            sleep_order.delays_sleep(&ordered())
                && !sleep_order.delays_sleep(&IdleHostSpec::default())
        );
        sleep_order.is_known_asleep = true;
        assert!(!sleep_order.delays_sleep(&ordered()));
        look(&mut sleep_order, &Readings::default(), 1);
        assert!(sleep_order.delays_sleep(&ordered()) && sleep_order.wakes == 1);
    }
}
