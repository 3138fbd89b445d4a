//! A namespace's files, on the operator's volume and on an S3 service.

use std::os::unix::fs::symlink;

use gleaner_e2e::{Campus, Laptop, kubectl, lab, noise};
use serde_json::json;

use crate::stored_files;

#[test]
fn files_are_put_listed_got_and_removed_within_one_namespace() {
    let campus = Campus::with_stand_ins();
    let laptop = Laptop::of(&campus);
    laptop.write("été/page.html", "<a href=\"/x\">x</a>");
    laptop.write("été/large", noise(3));
    symlink("page.html", laptop.path("été/link")).unwrap();
    assert!(laptop.put("été").ok().contains("of which 3.00 MiB had to be sent"));
    assert!(laptop.put("été").ok().contains("of which 0 B had to be sent"));
    assert_eq!(laptop.list("été"), ["large", "link", "page.html"]);
    laptop.get("été", "copy").ok();
    assert!(
        laptop.read("copy/large") == noise(3)
            && laptop.read("copy/link") == laptop.read("été/page.html")
    );

    lab("run gleaner -n default ls été").fails_with("the store has no \"été\"");
    laptop.get("../default/a", "a").fails_with("could lead out");
    campus.gleaner("rm été").fails_with("--recursive");
    campus.gleaner("rm été/large").ok();
    assert_eq!(laptop.list("été"), ["link", "page.html"]);
    campus.gleaner("rm -r été").ok();
    assert!(!stored_files().iter().any(|path| path.contains("/chunks/")));
}

#[test]
fn a_terminal_shows_how_far_a_transfer_has_come_and_a_pipe_does_not() {
    let campus = Campus::with_stand_ins();
    let laptop = Laptop::of(&campus);
    laptop.write("data", noise(24));
    let has_bar = |screen: &str, doing: &str| {
        let is_partway = |frame: &str| frame.contains('█') && frame.contains('░');
        let mut frames = screen.split('\r').filter(|frame| frame.contains(doing));
        assert!(frames.any(|it| is_partway(it) && it.contains("/24.00 MiB")), "{screen}");
    };
    let screen = laptop.put("data").on_terminal().ok();
    has_bar(&screen, "Reading");
    has_bar(&screen, "Sending");
    let job =
        campus.script("copy", json!({"inputs": [{"from": "data"}], "outputs": {}}), "cp data out");
    job.succeeds();
    has_bar(&laptop.fetch(&job).on_terminal().ok(), "Fetching");

    let piped = laptop.get("data", "again").output();
    assert!(piped.stdout.starts_with(b"Fetched 1 file") && piped.stderr.is_empty(), "{piped:?}");
}

#[test]
fn an_s3_service_keeps_everything_and_the_quota_is_enforced() {
    let campus = Campus::with_stand_ins();
    let keys =
        "--from-literal=AWS_ACCESS_KEY_ID=lab --from-literal=AWS_SECRET_ACCESS_KEY=lab-secret";
    kubectl(&format!("create -n gleaner-system secret generic s3 {keys}")).ok();
    let s3 = json!({"bucket": "gleaner", "prefix": "campus", "endpoint": lab("s3 up").ok(), "region": "lab", "credentialsSecret": "s3"});
    campus.configure(&format!("store.s3={s3},store.quotas={}", json!({&campus.namespace: "8Mi"})));

    let laptop = Laptop::of(&campus);
    laptop.write("data", noise(5));
    laptop.put("data").ok();
    laptop.write("data", noise(4));
    laptop
        .put("data")
        .fails_with("takes 4 MiB more, and the namespace has 3 MiB left of its quota of 8 MiB");
    let greedy = campus.script("greedy", json!({"outputs": {}}), "head -c 4m /dev/urandom >out");
    let spec = json!({"hosts": 2, "inputs": [{"from": "data"}], "outputs": {}, "checkpoint": {"every": "1s"}});
    let job = campus.script(
        "kept",
        spec,
        "echo $GLEANER_ATTEMPT | tee -a state; [ $GLEANER_ATTEMPT = 2 ] || sleep 1000; cp data out",
    );
    let refused = greedy.reaches(&json!({"phase": "Failed", "reason": "OutputsNotStored"}));
    assert!(refused["message"].as_str().unwrap().contains("quota"), "{refused}");
    job.saves(1, 1);

    job.patch(&json!({"suspend": true})).ok();
    campus.operator().restart();
    job.reaches(&json!({"phase": "Suspended"}));
    job.patch(&json!({"suspend": false})).ok();
    job.reaches(&json!({"phase": "Succeeded"}));
    laptop.fetch(&job).ok();
    assert!(laptop.read("kept/out") == noise(5));
    assert_eq!([laptop.text("kept/state"), job.logs()], ["1\n2", "1\n2"]);
    campus.gleaner("rm -r outputs data").ok();
    laptop.put("data").ok();
    assert!(!stored_files().iter().any(|path| path.contains(&campus.namespace)));
}
