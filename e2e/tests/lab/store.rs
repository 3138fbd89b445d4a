//! A namespace's files, on the operator's volume and on an S3 service.

use std::{fs, os::unix::fs::symlink};

use gleaner_e2e::{Campus, Job, Laptop, eventually, kubectl, lab, on};
use serde_json::json;

use crate::{fill_store, noise, replace_operator, scale_operator, shrink_store};

fn names(campus: &Campus, folder: &str) -> Vec<String> {
    let listed = campus.gleaner("ls").arg(folder).json();
    listed
        .as_array()
        .unwrap()
        .iter()
        .map(|item| item["name"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn files_are_put_listed_got_and_removed_within_one_namespace() {
    let campus = Campus::enter();
    let laptop = Laptop::of(&campus);
    laptop.write("été/page.html", "<a href=\"/x\">x</a>");
    laptop.write("été/large", noise(3));
    symlink("page.html", laptop.path("été/link")).unwrap();
    assert!(laptop.put("été").ok().contains("of which 3.00 MiB had to be sent"));
    assert!(laptop.put("été").ok().contains("of which 0 B had to be sent"));
    assert_eq!(names(&campus, "été"), ["large", "link", "page.html"]);
    laptop.get("été", "copy").ok();
    assert!(
        laptop.read("copy/large") == noise(3)
            && laptop.read("copy/link") == laptop.read("été/page.html")
    );

    lab("run gleaner -n default ls été").fails_with("the store has no \"été\"");
    laptop.get("../default/a", "a").fails_with("could lead out");
    campus.gleaner("rm été").fails_with("--recursive");
    campus.gleaner("rm été/large").ok();
    assert_eq!(names(&campus, "été"), ["link", "page.html"]);
    campus.gleaner("rm -r été").ok();
    assert_eq!(
        on("server", &format!("find /srv/store -type f -path '*/{}/chunks/*'", campus.namespace))
            .ok(),
        ""
    );
}

#[test]
fn a_terminal_shows_how_far_a_transfer_has_come_and_a_pipe_does_not() {
    let campus = Campus::enter();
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
    let campus = Campus::enter();
    campus.afterwards(lab("s3 down"));
    campus.afterwards(kubectl("delete -n gleaner-system secret s3"));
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
    replace_operator().ok();
    job.reaches(&json!({"phase": "Suspended"}));
    job.patch(&json!({"suspend": false})).ok();
    job.reaches(&json!({"phase": "Succeeded"}));
    laptop.fetch(&job).ok();
    assert!(laptop.read("kept/out") == noise(5));
    assert_eq!([laptop.text("kept/state"), job.logs()], ["1\n2", "1\n2"]);
    campus.gleaner("rm -r outputs data").ok();
    laptop.put("data").ok();
    assert_eq!(on("server", &format!("find /srv/store -name {}", campus.namespace)).ok(), "");
}

#[test]
#[ignore = "long"]
fn an_upload_that_is_cut_shows_nothing_and_goes_on_where_it_was() {
    let campus = Campus::enter();
    let laptop = Laptop::of(&campus);
    laptop.write("data", noise(60));
    campus.afterwards(lab("shape off"));
    lab("shape 100").ok();
    let chunks = || {
        let found = on(
            "server",
            &format!(
                "find /srv/store -type f -path '*/{}/chunks/*' ! -name '*#*'",
                campus.namespace
            ),
        );
        found.ok().lines().count()
    };
    let mut upload = laptop.put("data").spawn();
    eventually("some chunks are stored", || chunks() >= 5);
    upload.kill().unwrap();
    upload.wait().unwrap();
    assert!(names(&campus, ".").is_empty());

    // The operator restarts in the middle of the second try.
    let (before, upload) = (chunks(), laptop.put("data").spawn());
    eventually("more are stored", || chunks() > before);
    campus.afterwards(scale_operator(1));
    replace_operator().ok();
    let said = String::from_utf8(upload.wait_with_output().unwrap().stdout).unwrap();
    assert!(said.contains(&format!("of which {}.00 MiB had", 60 - before)), "{said}");
    laptop.get("data", "copy").ok();
    assert!(fs::read(laptop.path("copy")).unwrap() == noise(60));
}

#[test]
#[ignore = "long"]
fn a_full_store_says_so_harms_no_file_and_can_be_emptied() {
    let campus = Campus::enter();
    shrink_store(&campus, 12);

    let laptop = Laptop::of(&campus);
    laptop.write("first", noise(6));
    laptop.write("second", noise(7));
    laptop.put("first").ok();
    laptop.put("second").fails_with("the store is full");
    laptop.get("first", "copy").ok();
    assert!(laptop.read("copy") == noise(6) && names(&campus, ".") == ["first"]);

    // Results wait for room.
    let job = campus.script(
        "patient",
        json!({"outputs": {}}),
        &format!("{}; head -c 6m /dev/urandom >out", Job::WAIT),
    );
    job.runs(1);
    fill_store().ok();
    job.finish();
    job.reaches(&json!({"reason": "Finishing"}));
    campus.gleaner("rm first").ok();
    on("server", "rm /srv/store/filler").ok();
    job.succeeds();
    laptop.fetch(&job).ok();
    assert_eq!(laptop.read("patient/out").len(), 6 << 20);
    job.delete();
    campus.gleaner("rm -r outputs").ok();
    laptop.put("second").ok();
}
