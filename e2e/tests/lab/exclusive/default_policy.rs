//! A campus with no HostPolicy but the chart's.

use gleaner_e2e::{Campus, Job, await_host, eventually, is_cordoned, job_processes, kubectl};
use serde_json::json;

#[test]
fn the_default_policy_only_observes() {
    let campus = Campus::exclusive();
    let running = campus.script("running", json!({}), Job::WAIT);
    let desk = running.runs(1).remove(0);

    campus.afterwards(kubectl("apply -f e2e/lab.d/config/policy.yaml"));
    kubectl("delete hostpolicy lab").ok();
    let message =
        "Needs 1 host, but no desktop is lent. Not lent: 6 only observed by their HostPolicy.";
    running.reaches(&json!({"phase": "Pending", "reason": "NoDesktopLent", "message": message}));
    eventually("the job is gone", || job_processes(&desk).is_empty());
    assert_eq!(kubectl("get hostpolicy gleaner-default").json()["status"]["desktops"], 6);

    campus.login(&desk);
    await_host(&desk, "LoggedIn");
    assert!(!is_cordoned(&desk));

    campus.afterwards(kubectl("delete hostpolicy room-b"));
    let room_b = json!({"matchLabels": {"gleaner.dev/room": "b"}});
    let policy = json!({
        "apiVersion": "gleaner.dev/v1", "kind": "HostPolicy", "metadata": {"name": "room-b"},
        "spec": {"mode": "Lend", "hostSelector": room_b, "idleAfter": "1s"},
    });
    kubectl("apply -f -").input(&policy).ok();
    assert!(["desk-5", "desk-6"].contains(&&*running.runs(2)[0]));
}
