//! Desktops, links and pods that fail.

use gleaner_e2e::{Campus, Job, kubectl, lab, on, only};
use serde_json::json;

#[test]
fn a_desktop_that_its_peers_cannot_reach_is_left_out() {
    let campus = Campus::shared_on(&["desk-1", "desk-2", "desk-3", "desk-5"]);
    let firewall =
        |action| on("desk-2", &format!("iptables {action} FORWARD -p tcp --dport 7476 -j REJECT"));
    campus.afterwards(firewall("-D"));
    firewall("-I").ok();
    let placement = only(&["desk-1", "desk-2", "desk-3", "desk-5"]);
    let job = campus.apply("walled", &json!({"hosts": 2, "placement": placement}));
    job.reaches(&json!({"phase": "Succeeded", "hostNames": ["desk-3", "desk-5"], "attempts": 2, "failures": 0}));
    assert!(job.describe().contains("desk-1 cannot reach desk-2"));
}

#[test]
#[ignore = "long"]
fn a_job_over_its_quota_says_so_and_starts_when_there_is_room() {
    let campus = Campus::shared(1);
    campus.kubectl("create quota none --hard=pods=0").ok();
    campus.kubectl("wait --for=jsonpath={.status.hard.pods}=0 quota/none").ok();
    let job = campus.apply("over", &json!({}));
    job.reaches(&json!({"reason": "PodRefused"}));
    assert!(job.describe().contains("exceeded quota"));
    campus.kubectl("delete quota none").ok();
    job.reaches(&json!({"phase": "Succeeded", "failures": 0}));
}

#[test]
#[ignore = "long"]
fn a_power_cut_ends_the_attempt_on_every_host() {
    let campus = Campus::shared(3);
    let job = campus.script("cut", json!({"hosts": 2}), "[ $GLEANER_ATTEMPT = 2 ] || sleep 1000");
    let hosts = job.runs(1);
    campus.afterwards(lab(&format!("power {} on", hosts[1])));
    lab(&format!("power {} off", hosts[1])).ok();

    let status = job.reaches(&json!({"phase": "Succeeded", "interruptions": 1, "failures": 0}));
    assert!(!status["hostNames"].as_array().unwrap().contains(&json!(hosts[1])));
    assert!(job.describe().contains(&format!("Lost {}: it stopped answering.", hosts[1])));
    assert_eq!(Campus::await_host(&hosts[1], "NodeNotReady")["state"], "Offline");
    campus.objects("pods").until_gone();
}

/// An address that belongs to a desktop's port would go with that desktop's power, and cut off its whole room.
#[test]
fn every_room_finds_the_control_plane_at_one_hardware_address() {
    let _campus = Campus::shared_on(&["desk-1", "desk-5"]);
    let found = |node| on(node, "ip neighbour show 10.77.0.1 | cut -d' ' -f5").ok();
    assert!(found("server").starts_with("02:"));
    assert_eq!(["desk-1", "desk-5"].map(found), ["server"; 2].map(found));
}

#[test]
fn a_deleted_pod_is_an_interruption() {
    let campus = Campus::shared(2);
    let job = campus.script("drained", json!({"hosts": 2}), Job::WAIT);
    job.runs(1);
    campus.kubectl(&format!("delete pod {}", job.pod_name(0))).ok();
    job.reaches(&json!({"phase": "Running", "attempts": 2, "interruptions": 1, "failures": 0}));
}

#[test]
#[ignore = "long"]
fn a_kubelets_refusal_costs_the_job_nothing() {
    let campus = Campus::shared_on(&["desk-1", "desk-2"]);
    // With its agent hung, desk-1 goes on offering the memory that another pod takes.
    let lends = Campus::await_host("desk-1", "NobodyThere")["card"]["lends"]["memory"].take();
    drop(campus.hang_agent("desk-1"));
    let hog = json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": "hog", "namespace": "default"},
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
