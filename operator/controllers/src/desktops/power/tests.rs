use serde_json::{Value, from_value, json};

use super::*;

/// Desktops named by letters, of one subnet, under `wake` and a `sleepAfter` of 100 s. It does as it is told.
struct Campus {
    desktops: Vec<(DesktopNode, IdleHost)>,
    power_manager: PowerManager,
    needs: PowerNeeds,
}

fn campus(states: &[&str]) -> Campus {
    let desktop = |(state, number): (&&str, u8)| {
        let (name, address) = (
            char::from(b'a' + number).to_string(),
            json!({"type": "InternalIP", "address": format!("10.0.0.{number}")}),
        );
        let terms =
            json!({"policy": "p", "mode": "Lend", "power": {"wake": true, "sleepAfter": "100s"}});
        let network = json!({"subnet": "10.0.0.0/24", "hardwareAddress": format!("02:00:00:00:00:0{number}")});
        let host = json!({"metadata": {"name": name}, "spec": {"terms": terms, "open": [{}]}, "status": {"state": state, "reason": "Any", "network": network}});
        (
            from_value(json!({"status": {"addresses": [address]}})).unwrap(),
            from_value(host).unwrap(),
        )
    };
    Campus {
        desktops: states.iter().zip(0..).map(desktop).collect(),
        power_manager: PowerManager::default(),
        needs: PowerNeeds::default(),
    }
}

fn names(letters: &str) -> std::collections::HashSet<String> {
    letters.chars().map(String::from).collect()
}

impl Campus {
    /// Each desktop's orders in a word.
    fn at(&mut self, second: i64) -> Vec<String> {
        let desktops: Vec<_> =
            self.desktops.iter().map(|(node, host)| Desktop { node, host }).collect();
        let mut decisions =
            self.power_manager.decide(&desktops, &self.needs, Instant::from_unix(second));
        let obey = |(_, host): &mut (DesktopNode, IdleHost)| {
            let Decision { orders, assessment, has_failed } =
                decisions.remove(host.metadata.name.as_ref().unwrap()).unwrap_or_default();
            let words = [
                (orders.keep_awake, "keeps"),
                (orders.sleep.is_some(), "sleeps"),
                (orders.called.is_some(), "called"),
                (has_failed, "failed"),
            ];
            let words = words
                .into_iter()
                .filter(|it| it.0)
                .map(|it| it.1)
                .chain(orders.wake.iter().map(|it| &it[15..]));
            let words = words.collect::<Vec<_>>().join(" ");
            (host.spec.orders, host.status.as_mut().unwrap().assessment) = (orders, assessment);
            words
        };
        self.desktops.iter_mut().map(obey).collect()
    }

    fn change(&mut self, index: usize, pointer: &str, value: Value) {
        let mut host = json!(self.desktops[index].1);
        *host.pointer_mut(pointer).unwrap() = value;
        self.desktops[index].1 = from_value(host).unwrap();
    }

    fn assessment(&self, index: usize) -> Value {
        json!(self.desktops[index].1.status.as_ref().unwrap().assessment)
    }
}

#[test]
fn those_with_no_work_sleep_but_for_one_and_a_declined_order_waits_again() {
    let mut campus = campus(&["Idle", "Idle", "Idle", "InUse"]);
    campus.needs.spare = names("ab");
    assert_eq!(campus.at(0), ["keeps", "", "", ""]);
    assert_eq!(campus.power_manager.next_review, Some(Instant::from_unix(100)));
    assert_eq!(campus.at(100), ["keeps", "sleeps", "", ""]);
    assert_eq!(
        [109, 110, 111, 210, 211].map(|second| campus.at(second).remove(1)),
        ["sleeps", "", "", "", "sleeps"]
    );
}

#[test]
fn none_goes_to_sleep_just_before_a_class_or_if_it_could_not_be_woken() {
    let mut campus = campus(&["Idle"; 4]);
    campus.needs.spare = names("abcd");
    campus.change(1, "/spec/open", json!([{"until": "1970-01-01T00:31:00Z"}]));
    campus.change(2, "/status/network/hardwareAddress", json!("ff:ff"));
    campus.at(0);
    assert_eq!(campus.at(100), ["keeps", "", "", "sleeps"]);
}

