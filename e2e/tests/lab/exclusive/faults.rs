//! Faults that need the whole lab to show.

use gleaner_e2e::{Campus, await_host, eventually_some, kubectl, on, only};
use serde_json::json;

use super::installation::scale_operator;

#[test]
fn a_second_operator_waits_until_the_first_resigns() {
    let campus = Campus::exclusive();
    let leader = || {
        kubectl("get -n gleaner-system lease/gleaner-operator -o jsonpath={.spec.holderIdentity}")
            .ok()
    };
    let first = leader();
    campus.afterwards(scale_operator(1));
    scale_operator(2).ok();
    let second = eventually_some("a second operator stands for election", || {
        let pods = kubectl(
            "get -n gleaner-system pods -o name -l app.kubernetes.io/name=gleaner-operator",
        )
        .ok();
        let pod = pods.lines().find(|pod| !pod.ends_with(&first))?;
        let log = kubectl(&format!("logs -n gleaner-system {pod}")).output().stdout;
        String::from_utf8(log).unwrap().contains("standing for election").then(|| pod.to_owned())
    });
    campus.apply("under-the-first", &json!({})).succeeds();
    assert_eq!(leader(), first);
    assert!(!kubectl(&format!("logs -n gleaner-system {second}")).ok().contains("leading"));

    kubectl(&format!("delete -n gleaner-system pod {first}")).ok();
    campus.apply("under-the-next", &json!({})).reaches(&json!({"phase": "Succeeded"}));
    assert_ne!(leader(), first);
}

/// If the control plane used the MAC address of a desktop's bridge port, that desktop's power cut would cut off its whole room.
#[test]
fn every_room_finds_the_control_plane_at_one_hardware_address() {
    let _campus = Campus::exclusive();
    let found = |node| on(node, "ip neighbour show 10.77.0.1 | cut -d' ' -f5").ok();
    assert!(found("server").starts_with("02:"));
    assert_eq!(["desk-1", "desk-5"].map(found), ["server"; 2].map(found));
}

#[test]
#[ignore = "long"]
fn a_kubelets_refusal_costs_the_job_nothing() {
    let campus = Campus::exclusive();
    // With its agent hung, desk-1 goes on offering the memory that another pod takes.
    let lends = await_host("desk-1", "NobodyThere")["card"]["lends"]["memory"].take();
    drop(campus.hang_agent("desk-1"));
    let hog = json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": "hog", "namespace": "kube-system"},
        "spec": {"nodeName": "desk-1", "terminationGracePeriodSeconds": 1, "containers": [{
            "name": "hog", "image": "lab.local/busybox:1", "command": ["sleep", "1000"],
            "resources": {"requests": {"memory": lends}},
        }]},
    });
    campus.afterwards(kubectl("delete -f -").input(&hog));
    kubectl("apply -f -").input(&hog).ok();
    kubectl("wait --for=condition=Ready --timeout=2m -f -").input(&hog).ok();

    let spec = json!({"placement": only(&["desk-1", "desk-2"]), "resources": {"memory": "100Mi"}});
    let job = campus.apply("refused", &spec);
    job.reaches(
        &json!({"phase": "Succeeded", "hostNames": ["desk-2"], "interruptions": 0, "failures": 0}),
    );
    job.has_event("HostRefused");
}
