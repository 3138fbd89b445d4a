//! The store behind a slow link, and on a volume that is full.

use std::fs;

use gleaner_e2e::{Campus, Job, Laptop, eventually, lab, noise, on};
use serde_json::json;

use super::installation::{fill_store, replace_operator, scale_operator, shrink_store};

#[test]
#[ignore = "long"]
fn an_upload_that_is_cut_shows_nothing_and_goes_on_where_it_was() {
    let campus = Campus::exclusive();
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
    assert!(laptop.list(".").is_empty());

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
    let campus = Campus::exclusive();
    shrink_store(&campus, 12);

    let laptop = Laptop::of(&campus);
    laptop.write("first", noise(6));
    laptop.write("second", noise(7));
    laptop.put("first").ok();
    laptop.put("second").fails_with("the store is full");
    laptop.get("first", "copy").ok();
    assert!(laptop.read("copy") == noise(6) && laptop.list(".") == ["first"]);

    // A job's outputs wait until the store has space.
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