#[test]
fn two_of_its_own_subnet_call_a_sleeper_and_the_wake_is_timed() {
    let mut campus = campus(&["Idle", "InUse", "Idle", "Asleep", "Asleep", "Idle"]);
    campus.change(0, "/status/network/subnet", json!("10.0.0.0/30"));
    campus.needs.wanted = names("d");
    assert_eq!(campus.at(0), ["keeps", "", "keeps 03", "called", "", "03"]);
    campus.change(3, "/status/state", json!("Idle"));
    assert_eq!(campus.at(8), ["keeps", "", "keeps", "", "", ""]);
    assert_eq!(campus.assessment(3), json!({"wakingTime": "8s", "woken": true}));
}

#[test]
fn one_that_does_not_wake_is_tried_less_and_less_often() {
    let mut campus = campus(&["Idle", "Asleep"]);
    campus.needs.wanted = names("b");
    let seconds = [0, 119, 120, 1019, 1020, 1140, 2939, 2940];
    assert_eq!(
        seconds.map(|it| campus.at(it).remove(1)),
        ["called", "called", "failed", "", "called", "failed", "", "called"]
    );
    assert_eq!(campus.assessment(1)["failedWakes"], 2);
}

#[test]
fn what_keeps_a_sleeper_from_being_called_is_named() {
    let mut campus = campus(&["Asleep", "Asleep"]);
    campus.change(1, "/status/network/hardwareAddress", json!("<none>"));
    campus.needs.wanted = names("ab");
    assert_eq!(campus.at(0), ["", ""]);
    assert_eq!(campus.assessment(0)["obstacle"], "No desktop in its subnet is awake to wake it.");
    assert_eq!(campus.assessment(1)["obstacle"], "Its hardware address is missing or malformed.");
}

#[test]
fn when_somebody_takes_the_keeper_another_gets_up() {
    let mut campus = campus(&["InUse", "Asleep", "Asleep"]);
    assert_eq!([0, 1].map(|second| campus.at(second)), [["01", "called", ""]; 2]);
}

#[test]
fn one_that_sleeps_with_somebody_logged_in_is_never_called() {
    let mut campus = campus(&["InUse", "Asleep"]);
    campus.change(1, "/status/reason", json!(SUSPENDED_IN_USE));
    campus.needs.wanted = names("b");
    assert_eq!(campus.at(0), ["", ""]);
}

#[test]
fn one_that_is_busy_after_its_wake_is_waited_for_and_that_counts_as_waking() {
    let mut campus = campus(&["InUse", "Asleep", "Asleep"]);
    campus.at(0);
    campus.change(1, "/status/state", json!("InUse"));
    campus.change(1, "/status/reason", json!("Busy"));
    assert_eq!(campus.at(200), ["", "keeps called", ""]);
    campus.change(1, "/status/state", json!("Idle"));
    campus.change(1, "/status/reason", json!("NobodyThere"));
    campus.at(310);
    assert_eq!(campus.assessment(1)["wakingTime"], "5m10s");
}

#[test]
fn a_sleeper_is_not_blamed_when_its_waker_goes() {
    let mut campus = campus(&["Idle", "Asleep"]);
    campus.needs.wanted = names("b");
    campus.at(0);
    campus.change(0, "/status/state", json!("Offline"));
    assert_eq!(campus.at(120), ["", ""]);
}

#[test]
fn one_that_has_not_woken_is_put_to_sleep_only_for_its_next_try_and_at_last_not_at_all() {
    for (failures, retry_at, expected) in
        [(1, 100, "sleeps"), (1, 101, ""), (MOST_FAILED_WAKES, 0, "")]
    {
        let mut campus = campus(&["Idle", "Idle"]);
        campus.needs.spare = names("b");
        let retry_at = Some(time(Instant::from_unix(retry_at)));
        campus.at(0);
        campus.desktops[1].1.status.as_mut().unwrap().assessment =
            WakeStatus { failed_wakes: Some(failures), retry_at, ..WakeStatus::default() };
        assert_eq!(campus.at(100)[1], expected);
    }
}
