//! Measuring the network, and placing jobs by it.

use gleaner_e2e::{
    Campus, Job, eventually, lab, objects, on, only,
    wiring::{PORTS, SLOW_PORT, UPLINK},
};
use gleaner_units::{Bandwidth, Latency};
use serde_json::{Value, json};

fn listens(desk: &str) -> bool {
    !on(desk, "ss --no-header --listening --tcp sport = :7477").ok().is_empty()
}

fn is_close(figure: &Value, megabits: u32) -> bool {
    let real = Bandwidth::from_megabits(megabits.into());
    figure
        .as_str()
        .is_some_and(|it| (real.percent(80)..=real.percent(120)).contains(&it.parse().unwrap()))
}

#[test]
fn rooms_are_recovered_with_no_labels_and_jobs_are_placed_by_what_was_measured() {
    let campus = Campus::exclusive();
    let wait = |name, hosts: u32, placement: Value| {
        campus.script(name, json!({"hosts": hosts, "placement": placement}), Job::WAIT)
    };
    campus.rewire();
    let early = wait("early", 6, json!({"minBandwidth": "50M"}));
    early.reaches(&json!({"reason": "NetworkNotMeasured"}));

    campus.measure();
    eventually("each bandwidth is within a fifth", || {
        let entries = campus.gleaner("hosts --network -o json").ok();
        serde_json::from_str::<Vec<Value>>(&entries).unwrap().iter().all(|it| {
            match it["name"].as_str() {
                _ if it["level"] == "room" => {
                    is_close(&it["uplink"], UPLINK)
                        && it["uplinkLatency"]
                            .as_str()
                            .unwrap()
                            .parse::<Latency>()
                            .unwrap()
                            .as_micros()
                            >= 4000
                }
                Some("desk-2") => is_close(&it["bandwidth"], SLOW_PORT),
                _ => it["level"].is_string() || is_close(&it["bandwidth"], PORTS),
            }
        })
    });
    let tree = campus.gleaner("hosts --network").ok();
    for words in ["\n10.77.0.0/24 ", "\n  near-desk-5 ", "\n    desk-6 ", "Slow port"] {
        assert!(tree.contains(words), "{tree}");
    }
    assert!(campus.gleaner("doctor").ok().contains("a declared uplink: desk-2."));
    assert!(campus.gleaner("explain early").ok().contains("behind a port that is too slow"));
    let status = early.reaches(&json!({"reason": "NetworkTooSlow"}));
    assert!(status["message"].as_str().unwrap().contains("5 of 6 desktops"), "{status}");
    early.delete();

    let quick = wait("quick", 3, json!({}));
    assert_eq!(quick.runs(1), ["desk-1", "desk-3", "desk-4"]);
    quick.delete();
    for (name, placement) in [
        ("near", json!({"maxLatency": "2ms"})),
        ("wide", json!({"minBandwidth": 50_000_000})),
        ("split", json!({"minBisection": "50M"})),
    ] {
        wait(name, 5, placement).reaches(&json!({"reason": "NetworkTooSlow"}));
    }

    // Each of the two jobs has a host in both rooms, and the uplink has enough bandwidth for only one job.
    let across = |name, desks: &[&str]| {
        let mut placement = only(desks);
        placement["minBisection"] = json!("14M");
        wait(name, 2, placement)
    };
    let first = across("first", &["desk-1", "desk-5"]);
    first.runs(1);
    let second = across("second", &["desk-3", "desk-6"]);
    second.says("lack the spare bandwidth for its minBisection");
    first.finish();
    second.runs(1);
}

#[test]
fn an_agent_measures_only_while_it_is_free_and_within_its_budget() {
    let campus = Campus::exclusive();
    assert!(!listens("desk-1"));
    let carried =
        || lab("uplink b").ok().split(' ').map(|bytes| bytes.parse::<u64>().unwrap()).sum::<u64>();
    let before = carried();
    campus.configure(r#"network={"measure": true, "dailyTraffic": "12Mi"}"#);
    objects("idlehosts").until_all("every desktop has a latency for each peer", |host| {
        let count = |list: &Value| list.as_array().map_or(0, Vec::len);
        (1..=count(&host["status"]["network"]["readings"]))
            .contains(&count(&host["spec"]["probing"]["peers"]))
    });
    // The limit is the budgets of room b's two desktops, and the count also includes Kubernetes' own traffic.
    assert!(carried() - before < 24 << 20, "{}", carried() - before);

    assert!(listens("desk-1") && listens("desk-2"));
    let job = campus.occupy("desk-1");
    campus.login("desk-2");
    eventually("neither listens", || !listens("desk-1") && !listens("desk-2"));
    job.delete();
    eventually("the free one listens again", || listens("desk-1"));
}
