//! Desktops, links and pods that fail.

use gleaner_e2e::{Campus, Job, on};
use serde_json::json;

#[test]
fn a_desktop_that_its_peers_cannot_reach_is_left_out() {
    let campus = Campus::shared(4);
    // The next job of two hosts gets the same two.
    let scout = campus.script("scout", json!({"hosts": 2}), Job::WAIT);
    let [first, second] = <[String; 2]>::try_from(scout.runs(1)).unwrap();
    scout.delete();
    campus.await_calm();
    let firewall =
        |action| on(&second, &format!("iptables {action} FORWARD -p tcp --dport 7476 -j REJECT"));
    campus.afterwards(firewall("-D"));
    firewall("-I").ok();

    let job = campus.apply("walled", &json!({"hosts": 2}));
    let status = job.reaches(&json!({"phase": "Succeeded", "attempts": 2, "failures": 0}));
    let hosts = status["hostNames"].as_array().unwrap();
    assert!(hosts.iter().all(|host| *host != first && *host != second), "{status}");
    assert!(job.describe().contains(&format!("{first} cannot reach {second}")));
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
    campus.cut_power(&hosts[1]);

    let status = job.reaches(&json!({"phase": "Succeeded", "interruptions": 1, "failures": 0}));
    assert!(!status["hostNames"].as_array().unwrap().contains(&json!(hosts[1])));
    assert!(job.describe().contains(&format!("Lost {}: it stopped answering.", hosts[1])));
    assert_eq!(Campus::await_host(&hosts[1], "NodeNotReady")["state"], "Offline");
    campus.objects("pods").until_gone();
}

#[test]
fn a_deleted_pod_is_an_interruption() {
    let campus = Campus::shared(2);
    let job = campus.script("drained", json!({"hosts": 2}), Job::WAIT);
    job.runs(1);
    campus.kubectl(&format!("delete pod {}", job.pod_name(0))).ok();
    job.reaches(&json!({"phase": "Running", "attempts": 2, "interruptions": 1, "failures": 0}));
}
