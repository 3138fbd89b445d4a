//! The reasons and messages that waiting requests get.

use gleaner_forecast::{History, Presence};
use gleaner_units::Instant;
use serde_json::{Value, json};

use super::campus::{Campus, NOW, in_room, mixed_desktops};
use crate::host_view::tests::desktop;

#[test]
fn a_decision_says_what_is_held_awaited_or_missing() {
    let placed = |placement: Value| json!({"placement": placement});
    let cases = [
        (placed(json!({"minGflops": 20})), "It holds b."),
        (placed(json!({"cpuFeatures": ["SSE4.2"]})), "It holds b."),
        (json!({"hosts": 3, "minHosts": 2}), "It holds a, b."),
        (
            json!({"hosts": 3}),
            "Needs 3 hosts; the pool has 2 suitable and idle, and 1 more at 1970-01-01T01:00:10Z.",
        ),
        (
            placed(json!({"within": "room", "hostSelector": {"matchLabels": {"room": "c"}}})),
            "Needs 1 host in one room; room c has 0 idle, and 1 more at 1970-01-01T01:00:10Z.",
        ),
        (
            json!({"hosts": 4}),
            "Needs 4 hosts, but the pool lends only 3 desktops. Not lent: 1 offline.",
        ),
        (
            json!({"walltime": "3h"}),
            "Needs 1 host, but too few desktops are ever open and free for long enough. Not lent: 1 offline.",
        ),
        (
            placed(json!({"minGflops": 10.5, "cpuFeatures": ["avx"]})),
            "Needs 1 host, but its cpuFeatures and minGflops match no lent desktop.",
        ),
        (
            in_room("d"),
            "Needs 1 host, but its hostSelector matches no lent desktop. Not lent: 1 offline.",
        ),
        (
            json!({"resources": {"cpu": 9}}),
            "Needs 1 host with cpu: 9, but no lent desktop has that; the most is 8. Not lent: 1 offline.",
        ),
        (
            json!({"hosts": 2, "placement": {"within": "room"}}),
            "Needs 2 hosts within one room, but no room has more than 1 suitable desktop. Not lent: 1 offline.",
        ),
        (
            placed(json!({"within": "switch"})),
            "Needs 1 host within one switch, but no suitable desktop has the label switch. Not lent: 1 offline.",
        ),
    ];
    for (spec, expected) in cases {
        let mut campus = Campus::new(mixed_desktops());
        campus.submit("1", spec);
        campus.cycle(NOW);
        assert_eq!(campus.status("1").summary.message, expected);
    }
}

#[test]
fn a_desktop_that_cannot_set_up_a_network_gets_no_job() {
    let broken = desktop("a", |_, host| {
        host["status"]["card"]["networkError"] = json!("The kernel has no VXLAN.");
    });
    let mut campus = Campus::new(vec![broken, desktop("b", |_, _| ())]);
    campus.submit("1", json!({"hosts": 2}));
    campus.cycle(NOW);
    assert_eq!(
        campus.status("1").summary.message,
        "Needs 2 hosts, but the pool lends only 1 desktop. Not lent: 1 unable to give a job its network; see the IdleHost's networkError."
    );
}

/// A week in which desktops a and b were taken every hour, or only in the first three after midnight.
fn history(is_always_busy: bool) -> History {
    let mut history = History::default();
    for half in -7 * 48..=0_i64 {
        history.advance(Instant::from_unix(half * 1800), 0);
        let is_busy = half % 2 != 0 && (is_always_busy || half.rem_euclid(48) < 6);
        for name in ["a", "b"] {
            history.observe(name, name, if is_busy { Presence::InUse } else { Presence::Free });
        }
    }
    history
}

/// Returns the message for a job, or for a standing cluster if the spec has `"job": null`.
fn message_with_history(spec: Value, history: &History) -> String {
    let open = |name| desktop(name, |_, host| host["spec"]["open"] = json!([{}]));
    let mut campus = Campus::new(["a", "b"].map(open).into());
    campus.allocator.forecasts.history = history.clone();
    if spec.get("job").is_some() {
        campus.apply("1", spec);
    } else {
        campus.submit("1", spec);
    }
    campus.cycle(NOW);
    campus.status("1").summary.message
}

#[test]
fn a_decision_gives_the_risks_plainly() {
    let (nights, always) = (history(false), history(true));
    let cases = [
        (
            json!({"walltime": "1h"}),
            &nights,
            "Starting now has a 61% chance of interruption; planned for 1970-01-01T03:00:00Z, at 1%.",
        ),
        (json!({"walltime": "1h", "maxRisk": "90%"}), &nights, "It holds a."),
        (json!({"walltime": "1h", "job": null}), &nights, "It holds a."),
        (
            json!({"walltime": "1h"}),
            &always,
            "It holds a. No start soon enough meets its maxRisk of 20%, so it takes the safest start, with an 80% chance of interruption.",
        ),
        (
            json!({"startAt": "1970-01-01T01:00:00Z", "maxRisk": "10%", "job": null}),
            &nights,
            "That time has an 18% chance of interruption, and its maxRisk is 10%. The earliest startAt that would work is 1970-01-01T03:00:00Z.",
        ),
    ];
    let messages = cases.clone().map(|(spec, history, _)| message_with_history(spec, history));
    assert_eq!(messages, cases.map(|case| case.2));
}

#[test]
fn a_bisection_takes_as_many_hosts_as_their_ports_need_and_what_is_not_measured_is_told_apart() {
    let ask = |port: Option<&str>, spec: Value| {
        let mut desktops: Vec<_> = ["a", "b", "c", "d"].map(|name| desktop(name, |_, _| {})).into();
        for desktop in &mut desktops {
            desktop.port.bandwidth = port.map(|it| it.parse().unwrap());
        }
        let mut campus = Campus::new(desktops);
        campus.submit("1", spec);
        campus.cycle(NOW);
        campus.status("1").summary.reason
    };
    let split = |hosts| json!({"hosts": hosts, "minHosts": 2, "placement": {"minBisection": "2G"}});
    let reasons = [ask(Some("1G"), split(4)), ask(Some("1G"), split(3)), ask(None, split(4))];
    assert_eq!(reasons, ["Granted", "NetworkTooSlow", "NetworkNotMeasured"]);
}

#[test]
fn only_an_idle_desktop_that_stays_open_has_a_chance_of_staying_free() {
    let chance = |state, second| {
        let desktops = vec![desktop("a", |_, host| host["status"]["state"] = json!(state))];
        let plan = Campus::new(desktops.clone()).cycle(NOW);
        plan.hosts(&desktops, Instant::from_unix(second), 0).hosts.remove(0).stays_free
    };
    let chances = [chance("Idle", 100), chance("Idle", 3601), chance("InUse", 100)];
    assert_eq!(chances, [Some("100%".into()), Some("0%".into()), None]);
}
