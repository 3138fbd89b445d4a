//! Parts that die, and desktops that fail.

use gleaner_e2e::{Campus, Job, eventually, eventually_some, kubectl, lab, on};
use serde_json::{Value, json};

use crate::{
    only, operators, replace_operator, scale_operator, stop_operator, without_fork_warning,
};

#[test]
fn a_job_runs_on_while_the_operator_is_killed() {
    let campus = Campus::enter();
    let script = format!("echo before; {}; mpirun mpi-hello", Job::WAIT);
    let job = campus.script("steady", json!({"image": "lab.local/openmpi:1", "hosts": 2}), &script);
    job.prints("before");
    let follower = campus.gleaner("logs -f steady").spawn();

    // It dies without a word, and stays away until the job has ended.
    campus.afterwards(scale_operator(1));
    on("server", "kill -STOP $(pidof gleaner-operator)").ok();
    scale_operator(0).ok();
    on("server", "kill -KILL $(pidof gleaner-operator)").ok();
    eventually("no operator is left", || operators() == 0);
    let pod = job.pod_name(0);
    job.finish();
    eventually("MPI has run", || {
        campus.kubectl(&format!("logs {pod}")).ok().matches("sum 1").count() == 2
    });
    let waiting = campus.apply("meanwhile", &json!({}));

    scale_operator(1).ok();
    let output = job.succeeds();
    job.reaches(&json!({"attempts": 1, "interruptions": 0}));
    assert_eq!(without_fork_warning(&output).lines().count(), 3, "{output}");
    assert_eq!(
        String::from_utf8(follower.wait_with_output().unwrap().stdout).unwrap().trim_end(),
        output
    );
    waiting.succeeds();
}

#[test]
fn a_start_outlasts_the_operator_and_an_operator_that_loses_its_lease_exits() {
    let campus = Campus::enter();
    let resume = campus.hang_agent("desk-2");
    let spec =
        json!({"hosts": 2, "placement": only(&["desk-1", "desk-2"]), "command": ["echo", "once"]});
    let job = campus.apply("midway", &spec);
    job.pod(1);

    let operator = || on("server", "pidof gleaner-operator || true").ok();
    let before = operator();
    let holder = |name: Value| {
        kubectl("patch -n gleaner-system lease/gleaner-operator --type=merge -p")
            .arg(&json!({"spec": {"holderIdentity": name}}))
    };
    holder(json!("another")).ok();
    eventually("the operator has exited", || operator() != before);
    resume.ok();
    assert_eq!(job.succeeds(), "once");
    job.reaches(&json!({"attempts": 1}));
}

#[test]
fn a_secret_goes_though_the_operator_died_right_after_ending_its_attempt() {
    let campus = Campus::enter();
    let job = campus.script("ended", json!({}), Job::WAIT);
    job.runs(1);
    campus.afterwards(scale_operator(1));
    stop_operator();
    let end = json!({"status": {"phase": "Cancelled", "completionTime": crate::after(0)}});
    campus.kubectl("patch harvestjob ended --subresource=status --type=merge -p").arg(&end).ok();
    let secrets = || campus.kubectl("get secrets").items().len();
    assert_eq!(secrets(), 1);
    scale_operator(1).ok();
    eventually("its Secret has gone", || secrets() == 0);
}

#[test]
fn a_desktop_that_its_peers_cannot_reach_is_left_out() {
    let campus = Campus::enter();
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
    let campus = Campus::enter();
    campus.kubectl("create quota none --hard=pods=0").ok();
    campus.kubectl("wait --for=jsonpath={.status.hard.pods}=0 quota/none").ok();
    let job = campus.apply("over", &json!({}));
    job.reaches(&json!({"reason": "PodRefused"}));
    assert!(job.describe().contains("exceeded quota"));
    campus.kubectl("delete quota none").ok();
    job.reaches(&json!({"phase": "Succeeded", "failures": 0}));
}

#[test]
fn a_second_operator_waits_until_the_first_resigns() {
    let campus = Campus::enter();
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

#[test]
#[ignore = "long"]
fn a_power_cut_ends_the_attempt_on_every_host() {
    let campus = Campus::enter();
    let job = campus.script("cut", json!({"hosts": 2}), "[ $GLEANER_ATTEMPT = 2 ] || sleep 1000");
    let hosts = job.runs(1);
    campus.afterwards(lab(&format!("power {} on", hosts[1])));
    lab(&format!("power {} off", hosts[1])).ok();

    let status = job.reaches(&json!({"phase": "Succeeded", "interruptions": 1, "failures": 0}));
    assert!(!status["hostNames"].as_array().unwrap().contains(&json!(hosts[1])));
    assert!(job.describe().contains(&format!("Lost {}: it stopped answering.", hosts[1])));
    assert_eq!(Campus::await_host(&hosts[1], "NodeNotReady")["state"], "Offline");
    eventually("no pod is left", || campus.kubectl("get pods").items().is_empty());
}

/// An address that belongs to a desktop's port would go with that desktop's power, and cut off its whole room.
#[test]
fn every_room_finds_the_control_plane_at_one_hardware_address() {
    let _campus = Campus::enter();
    let found = |node| on(node, "ip neighbour show 10.77.0.1 | cut -d' ' -f5").ok();
    assert!(found("server").starts_with("02:"));
    assert_eq!(["desk-1", "desk-5"].map(found), ["server"; 2].map(found));
}

#[test]
fn a_deleted_pod_is_an_interruption() {
    let campus = Campus::enter();
    let job = campus.script("drained", json!({"hosts": 2}), Job::WAIT);
    job.runs(1);
    campus.kubectl(&format!("delete pod {}", job.pod_name(0))).ok();
    job.reaches(&json!({"phase": "Running", "attempts": 2, "interruptions": 1, "failures": 0}));
}

#[test]
#[ignore = "long"]
fn a_kubelets_refusal_costs_the_job_nothing() {
    let campus = Campus::enter();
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

#[test]
fn an_object_that_cannot_be_read_stops_no_controller() {
    let campus = Campus::enter();
    campus.apply("broken", &json!({"suspend": true})).reaches(&json!({"phase": "Suspended"}));
    eventually("its VirtualCluster has been answered", || {
        let clusters = campus.kubectl("get virtualclusters").items();
        clusters.iter().any(|it| it["status"]["reason"] == "Suspended")
    });
    campus.afterwards(kubectl("delete idlehost desk-6"));
    // The schema takes this time, and no clock has it.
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

    // A new operator has never seen them whole.
    replace_operator().ok();
    campus.apply("after", &spec).succeeds();
    campus.policy("room-b", &only(&["desk-5"]));
    let log = kubectl("logs -n gleaner-system deployment/gleaner-operator").ok();
    assert!(log.matches("cannot read an object").count() >= 3, "{log}");
    kubectl("delete idlehost desk-6").ok();
    campus.apply("mended", &json!({"placement": only(&["desk-6"])})).succeeds();
}
