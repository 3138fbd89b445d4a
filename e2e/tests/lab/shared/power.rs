//! Sleeping and waking. A sleeping desktop stands still until the magic packet for its own card arrives on its link.
//!
//! All desktops share a subnet, so any desktop may wake any other. So .config/nextest.toml runs these tests one at a time.

use gleaner_e2e::{
    Campus, Job, await_host, await_node, eventually, kubectl, lab, objects, on, only,
};
use serde_json::{Value, json};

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
    let campus = Campus::shared_room();
    let room @ [_, inhibited, third, fourth] = campus.desks();
    let inhibitor = "systemd-inhibit --what=sleep sleep 1000";
    drop(campus.service(inhibited, "download", inhibitor));
    // The first desktop gets `wake` first, and so stays awake to wake the others. The second has an inhibitor.
    under_power(&campus, &room[..1], json!({"wake": true}));
    under_power(&campus, &room, json!({"wake": true, "sleepAfter": "5s"}));
    let await_sleep =
        || eventually("two are asleep", || room.map(sleeps) == [false, false, true, true]);
    // In the lab a kubelet's clock keeps running during a sleep, so on waking the kubelet may report that its runtime is down.
    // If the node is still Ready, that report can come after the grant and cost the job an attempt. So wait until it is not
    // Ready.
    let await_missed = || {
        await_sleep();
        for desk in &room[2..] {
            await_node(desk, "is missed by Kubernetes", |node| {
                let mut conditions = node["status"]["conditions"].as_array().unwrap().iter();
                conditions.any(|it| it["type"] == "Ready" && it["status"] != "True")
            });
        }
        assert_eq!(room.map(|desk| status(desk)["state"] == "Asleep"), [false, false, true, true]);
    };
    await_missed();
    assert_eq!(status(inhibited)["declinesSleep"], true);

    let run = |name, hosts: u32| campus.script(name, json!({"hosts": hosts}), Job::WAIT);
    let small = run("small", 1);
    assert!(room[..2].contains(&&*small.runs(1)[0]) && sleeps(third) && sleeps(fourth));
    small.delete();
    let three = run("three", 3);
    three.runs(1);
    assert_ne!(sleeps(third), sleeps(fourth), "one is enough");
    three.delete();
    await_missed();

    let four = run("four", 4);
    assert_eq!(four.runs(1), room);
    let assessment = status(fourth)["assessment"].take();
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
    let campus = Campus::shared(3);
    let room @ [_, dead, spare] = campus.desks();
    under_power(&campus, &room, json!({"wake": true}));
    let pair = only(&[dead, spare]);
    let run =
        |name, hosts: u32| campus.script(name, json!({"hosts": hosts, "placement": pair}), "true");
    let suspend = |desk| {
        lab(&format!("sleep {desk}")).ok();
        assert_eq!(status(desk)["state"], "Asleep");
    };
    // Wakes this desktop once, so that its waking time is known. It is then woken first, and with a shorter timeout.
    suspend(dead);
    run("both", 2).succeeds();
    campus.objects("pods").until_gone();
    suspend(dead);
    suspend(spare);
    campus.cut_power(dead);

    let job = run("one", 1);
    job.succeeds();
    assert_eq!(job.status()["hostNames"], json!([spare]));
    let status = await_host(dead, "DidNotWake");
    assert!(
        status["state"] == "Offline" && status["assessment"]["retryAt"].is_string(),
        "{status}"
    );
    assert!(
        campus.gleaner("doctor").outcome().1.contains(&format!("cannot wake 1 desktop ({dead})"))
    );
}
