//! When the desktop obeys an order to sleep, and what it has to do about a sleep, whoever asks for it.

use gleaner_crds::IdleHostSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use crate::{
    sensors::{Leaving, Readings},
    uptime::Uptime,
    verdict::{Reason, Verdict},
};

#[derive(Default)]
pub struct Bedtime {
    pub is_known_asleep: bool,
    /// Whether any job's pod has been placed here.
    pub has_guests: bool,
    /// It changes after each sleep, whether logind or the clocks have shown it.
    pub wakes: u32,
    is_falling_asleep: bool,
    woke_at: Option<Uptime>,
    /// The last order that it has heard.
    answered: Option<Time>,
}

impl Bedtime {
    /// Each order is answered once, as things stand when it comes. Logind itself would let root sleep over anybody.
    pub fn has_come(
        &mut self,
        spec: &IdleHostSpec,
        readings: &Readings,
        verdict: &Verdict,
    ) -> bool {
        let is_falling_asleep = readings.logins.leaving == Some(Leaving::Sleep);
        if (self.is_falling_asleep && !is_falling_asleep) || readings.woke_at > self.woke_at {
            self.wakes = self.wakes.wrapping_add(1);
        }
        (self.is_falling_asleep, self.woke_at) = (is_falling_asleep, readings.woke_at);

        let is_new = spec.orders.sleep.is_some() && self.answered != spec.orders.sleep;
        self.answered.clone_from(&spec.orders.sleep);
        is_new
            && verdict.reason == Reason::Idle
            && !self.has_guests
            && readings.logins.sessions.is_empty()
            && !readings.logins.blocks_sleep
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
    use crate::{
        sensors::Session,
        verdict::{History, Treatment},
    };

    fn ordered() -> IdleHostSpec {
        let terms = json!({"policy": "p", "mode": "Lend", "power": {"sleepAfter": "1m"}});
        from_value(json!({"terms": terms, "orders": {"sleep": "2027-01-01T00:00:00Z"}})).unwrap()
    }

    fn idle() -> Verdict {
        Verdict {
            reason: Reason::Idle,
            treatment: Treatment::Admit,
            is_attended: false,
            history: History::default(),
            review_in: None,
        }
    }

    #[test]
    fn an_order_is_obeyed_once_and_never_over_a_session_an_inhibitor_or_a_job() {
        let (spec, mut bedtime, quiet) = (ordered(), Bedtime::default(), Readings::default());
        assert_eq!([(); 2].map(|()| bedtime.has_come(&spec, &quiet, &idle())), [true, false]);

        let (mut locked, mut inhibited) = (quiet.clone(), quiet.clone());
        locked.logins.sessions.push(Session {
            remote_user: None,
            locked: true,
            opened: Uptime::ZERO,
        });
        inhibited.logins.blocks_sleep = true;
        for readings in [locked, inhibited] {
            assert!(!Bedtime::default().has_come(&spec, &readings, &idle()));
        }
        assert!(!Bedtime::default().has_come(
            &spec,
            &quiet,
            &Verdict { reason: Reason::Activity, ..idle() }
        ));
        assert!(!Bedtime { has_guests: true, ..Bedtime::default() }.has_come(
            &spec,
            &quiet,
            &idle()
        ));
    }

    #[test]
    fn a_sleep_waits_only_until_it_is_known_and_only_under_power() {
        let (mut bedtime, mut readings) = (Bedtime::default(), Readings::default());
        readings.logins.leaving = Some(Leaving::Sleep);
        bedtime.has_come(&ordered(), &readings, &idle());
        assert!(
            bedtime.delays_sleep(&ordered()) && !bedtime.delays_sleep(&IdleHostSpec::default())
        );
        bedtime.is_known_asleep = true;
        assert!(!bedtime.delays_sleep(&ordered()));
        bedtime.has_come(&ordered(), &Readings::default(), &idle());
        assert!(bedtime.delays_sleep(&ordered()) && bedtime.wakes == 1);
    }
}
