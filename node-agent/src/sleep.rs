//! When the desktop obeys an order to sleep, and what it has to do about a sleep, whoever asks for it.

use std::time::Duration;

use gleaner_crds::IdleHostSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use crate::{
    sensors::{Leaving, Readings},
    uptime::Uptime,
    verdict::Reason,
};

/// For the cluster to hear of a sleep, and then for logind to begin it.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Default)]
#[expect(clippy::struct_excessive_bools, reason = "they are facts from four sources")]
pub struct SleepOrder {
    pub is_known_asleep: bool,
    /// Whether any job's pod has been placed here.
    pub has_job_pods: bool,
    /// It changes after each sleep, whether logind or the clocks have shown it.
    pub wakes: u32,
    /// Whether it has declined an order, and would decline the next.
    pub declines: bool,
    is_falling_asleep: bool,
    woke_at: Option<Uptime>,
    /// The last order that it has heard.
    answered: Option<Time>,
    stage: Stage,
}

/// An order is reported as obeyed before logind is asked, since the link may go down as soon as it is.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Stage {
    #[default]
    Awake,
    Announced(Uptime),
    Asked(Uptime),
}

impl SleepOrder {
    /// Whether to ask logind now. Each order is answered once. Logind itself would let root sleep over anybody.
    pub fn has_come(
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

        let is_ordered = spec.orders.sleep.is_some() && self.answered != spec.orders.sleep;
        self.answered.clone_from(&spec.orders.sleep);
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
            Stage::Announced(since) | Stage::Asked(since) if now >= since + PATIENCE => {
                self.stage = Stage::Awake;
            }
            _ => {}
        }
        false
    }

    /// What to report, for a verdict's reason.
    pub fn report(&self, reason: Reason) -> Reason {
        if self.stage != Stage::Awake && reason == Reason::Idle {
            Reason::FallingAsleep
        } else {
            reason
        }
    }

    pub fn review_in(&self) -> Option<Duration> {
        (self.stage != Stage::Awake).then_some(PATIENCE)
    }

    /// Whether logind is to wait, for the few seconds that it allows, until the cluster knows of a sleep.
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

    /// Whether it asks logind, and whether it reports a sleep.
    fn look(sleep_order: &mut SleepOrder, readings: &Readings, second: u64) -> (bool, bool) {
        let has_come =
            sleep_order.has_come(&ordered(), readings, &Reason::Idle, Uptime::from_secs(second));
        (has_come, sleep_order.report(Reason::Idle) == Reason::FallingAsleep)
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
