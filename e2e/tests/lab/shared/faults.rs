//! Desktops, links and pods that fail.

use gleaner_e2e::{Campus, Job, await_host, on};
use serde_json::json;

#[test]
fn a_desktop_that_its_peers_cannot_reach_is_left_out() {
    let campus = Campus::shared(4);
    let [first, walled, spare @ ..] = campus.desks::<4>();
    let firewall =
        |action| on(walled, &format!("iptables {action} FORWARD -p udp --dport 7478 -j REJECT"));
    campus.afterwards(firewall("-D"));
    firewall("-I").ok();
    // The spare desktops are taken at first, so that the first attempt gets the other two.
    let occupants = spare.map(|desk| campus.occupy(desk));
    let job = campus.apply("walled", &json!({"hosts": 2}));
    let refusal = job.has_event("HostsCutOff")["message"].to_string();
    // The firewall blocks both directions, and either desktop may be the first to notice.
    let says = |from, to| refusal.contains(&format!("{from} cannot reach {to}:"));
    assert!(says(first, walled) || says(walled, first), "{refusal}");

    occupants.iter().for_each(Job::delete);
    let status = job.reaches(&json!({"phase": "Succeeded", "attempts": 2, "failures": 0}));
    assert!(
        spare.iter().all(|desk| status["hostNames"].as_array().unwrap().contains(&json!(desk)))
    );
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
    assert_eq!(await_host(&hosts[1], "NodeNotReady")["state"], "Offline");
    campus.objects("pods").until_gone();
}

#[test]
fn a_deleted_pod_is_an_interruption_and_is_not_taken_for_a_login() {
    let campus = Campus::shared(2);
    let job = campus.script("drained", json!({"hosts": 2}), Job::WAIT);
    job.runs(1);
    campus.kubectl(&format!("delete pod {}", job.pod_name(0))).ok();
    job.reaches(&json!({"phase": "Running", "attempts": 2, "interruptions": 1, "failures": 0}));
    job.has_event("PodDeleted");
}
