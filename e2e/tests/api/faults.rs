//! An operator that dies, and objects that it cannot read.

use gleaner_e2e::{Campus, Job, after, eventually, kubectl, on_every_host, only};
use serde_json::{Value, json};

#[test]
fn a_start_outlasts_the_operator_and_an_operator_that_loses_its_lease_exits() {
    let campus = Campus::with_stand_ins();
    campus.stand_in("desk-2").withhold_go(true);
    let spec =
        json!({"hosts": 2, "placement": only(&["desk-1", "desk-2"]), "command": ["echo", "once"]});
    let job = campus.apply("midway", &spec);
    job.pod(1);

    let holder = |name: Value| {
        kubectl("patch -n gleaner-system lease/gleaner-operator --type=merge -p")
            .arg(&json!({"spec": {"holderIdentity": name}}))
    };
    holder(json!("another")).ok();
    assert!(!campus.operator().await_exit().success());
    campus.stand_in("desk-2").withhold_go(false);
    campus.operator().start();
    assert_eq!(job.succeeds(), "once");
    job.reaches(&json!({"attempts": 1}));
}

#[test]
fn a_secret_goes_though_the_operator_died_right_after_ending_its_attempt() {
    let campus = Campus::with_stand_ins();
    let job = campus.script("ended", json!({}), Job::WAIT);
    job.runs(1);
    campus.operator().stop();
    let end = json!({"status": {"phase": "Cancelled", "completionTime": after(0)}});
    campus.kubectl("patch harvestjob ended --subresource=status --type=merge -p").arg(&end).ok();
    assert_eq!(campus.objects("secrets").list().len(), 1);
    campus.operator().start();
    campus.objects("secrets").until_gone();
}

#[test]
fn an_object_that_cannot_be_read_stops_no_controller() {
    let campus = Campus::with_stand_ins();
    campus.apply("broken", &json!({"suspend": true})).reaches(&json!({"phase": "Suspended"}));
    campus
        .objects("virtualclusters")
        .until_any("its VirtualCluster is suspended", |it| it["status"]["reason"] == "Suspended");

    // The schema accepts this time, but the operator cannot parse it.
    let never = "9999-12-31T23:59:59Z";
    for (object, field) in [
        ("harvestjob broken", "startTime"),
        ("virtualcluster broken", "plannedStart"),
        ("idlehost desk-6", "since"),
    ] {
        let patch = json!({"status": {field: never}});
        campus
            .kubectl(&format!("patch {object} --subresource=status --type=merge -p {patch}"))
            .ok();
    }
    let spec = json!({"hosts": 2, "placement": only(&["desk-1", "desk-2"])});
    campus.apply("beside", &spec).succeeds();

    // A new operator has no earlier, readable version of these objects in its cache.
    campus.operator().restart();
    campus.apply("after", &spec).succeeds();
    campus.policy("room-b", &only(&["desk-5"]));
    let log = campus.operator().log();
    assert!(log.matches("cannot read an object").count() >= 3, "{log}");
    kubectl("delete idlehost desk-6").ok();
    campus.apply("mended", &json!({"placement": only(&["desk-6"])})).succeeds();
}

#[test]
fn a_job_runs_on_while_the_operator_is_killed() {
    let campus = Campus::with_stand_ins();
    let on_both = on_every_host("echo meanwhile $GLEANER_HOST_INDEX");
    let script = format!("echo before; {}; {on_both}; touch ~/ended", Job::WAIT);
    let job = campus.script("steady", json!({"hosts": 2}), &script);
    job.prints("before");
    let follower = campus.gleaner("logs -f steady").spawn();

    // The operator is killed, and stays down until the job's command has ended.
    campus.operator().kill();
    job.finish();
    eventually("the command has ended", || job.exec("test -e ~/ended").output().status.success());
    let waiting = campus.apply("meanwhile", &json!({}));

    campus.operator().start();
    let output = job.succeeds();
    job.reaches(&json!({"attempts": 1, "interruptions": 0}));
    assert_eq!(output, "before\nmeanwhile 0\nmeanwhile 1");
    assert_eq!(follower.wait_with_output().unwrap().stdout, format!("{output}\n").as_bytes());
    waiting.succeeds();
}
