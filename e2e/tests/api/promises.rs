//! Promises, backfill, and jobs that accept shared hosts or fewer hosts.

use std::fs;

use gleaner_e2e::{Campus, Job, only, store};
use serde_json::{Value, json};

#[test]
fn a_short_job_fills_the_gap_before_a_promise_which_outlasts_the_operator() {
    let campus = Campus::with_stand_ins();
    let running = campus.script("running", json!({"placement": only(&["desk-1"])}), Job::WAIT);
    running.runs(1);
    let end =
        campus.kubectl("get virtualcluster running").json()["status"]["grant"]["endsAt"].take();

    let room = |hosts, walltime| {
        let selector = json!({"matchLabels": {"gleaner.dev/room": "a"}});
        json!({"hosts": hosts, "walltime": walltime, "placement": {"within": "room", "hostSelector": selector}})
    };
    let large = campus.apply("large", &room(4, "1h"));
    let message = format!(
        "Needs 4 hosts in one room; room a has 3 idle, and 1 more at {}.",
        end.as_str().unwrap()
    );
    let wait = json!({"hosts": 4, "idle": 3, "level": "room", "domain": "a"});
    large.reaches(
        &json!({"plannedStart": end, "promisedStart": end, "wait": wait, "message": message}),
    );
    let long = campus.apply("long", &room(1, "2h"));
    let promise = long.reaches(&json!({"reason": "Queued"}))["promisedStart"].take();
    assert!(promise.as_str() > end.as_str());

    let explained = campus.gleaner("explain long -o json").bytes();
    let groups = serde_json::from_slice::<Value>(&explained).unwrap()["hosts"].take();
    let groups =
        groups.as_array().unwrap().iter().map(|group| json!([group["verdict"], group["names"]]));
    let expected = json!([
        ["Promised", ["desk-2", "desk-3", "desk-4"]],
        ["Held", ["desk-1"]],
        ["NotSelected", ["desk-5", "desk-6"]]
    ]);
    assert_eq!(groups.collect::<Value>(), expected);
    assert!(campus.gleaner("explain large").ok().contains("It is promised a start by"));

    assert!(fs::read_to_string(store().join("plan")).unwrap().contains("desk-2"));
    campus.operator().stop();
    let short = campus.apply("short", &room(3, "10m"));
    campus.operator().start();
    short.succeeds();
    assert_eq!([&large, &long].map(|job| job.status()["promisedStart"].take()), [end, promise]);

    running.finish();
    for job in [large, long] {
        job.succeeds();
        assert!(!job.events().contains(&"PromiseDelayed".to_owned()));
    }
}

#[test]
fn shared_jobs_are_packed_and_a_flexible_job_takes_what_is_left() {
    let campus = Campus::with_stand_ins();
    let shared = || json!({"sharing": "Shared", "resources": {"cpu": 1}});

    let jobs = ["one", "two"].map(|name| campus.script(name, shared(), Job::WAIT));
    assert_eq!(jobs[0].runs(1), jobs[1].runs(1));

    let spec = json!({"hosts": 6, "minHosts": 2, "command": ["sh", "-c", "echo $GLEANER_HOSTS $(wc -l <$GLEANER_HOSTFILE)"]});
    assert_eq!(campus.apply("flexible", &spec).succeeds(), "5 5");
}
