//! Placing jobs by the forecast of when rooms are in use.

use std::{fs, path::PathBuf};

use gleaner_e2e::{Campus, eventually, only, store};
use gleaner_forecast::{History, Presence, Runs};
use gleaner_units::Instant;
use jiff::Timestamp;
use serde_json::{Value, json};

fn stored_history() -> PathBuf {
    store().join("history")
}

const HOUR: i64 = 3600;

fn hosts(campus: &Campus) -> Vec<Value> {
    campus.gleaner("hosts").json().as_array().unwrap().clone()
}

fn percent(value: &Value) -> u8 {
    value.as_str().unwrap().trim_end_matches('%').parse().unwrap()
}

/// Two weeks of history with a login every hour in room b, from two hours before the current time of day until four hours after.
fn bad_hours_in_room_b(hosts: &[Value]) -> History {
    let (mut history, now) = (History::default(), Timestamp::now().as_second() / HOUR * HOUR);
    for half in -14 * 48..0_i64 {
        history.advance(Instant::from_unix(now + half * HOUR / 2), 0);
        for host in hosts {
            let [name, room] = ["name", "room"].map(|field| host[field].as_str().unwrap());
            let is_taken = room.ends_with('b') && (half + 4).rem_euclid(48) < 12 && half % 2 != 0;
            history.observe(name, room, if is_taken { Presence::InUse } else { Presence::Free });
        }
    }
    history
}

#[test]
fn a_long_job_avoids_a_room_whose_history_is_bad_or_waits_for_its_quiet_hours() {
    let campus = Campus::with_stand_ins();
    let history = json!({"history": bad_hours_in_room_b(&hosts(&campus)), "runs": Runs::default()});
    campus.operator().stop();
    fs::write(stored_history(), history.to_string()).unwrap();
    campus.operator().start();
    let chances: Vec<_> = hosts(&campus).iter().map(|host| percent(&host["staysFree"])).collect();
    assert!(chances[0] > 90 && chances[4] < 60, "{chances:?}");

    // Among these four, only the desktops of room b share a switch. So a job that ignores risk gets room b, whatever the measured
    // speeds.
    let four = only(&["desk-1", "desk-3", "desk-5", "desk-6"]);
    let long = |name, walltime, max_risk, placement| {
        campus.apply(
            name,
            &json!({"hosts": 2, "walltime": walltime, "maxRisk": max_risk, "placement": placement}),
        )
    };
    let done = |name, max_risk| {
        long(name, "3h", max_risk, four.clone())
            .reaches(&json!({"phase": "Succeeded", "maxRisk": max_risk}))
    };
    let blind = done("blind", "100%");
    assert!(
        blind["hostNames"] == json!(["desk-5", "desk-6"]) && percent(&blind["risk"]) > 80,
        "{blind}"
    );
    campus.objects("pods").until_gone();
    let wary = done("wary", "20%");
    assert!(
        wary["hostNames"][1].as_str() < Some("desk-5") && percent(&wary["risk"]) <= 20,
        "{wary}"
    );

    // The forecast now knows that three-hour jobs end early, so their risk depends on the minute of the hour.
    // It knows nothing about two-hour jobs, so this job asks for two hours.
    let held = long("held", "2h", "20%", only(&["desk-5", "desk-6"]))
        .reaches(&json!({"reason": "TooRisky"}));
    let start: Timestamp = held["promisedStart"].as_str().unwrap().parse().unwrap();
    assert!(
        (2 * HOUR..5 * HOUR).contains(&(start.as_second() - Timestamp::now().as_second())),
        "{held}"
    );
    let explained = campus.gleaner("explain held").ok();
    let [now, then] = ["riskNow", "risk"].map(|field| percent(&held[field]));
    let words = format!("{now}% chance of interruption; planned for {start}, at {then}%.");
    assert!(now > 80 && then <= 20 && explained.contains(&words), "{explained}");
    assert!(explained.contains("too likely to be taken"), "{explained}");
}

#[test]
fn a_new_campus_learns_from_logins_and_stores_that_but_holds_no_job_back() {
    let campus = Campus::with_stand_ins();
    assert!(hosts(&campus).iter().all(|host| host["staysFree"] == "100%"));
    // The operator must have seen each change, or it would take the two logins for one.
    let await_state = |state: &str| eventually(state, || hosts(&campus)[4]["state"] == state);
    for _ in 0..2 {
        campus.login("desk-5");
        await_state("InUse");
        assert_eq!(hosts(&campus)[4]["staysFree"], Value::Null);
        campus.logout("desk-5");
        await_state("Idle");
    }
    let chances: Vec<_> = hosts(&campus).iter().map(|host| percent(&host["staysFree"])).collect();
    assert!(chances[4] <= chances[5] && chances[5] < chances[0], "{chances:?}");

    let spec = json!({"walltime": "8h", "maxRisk": "1%", "placement": only(&["desk-5"])});
    campus.apply("at-once", &spec).reaches(&json!({"phase": "Succeeded", "risk": null}));
    eventually("the logins and the run are stored", || {
        let stored: Value = serde_json::from_slice(&fs::read(stored_history()).unwrap()).unwrap();
        stored["history"]["desktops"]["desk-5"]["tally"][0].as_f64() > Some(1.0)
            && stored["runs"]["namespaces"][&campus.namespace].is_object()
    });
}
