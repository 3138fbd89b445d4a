//! Sleeping and waking. A sleeping desktop stands still until the magic packet for its own card arrives on its link.

use gleaner_e2e::{Campus, Job, eventually, kubectl, lab, objects, on, only};
use serde_json::{Value, json};

const ROOM: [&str; 4] = ["desk-1", "desk-2", "desk-3", "desk-4"];

fn sleeps(desk: &str) -> bool {
    on(desk, "pidof card").output().status.success()
}

fn status(desk: &str) -> Value {
    objects("idlehosts").named(desk).get()["status"].take()
}

fn under_power(campus: &Campus, desks: &[&str], power: Value) {
    for desk in desks {
        campus.afterwards(lab(&format!("wake {desk}")));
    }
    let mut terms = only(desks);
    terms["power"] = power;
    campus.policy("power", &terms);
}

#[test]
fn a_job_for_four_hosts_wakes_the_two_that_sleep_and_they_go_back_to_sleep() {
    let campus = Campus::shared_on(&["desk-1", "desk-2", "desk-3", "desk-4"]);
    let inhibitor = "systemd-inhibit --what=sleep sleep 1000";
    drop(campus.service("desk-2", "download", inhibitor));
    // The first to hear of `wake` keeps the subnet, and the second has an inhibitor.
    under_power(&campus, &ROOM[..1], json!({"wake": true}));
    under_power(&campus, &ROOM, json!({"wake": true, "sleepAfter": "5s"}));
    let await_sleep =
        || eventually("two are asleep", || ROOM.map(sleeps) == [false, false, true, true]);
    // A kubelet's clock runs on in the lab, so it may wake to report that its runtime is down.
    // On a node that is still Ready, that can come after the grant, and cost the job an attempt.
    let await_missed = || {
        await_sleep();
        for desk in &ROOM[2..] {
            Campus::await_node(desk, "is missed by Kubernetes", |node| {
                let mut conditions = node["status"]["conditions"].as_array().unwrap().iter();
                conditions.any(|it| it["type"] == "Ready" && it["status"] != "True")
            });
        }
        assert_eq!(ROOM.map(|desk| status(desk)["state"] == "Asleep"), [false, false, true, true]);
    };
    await_missed();
    assert_eq!(status("desk-2")["declinesSleep"], true);

    let run = |name, hosts: u32| {
        campus.script(name, json!({"hosts": hosts, "placement": only(&ROOM)}), Job::WAIT)
    };
    let small = run("small", 1);
    assert!(ROOM[..2].contains(&&*small.runs(1)[0]) && sleeps("desk-3") && sleeps("desk-4"));
    small.delete();
    let three = run("three", 3);
    three.runs(1);
    assert_ne!(sleeps("desk-3"), sleeps("desk-4"), "one is enough");
    three.delete();
    await_missed();

    let four = run("four", 4);
    assert_eq!(four.runs(1), ROOM);
    let assessment = status("desk-4")["assessment"].take();
    assert!(assessment["woken"] == true && assessment["wakingTime"].is_string(), "{assessment}");
    let operator = kubectl("get pods -n gleaner-system -l app.kubernetes.io/name=gleaner-operator -o jsonpath={.items[0].metadata.name}").ok();
    eventually("both kinds of hours are counted", || {
        let metrics = kubectl(&format!(
            "get --raw /api/v1/namespaces/gleaner-system/pods/{operator}:9476/proxy/metrics"
        ))
        .ok();
        let is_counted = |name| {
            metrics.lines().any(|line| line.strip_prefix(name).is_some_and(|value| value != " 0"))
        };
        ["gleaner_slept_host_seconds_total", "gleaner_woken_host_seconds_total"]
            .into_iter()
            .all(is_counted)
    });
    four.finish();
    four.succeeds();
    await_sleep();
}

#[test]
fn a_desktop_that_does_not_wake_is_replaced_and_reported() {
    let campus = Campus::shared_on(&["desk-1", "desk-2", "desk-3"]);
    under_power(&campus, &ROOM[..3], json!({"wake": true}));
    let pair = only(&ROOM[1..3]);
    let run =
        |name, hosts: u32| campus.script(name, json!({"hosts": hosts, "placement": pair}), "true");
    let suspend = |desk| {
        lab(&format!("sleep {desk}")).ok();
        assert_eq!(status(desk)["state"], "Asleep");
    };
    // With its waking time known, it is the first to be called, and is not waited for so long.
    suspend("desk-2");
    run("both", 2).succeeds();
    campus.objects("pods").until_gone();
    suspend("desk-2");
    suspend("desk-3");
    campus.afterwards(lab("power desk-2 on"));
    lab("power desk-2 off").ok();

    let job = run("one", 1);
    job.succeeds();
    assert_eq!(job.status()["hostNames"], json!(["desk-3"]));
    let status = Campus::await_host("desk-2", "DidNotWake");
    assert!(
        status["state"] == "Offline" && status["assessment"]["retryAt"].is_string(),
        "{status}"
    );
    assert!(campus.gleaner("doctor").outcome().1.contains("cannot wake 1 desktop (desk-2)"));
}
