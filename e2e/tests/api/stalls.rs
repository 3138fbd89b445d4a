//! One namespace's trouble holds up no other, and `gleaner doctor` reports it.

use std::net::TcpListener;

use gleaner_e2e::{Campus, count_to, eventually, kubectl, lab, objects, only};
use serde_json::json;

/// A job in `default` wants the whole pool, and a webhook at this port has to allow its grant.
fn others_go_on_beside_a_webhook_at(campus: &Campus, port: u16) {
    let webhook = json!({
        "name": "down.example.edu", "sideEffects": "None", "admissionReviewVersions": ["v1"], "timeoutSeconds": 4,
        "clientConfig": {"url": format!("https://127.0.0.1:{port}")},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "default"}},
        "rules": [{"apiGroups": ["gleaner.dev"], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["virtualclusters/status"]}],
    });
    let configuration = json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": "down"}, "webhooks": [webhook],
    });
    kubectl("create -f -").input(&configuration).ok();
    kubectl("apply -n default -f -").input(&Campus::manifest("stuck", &json!({"hosts": 6}))).ok();
    objects("events")
        .within("default")
        .until_any("it is told why it waits", |it| it["reason"] == "StatusRefused");
    campus.apply("other", &json!({"hosts": 6})).succeeds();

    let report = |namespace| lab(&format!("run gleaner doctor -n {namespace}")).outcome();
    let (code, said, _) = report("default");
    assert!(
        code == 1 && said.contains("cannot write virtualclusters in the namespace default"),
        "{said}"
    );
    let (code, said, _) = report(&campus.namespace);
    assert!(
        code == 1 && said.contains("of another user") && !said.contains("down.example.edu"),
        "{said}"
    );

    kubectl("delete validatingwebhookconfiguration down").ok();
    objects("harvestjobs")
        .within("default")
        .until_any("it has run", |it| it["status"]["phase"] == "Succeeded");
    eventually("the doctor is content", || report("default").0 == 0);
}

#[test]
fn a_webhook_that_is_down_for_one_namespace_stops_no_other() {
    others_go_on_beside_a_webhook_at(&Campus::with_stand_ins(), 1);
}

#[test]
fn a_webhook_that_hangs_for_one_namespace_stops_no_other() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    others_go_on_beside_a_webhook_at(
        &Campus::with_stand_ins(),
        silent.local_addr().unwrap().port(),
    );
}

#[test]
fn the_doctor_reports_a_calendar_that_cannot_be_reached() {
    let campus = Campus::with_stand_ins();
    campus.policy("classes", &json!({"calendars": [{"url": "http://127.0.0.1:1/rooms.ics"}]}));
    let (code, said, _) = campus.gleaner("doctor").outcome();
    assert!(
        code == 1 && said.contains("The HostPolicy classes is not ready (CalendarUnreachable)"),
        "{said}"
    );
}

#[test]
fn a_room_that_is_withdrawn_interrupts_a_sweep_once_on_each_host() {
    let campus = Campus::with_stand_ins();
    let sweep = campus.script("sweep", json!({"sweep": count_to(100)}), "sleep 1000");
    sweep.await_host_count(6);
    let mut room = only(&["desk-1", "desk-2", "desk-3", "desk-4"]);
    room["mode"] = json!("Observe");
    campus.policy("withdrawn", &room);
    assert_eq!(sweep.await_host_count(2), ["desk-5", "desk-6"]);
    assert_eq!(sweep.status()["attempts"], 6);
    assert!(sweep.status()["interruptions"].as_u64() <= Some(4));
}
