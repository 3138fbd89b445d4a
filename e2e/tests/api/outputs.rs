//! Outputs are kept by default, and as far as possible when a limit is exceeded. Fetching them destroys no local file.

use gleaner_e2e::{Campus, Laptop, count_to, eventually};
use serde_json::json;

const SUBMIT: &str = "gleaner submit --image lab.local/busybox:1";

#[test]
fn all_that_has_changed_is_kept_unless_the_job_says_otherwise() {
    let campus = Campus::with_stand_ins();
    let (laptop, script) = (Laptop::of(&campus), "echo said; echo 42 >result");
    let none = json!({"keep": false});
    let jobs = [
        campus.script("default", json!({}), script),
        campus.script("none", json!({"outputs": none}), script),
        campus.script("sweep", json!({"outputs": none, "sweep": count_to(1)}), script),
    ];
    for job in &jobs {
        job.succeeds();
    }
    laptop.fetch(&jobs[0]).ok();
    assert_eq!(laptop.text("default/result"), "42");
    laptop.fetch(&jobs[1]).fails_with("keeps no outputs");
    laptop.fetch(&jobs[2]).ok();
    assert!(
        laptop.text("sweep/tasks/0/gleaner.log") == "said"
            && !laptop.path("sweep/tasks/0/result").exists()
    );
}

#[test]
fn past_a_limit_the_rest_is_kept_and_past_the_quota_new_work_waits() {
    let campus = Campus::with_stand_ins();
    campus.configure("store.quota=\"2Mi\"");
    let laptop = Laptop::of(&campus);
    // This path is within the limit until the outputs' folder is put in front of it.
    let deep = "folder=$(printf '%0250d/' 1 2 3 4 5 6 7 8); mkdir -p $folder; echo >$folder$(printf %035d 9); echo 42 >result";
    let long = campus.script("long", json!({}), deep);
    long.fails("OutputsNotStored", "was left out: the path is too long");
    laptop.fetch(&long).ok();
    assert_eq!(laptop.text("long/result"), "42");

    let write = |name, mebibytes| format!("head -c {mebibytes}m /dev/urandom >{name};");
    let script =
        format!("echo $N >small; [ $N = 2 ] || {{ {} {} }}", write("medium", 1), write("huge", 5));
    let sweep = campus.script("sweep", json!({"sweep": count_to(2), "hosts": 1}), &script);
    sweep.fails("TasksFailed", "1 task of 2 failed");
    laptop.fetch(&sweep).ok();
    assert!(laptop.text("sweep/tasks/0/gleaner.log").contains("\"huge\" was left out"));
    assert_eq!(
        ["sweep/tasks/0/small", "sweep/tasks/1/small"].map(|it| laptop.text(it)),
        ["1", "2"]
    );
    assert_eq!(laptop.read("sweep/tasks/0/medium").len(), 1 << 20);
    campus.gleaner("rm -r outputs").ok();

    let greedy = campus.script("greedy", json!({}), &[write("fits", 3), write("huge", 5)].concat());
    greedy.fails("OutputsNotStored", "\"huge\" was left out: the namespace's quota");
    laptop.fetch(&greedy).ok();
    assert_eq!(laptop.read("greedy/fits").len(), 3 << 20);

    let next = campus.apply("next", &json!({}));
    next.reaches(&json!({"phase": "Pending", "reason": "OverQuota", "attempts": 0}));
    campus.gleaner("rm -r outputs").ok();
    next.succeeds();
}

#[test]
fn a_fetch_replaces_only_its_own_inputs_and_earlier_results() {
    let campus = Campus::with_stand_ins();
    let laptop = Laptop::of_user(&campus, "edit");
    let script = "#!/bin/sh\necho job | tee -a edited >>untouched; echo $1 | tee mine >table; echo wrote; sleep $2";
    for (name, text) in [("run.sh", script), ("edited", ""), ("untouched", ""), ("mine", "mine")] {
        laptop.write(name, text);
    }
    let texts = |names: [&str; 2]| names.map(|name| laptop.text(name));
    let submit = format!("{SUBMIT} --input edited --input untouched");
    let said = laptop
        .run(&format!("{submit} run.sh first 0; echo home >edited; gleaner wait run 2>&1"))
        .ok();
    assert!(
        said.contains("kept your edited") && said.contains("the version from run is edited.run"),
        "{said}"
    );
    assert_eq!(texts(["edited", "edited.run"]), ["home", "job"]);
    assert_eq!(texts(["mine", "mine.run"]), ["mine", "first"]);
    assert_eq!(texts(["untouched", "table"]), ["job", "first"]);

    laptop.run(&format!("{submit} --wait run.sh second 0")).ok();
    assert_eq!(laptop.text("table"), "second");
    laptop.run("gleaner wait harvestjob/run").ok();
    assert_eq!(texts(["table", "table.run"]), ["second", "first"]);

    laptop
        .run(&format!("{SUBMIT} --wait --name folder -- sh -c 'mkdir mine; echo job >mine/file'"))
        .ok();
    assert_eq!(texts(["mine", "mine.folder/file"]), ["mine", "job"]);

    laptop.run(&format!("{submit} --name cut run.sh partial 1000")).ok();
    campus.job("cut").prints("wrote");
    laptop.run("gleaner cancel cut; gleaner wait cut").fails_with("kept your table");
    assert_eq!(texts(["table", "table.cut"]), ["second", "partial"]);
}

#[test]
fn a_name_that_gleaner_chose_means_the_newest_job() {
    let campus = Campus::with_stand_ins();
    let laptop = Laptop::of_user(&campus, "edit");
    laptop.write("run.sh", "#!/bin/sh\necho $1 | tee number");
    laptop.run(&format!("for number in 1 2 3 4 5; do {SUBMIT} run.sh $number; done")).ok();
    let waited = |name| laptop.run(&format!("gleaner wait {name}")).ok();
    assert_eq!(["run", "harvestjob/run"].map(waited), ["5", "1"]);
    let input =
        |name| laptop.run(&format!("{SUBMIT} --wait --input-from {name} -- cat number")).ok();
    assert_eq!(["run", "harvestjob/run"].map(input), ["5", "1"]);

    laptop.run(&format!("for twice in 1 2; do {SUBMIT} -- sleep 1000; done")).ok();
    laptop
        .run("gleaner cancel sleep")
        .fails_with("could mean several jobs; name one of them: harvestjob/sleep, sleep-");
}

#[test]
fn a_sweep_whose_results_are_gone_has_not_succeeded() {
    let campus = Campus::with_stand_ins();
    let spec = json!({"sweep": count_to(2), "hosts": 1, "outputs": {"to": "results"}});
    let sweep =
        campus.script("sweep", spec, "[ $N = 1 ] || until [ -e ~/finish ]; do sleep 0.2; done");
    sweep.until("has one result", |status| status["tasks"]["succeeded"] == 1);
    campus.operator().restart();
    eventually("the results are removed", || campus.gleaner("rm -r results").outcome().0 == 0);
    sweep.finish();
    sweep.fails("OutputsNotStored", "have been removed or damaged");
}
