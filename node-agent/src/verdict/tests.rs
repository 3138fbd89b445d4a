use serde_json::{Value, from_value, json};

use super::{Reason::*, Treatment::*, *};
use crate::sensors::SensorError;

/// A desktop that has long been left alone, and whose readings a test changes as time passes.
struct Desktop {
    spec: IdleHostSpec,
    readings: Readings,
    history: History,
    second: u64,
}

const fn seconds(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// A desktop under these terms. `idleAfter` defaults to a minute.
fn desktop(terms: &Value) -> Desktop {
    let mut whole = json!({"policy": "p", "mode": "Lend", "idleAfter": "1m"});
    whole.as_object_mut().unwrap().extend(terms.as_object().unwrap().clone());
    let long_ago = Some(Uptime::ZERO);
    Desktop {
        spec: from_value(json!({"terms": whole, "open": [{}]})).unwrap(),
        readings: Readings { reads_input: true, ..Readings::default() },
        history: History { free_since: long_ago, low_load_since: long_ago, ..History::default() },
        second: 1000,
    }
}

impl Desktop {
    fn verdict(&mut self) -> Verdict {
        let time = Timestamp::from_second(self.second.try_into().unwrap()).unwrap();
        let now = Now { uptime: seconds(self.second), time };
        let verdict = judge(&Ok(self.readings.clone()), &self.spec, self.history, now);
        self.history = verdict.history;
        verdict
    }

    fn now(&mut self) -> (Reason, Treatment) {
        let verdict = self.verdict();
        (verdict.reason, verdict.treatment)
    }

    /// Lets time pass until the verdict changes. Returns the seconds that this took, and the new verdict.
    fn next(&mut self) -> (u64, Reason, Treatment) {
        let (start, before) = (self.second, self.now());
        loop {
            self.second += self.verdict().review_in.expect("it would never change").as_secs();
            let (reason, treatment) = self.now();
            if (&reason, treatment) != (&before.0, before.1) {
                return (self.second - start, reason, treatment);
            }
        }
    }

    fn touch(&mut self) -> (Reason, Treatment) {
        self.readings.active_at = Some(seconds(self.second));
        self.now()
    }

    fn login(&mut self, remote_user: Option<&str>) -> (Reason, Treatment) {
        let (remote_user, opened) = (remote_user.map(str::to_owned), seconds(self.second));
        self.readings.logins.sessions.push(Session { remote_user, locked: false, opened });
        self.now()
    }

    fn lock(&mut self, locked: bool) -> (Reason, Treatment) {
        self.readings.logins.sessions[0].locked = locked;
        self.now()
    }

    fn load(&mut self, load: &Value) -> (Reason, Treatment) {
        self.readings.load = from_value(load.clone()).unwrap();
        self.now()
    }
}

#[test]
fn an_idle_desktop_admits_jobs_and_needs_no_timer() {
    let verdict = desktop(&json!({})).verdict();
    assert_eq!((verdict.reason, verdict.treatment, verdict.review_in), (Idle, Admit, None));
}

#[test]
fn on_activity_says_what_a_touch_and_a_login_do() {
    let cases =
        [("Pause", Freeze, Vacate), ("Vacate", Vacate, Vacate), ("Nice", Tolerate, Tolerate)];
    for (on_activity, at_touch, at_login) in cases {
        let mut desktop = desktop(&json!({"onActivity": on_activity}));
        assert_eq!(desktop.touch(), (Activity, at_touch));
        assert_eq!(desktop.login(None), (LoggedIn, at_login));
    }
}

#[test]
fn a_paused_job_thaws_after_a_lull_and_new_ones_wait_for_idle_after() {
    let mut desktop = desktop(&json!({}));
    desktop.touch();
    assert_eq!([desktop.next(), desktop.next()], [(15, Activity, Tolerate), (45, Idle, Admit)]);
}

#[test]
fn a_touch_freezes_even_when_idle_after_is_nothing() {
    let mut desktop = desktop(&json!({"idleAfter": "0s"}));
    assert_eq!(desktop.touch(), (Activity, Freeze));
    assert_eq!(desktop.next(), (2, Idle, Admit));
}

#[test]
fn a_job_frozen_for_pause_for_is_vacated() {
    let mut desktop = desktop(&json!({"pauseFor": "25s"}));
    for _ in 0..2 {
        assert_eq!(desktop.touch(), (Activity, Freeze));
        desktop.second += 10;
    }
    desktop.touch();
    assert_eq!(desktop.next(), (5, Activity, Vacate));
}

#[test]
fn idle_after_runs_from_a_logout_a_sleep_and_the_agents_start() {
    let mut desktop = desktop(&json!({}));
    desktop.login(None);
    desktop.second += 500;
    desktop.readings.logins.sessions.clear();
    assert_eq!(desktop.now(), (RecentlyUsed, Tolerate));
    assert_eq!(desktop.next(), (60, Idle, Admit));

    desktop.readings.logins.leaving = Some(Leaving::Sleep);
    desktop.now();
    desktop.readings.logins.leaving = None;
    assert_eq!(desktop.next(), (60, Idle, Admit));

    desktop.history = History::default();
    assert_eq!(desktop.now(), (RecentlyUsed, Tolerate));
    assert_eq!(desktop.next(), (60, Idle, Admit));
}

#[test]
fn a_wake_is_activity_unless_it_was_called_for_and_nobody_has_been_seen() {
    let woken = |meanwhile: fn(&mut Desktop)| {
        let mut desktop = desktop(&json!({}));
        desktop.readings.logins.leaving = Some(Leaving::Sleep);
        assert_eq!(desktop.now(), (FallingAsleep, Vacate));
        desktop.readings.logins.leaving = None;
        desktop.readings.woke_at = Some(seconds(desktop.second));
        assert_eq!(desktop.now(), (Activity, Freeze));
        meanwhile(&mut desktop);
        desktop.spec.orders = from_value(json!({"called": "1970-01-01T00:00:00Z"})).unwrap();
        let called = desktop.now();
        desktop.spec.orders.called = None;
        assert_eq!(desktop.now(), called);
        called.0
    };
    assert_eq!(woken(|_| {}), Idle);
    assert_eq!(woken(|desktop| drop(desktop.touch())), Activity);
    let visit = |desktop: &mut Desktop| {
        desktop.login(None);
        desktop.readings.logins.sessions.clear();
    };
    assert_eq!(woken(visit), RecentlyUsed);
}

#[test]
fn a_locked_screen_lends_only_where_the_terms_say_so() {
    let mut never = desktop(&json!({}));
    never.login(None);
    assert_eq!(never.lock(true), (LoggedIn, Vacate));

    for (terms, reads_input) in [("WhenLocked", true), ("WhenQuiet", false)] {
        let mut desktop = desktop(&json!({"whileLoggedIn": terms}));
        desktop.readings.reads_input = reads_input;
        desktop.login(None);
        desktop.second += 500;
        assert_eq!(desktop.now(), (LoggedIn, Vacate));
        desktop.lock(true);
        assert_eq!(desktop.next(), (60, Idle, Admit));
        assert_eq!(desktop.lock(false), (LoggedIn, Vacate));
    }
}

#[test]
fn a_quiet_session_lends_but_a_new_login_still_vacates() {
    let mut desktop = desktop(&json!({"whileLoggedIn": "WhenQuiet"}));
    assert_eq!(desktop.login(None), (LoggedIn, Vacate));
    assert_eq!([desktop.next(), desktop.next()], [(15, RecentlyUsed, Tolerate), (60, Idle, Admit)]);
    assert_eq!(desktop.touch(), (Activity, Freeze));
    assert_eq!(desktop.login(None), (LoggedIn, Vacate));
}

#[test]
fn remote_logins_have_terms_of_their_own() {
    let exempting = json!({"remoteLogins": {"exempt": ["ansible"]}, "whileLoggedIn": "WhenQuiet"});
    let mut exempting = desktop(&exempting);
    assert_eq!(exempting.login(Some("ansible")), (Idle, Admit));
    exempting.login(Some("student"));
    exempting.second += 500;
    assert_eq!(exempting.now(), (LoggedIn, Vacate));

    let mut ignoring = desktop(&json!({"remoteLogins": {"effect": "Ignore"}}));
    assert_eq!(ignoring.login(Some("student")), (Idle, Admit));
    assert_eq!(ignoring.login(None), (LoggedIn, Vacate));
}

#[test]
fn some_things_vacate_even_a_nice_job() {
    let cases: [(fn(&mut Desktop), _); 5] = [
        (|desktop| desktop.readings.logins.inhibited = true, LoggedIn),
        (|desktop| desktop.readings.on_battery = true, OnBattery),
        (|desktop| desktop.readings.logins.leaving = Some(Leaving::Shutdown), ShuttingDown),
        (|desktop| desktop.readings.logins.leaving = Some(Leaving::Sleep), FallingAsleepInUse),
        (|desktop| desktop.spec.open = Vec::new().into(), OutOfHours),
    ];
    for (change, reason) in cases {
        let mut desktop = desktop(&json!({"onActivity": "Nice"}));
        desktop.login(None);
        change(&mut desktop);
        assert_eq!(desktop.now(), (reason, Vacate));
    }
}

#[test]
fn a_desktop_opens_and_closes_by_itself_and_stays_closed_past_the_last_opening() {
    let mut desktop = desktop(&json!({}));
    let opening = json!({"from": "1970-01-01T00:20:00Z", "until": "1970-01-01T00:30:00Z"});
    desktop.spec.open = from_value(json!([opening])).unwrap();
    assert_eq!([desktop.next(), desktop.next()], [(200, Idle, Admit), (600, OutOfHours, Vacate)]);
    assert_eq!(desktop.verdict().review_in, None);
}

#[test]
fn load_keeps_jobs_from_starting_and_more_of_it_stops_them() {
    let terms = json!({"startBelow": {"cpu": "20%"}, "stopAbove": {"cpu": "50%"}});
    let mut desktop = desktop(&terms);
    assert_eq!(desktop.now(), (Measuring, Tolerate));
    assert_eq!(desktop.load(&json!({"cpu": "19%", "io": "100%"})), (Idle, Admit));
    assert_eq!(desktop.load(&json!({"cpu": "50%"})), (Busy, Tolerate));
    assert_eq!(desktop.load(&json!({"cpu": "51%"})), (Busy, Freeze));
    assert_eq!(desktop.load(&json!({"cpu": "0%"})), (Busy, Freeze));
    assert_eq!([desktop.next(), desktop.next()], [(15, Busy, Tolerate), (45, Idle, Admit)]);
}

#[test]
fn a_load_that_hovers_about_the_limit_is_one_pause_under_one_reason() {
    let mut desktop = desktop(&json!({"stopAbove": {"cpu": "50%"}, "onActivity": "Nice"}));
    desktop.login(None);
    for load in ["55%", "45%"].repeat(12) {
        assert_eq!(desktop.load(&json!({"cpu": load})), (LoggedIn, Freeze));
        desktop.second += 5;
    }
    assert_eq!(desktop.now(), (LoggedIn, Vacate));
}

#[test]
fn a_shortage_of_memory_is_not_cured_by_a_pause() {
    let mut desktop =
        desktop(&json!({"stopAbove": {"memory": "70%", "io": "30%"}, "onActivity": "Nice"}));
    assert_eq!(desktop.load(&json!({"memory": "70%", "io": "31%"})), (Busy, Freeze));
    assert_eq!(desktop.load(&json!({"memory": "71%", "io": "0%"})), (Busy, Vacate));
}

#[test]
fn a_desktop_that_is_observed_or_has_no_policy_is_judged_and_never_lent() {
    let mut desktop = desktop(&json!({"mode": "Observe"}));
    assert_eq!(desktop.now(), (Idle, Vacate));
    desktop.spec = IdleHostSpec::default();
    assert_eq!(desktop.now(), (NoPolicy, Vacate));
    assert_eq!(desktop.login(None), (LoggedIn, Vacate));
}

#[test]
fn a_failed_sensor_lends_nothing_and_its_silence_is_no_quiet() {
    let mut desktop = desktop(&json!({"onActivity": "Nice"}));
    let error = SensorError { reason: "InputUnavailable", message: String::new() };
    let now = Now { uptime: seconds(1000), time: Timestamp::UNIX_EPOCH };
    let verdict = judge(&Err(error.clone()), &desktop.spec, desktop.history, now);
    assert_eq!((verdict.reason, verdict.treatment), (SensorFailed(error), Vacate));
    desktop.history = verdict.history;
    assert_eq!(desktop.next(), (60, Idle, Admit));
}
