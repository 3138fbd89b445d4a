//! What an AccessPolicy allows a namespace.

use gleaner_e2e::{Campus, Job, after, count_to, kubectl, night, only};
use serde_json::{Value, json};

#[track_caller]
fn waits(job: &Job<'_>, reason: &str, words: &str) {
    let status = job.reaches(&json!({"phase": "Pending", "reason": reason}));
    assert!(status["message"].as_str().unwrap().contains(words), "{status}");
}

#[test]
fn students_get_more_at_night_and_are_told_at_once_what_fits_no_period() {
    let campus = Campus::with_stand_ins();
    // Uses the example policy, with its night moved to two hours from now.
    let (hours, dusk) = night();
    let example = kubectl(
        "create --dry-run=client -f manifests/examples/students.yaml -o jsonpath={.spec}{'\\n'}",
    )
    .ok();
    let mut spec: Value = serde_json::from_str(example.lines().next().unwrap()).unwrap();
    (spec["periods"][0]["hours"], spec["timeZone"]) = (hours, json!("UTC"));
    campus.access(&spec);

    let day = campus.apply("day", &json!({"hosts": 4, "walltime": "15m"}));
    waits(&day, "NoAccess", "No AccessPolicy selects its namespace");
    kubectl(&format!("label namespace {} role=students", campus.namespace)).ok();
    day.succeeds();
    let night = campus.apply("night", &json!({"hosts": 6, "walltime": "30m"}));
    night.reaches(&json!({"promisedStart": dusk.to_string()}));
    waits(&night, "Queued", "which its namespace's limits do not allow now");
    assert!(campus.gleaner("explain night").ok().contains("past its namespace's limits"));
    let allowed = "allows at most 4 hosts for 15m, or at other hours 8 hosts for 30m";
    waits(&campus.apply("long", &json!({"walltime": "31m"})), "OverLimit", allowed);

    let slow = json!({"walltime": "1m", "prepare": {"command": ["true"], "timeout": "10h"}});
    waits(&campus.apply("slow", &slow), "OverLimit", "for 9h56m");

    // A VirtualCluster that a user creates is subject to the same limits.
    assert_eq!(
        campus.virtual_cluster("wide", &json!({"hosts": 5, "walltime": "5m"}))["phase"],
        "Pending"
    );
    night.delete();
    campus.kubectl("delete virtualcluster wide").ok();
    let early = campus
        .virtual_cluster("early", &json!({"walltime": "20m", "startAt": after(600).to_string()}));
    assert_eq!(
        (&early["phase"], &early["earliestStart"]),
        (&json!("Refused"), &json!(dusk.to_string()))
    );
}

#[test]
fn a_namespace_keeps_to_its_desktops_images_users_and_numbers() {
    let campus = Campus::with_stand_ins();
    let mut policy = only(&["desk-3", "desk-4", "desk-5"]);
    (policy["images"], policy["userIds"]) =
        (json!(["lab.local/busy*"]), json!([{"from": 4000, "to": 4999}]));
    (policy["limits"], policy["egress"]) =
        (json!({"hostsAtOnce": 2, "waitingJobs": 1}), json!("Cluster"));
    campus.access(&policy);
    waits(
        &campus.apply("image", &json!({"image": "lab.local/mpich:1"})),
        "ImageNotAllowed",
        "mpich",
    );
    waits(&campus.apply("user", &json!({"runAsUser": 1001})), "UserNotAllowed", "1001");

    let first = campus.script("first", json!({"hosts": 2}), Job::WAIT);
    assert_eq!(first.runs(1), ["desk-3", "desk-4"]);
    let fence = campus.kubectl("get networkpolicies").items().remove(0)["spec"].take();
    assert_eq!(fence["podSelector"]["matchLabels"], json!({"gleaner.dev/job": "first"}));
    assert_eq!(fence["egress"], json!([{"to": [{"namespaceSelector": {}}]}]));
    let [second, third] = ["second", "third"].map(|name| campus.apply(name, &json!({})));
    waits(&second, "Queued", "limits do not allow now");
    waits(&third, "TooManyWaiting", "allows 1 job in the queue");
    first.finish();
    third.succeeds();

    let sweep = campus.apply("sweep", &json!({"command": ["sleep", "0.2"], "sweep": count_to(40)}));
    sweep.reaches(&json!({"phase": "Succeeded", "attempts": 2}));
}

#[test]
fn a_guest_is_promised_none_of_a_departments_desktops() {
    let campus = Campus::with_stand_ins();
    campus.access(&json!({}));
    let spec = json!({"namespaceSelector": {"matchLabels": {"role": "physics"}}, "firstCall": {"matchLabels": {"gleaner.dev/room": "b"}}});
    let physics = json!({"apiVersion": "gleaner.dev/v1", "kind": "AccessPolicy", "metadata": {"name": "physics"}, "spec": spec});

    kubectl("apply -f -").input(&physics).ok();
    let in_b = json!({"hosts": 2, "placement": only(&["desk-5", "desk-6"])});
    let first = campus.script("first", in_b.clone(), Job::WAIT);
    first.runs(1);
    let second = campus.apply("second", &in_b);
    waits(&second, "FirstCall", "can start only in a gap");
    kubectl(&format!("label namespace {} role=physics", campus.namespace)).ok();
    second.until("has a promise", |status| status["promisedStart"].is_string());
}

#[test]
fn bad_policies_are_refused_or_named() {
    let campus = Campus::with_stand_ins();
    let refused = [
        ("AccessPolicy", json!({"weight": 0}), "spec.weight"),
        ("AccessPolicy", json!({"allowance": {"credits": -1}}), "spec.allowance.credits"),
        (
            "AccessPolicy",
            json!({"periods": [{"hours": [{}], "limits": {}}]}),
            "is required with periods",
        ),
        ("AccessPolicy", json!({"userIds": [{"from": 2, "to": 1}]}), "must not be more than to"),
        (
            "HostPolicy",
            json!({"mode": "Lend", "price": {"perCpuHour": -0.5}}),
            "spec.price.perCpuHour",
        ),
        (
            "HostPolicy",
            json!({"mode": "Lend", "price": {"perCpuHour": 1, "byDemand": {"least": 2, "most": 1}}}),
            "least must not",
        ),
    ];
    for (kind, spec, words) in refused {
        let manifest = json!({"apiVersion": "gleaner.dev/v1", "kind": kind, "metadata": {"name": "bad"}, "spec": spec});
        kubectl("apply --dry-run=server -f -").input(&manifest).fails_with(words);
    }
    kubectl("apply --dry-run=server -f manifests/examples/students.yaml -f manifests/examples/prices.yaml").ok();

    assert_eq!(campus.access(&json!({"timeZone": "Europe/Pariss"}))["reason"], "UnknownTimeZone");
    waits(&campus.apply("job", &json!({})), "NoAccess", "Europe/Pariss");
}
