//! Files into a job, between its hosts, and out of it.

use gleaner_e2e::{Campus, Laptop, on_every_host};
use serde_json::json;

use crate::damage;

#[test]
fn one_jobs_outputs_feed_the_next_and_never_replace_anothers() {
    let campus = Campus::with_stand_ins();
    let (laptop, outputs) = (Laptop::of(&campus), json!({"paths": ["out"], "to": "results"}));
    let spec =
        json!({"inputs": [{"job": "mesh", "from": "out", "to": "grid"}], "outputs": outputs});
    let solve = campus.script("solve", spec, "mkdir out; echo solved $(cat grid/a) >out/a; exit 3");
    let mesh = campus.script(
        "mesh",
        json!({"outputs": outputs}),
        "mkdir out; echo meshed >out/a; ln -s /etc out/etc",
    );
    let message = mesh.reaches(&json!({"phase": "Succeeded"}))["message"].to_string();
    assert!(message.contains("1 of the outputs had to be left out: the link"), "{message}");

    let status = solve.reaches(&json!({"phase": "Failed", "exitCode": 3}));
    assert!(status["outputs"]["path"].as_str().unwrap().starts_with("outputs/solve-"), "{status}");
    laptop.fetch(&solve).ok();
    mesh.delete();
    laptop.get("results/out/a", "a").ok();
    assert_eq!([laptop.text("a"), laptop.text("solve/out/a")], ["meshed", "solved meshed"]);
}

#[test]
fn hosts_copy_files_to_and_from_each_other_and_a_cancelled_job_keeps_its_outputs() {
    let campus = Campus::with_stand_ins();
    let script = format!(
        "mkdir -p case/p0 case/p1 case/p2; cd case; for p in p*; do echo split >$p/u; done; gleaner-sync push . ../case/p0
         sleep 0.1; {}; gleaner-sync pull 'p*'; cat p*/u >../all
         ! gleaner-sync push /etc; ! gleaner-sync pull none; echo synced; sleep 1000",
        on_every_host("echo solved $GLEANER_HOST_INDEX >>p$GLEANER_HOST_INDEX/u")
    );
    let job = campus.script(
        "sync",
        json!({"hosts": 3, "workspace": "PerHost", "outputs": {"paths": ["all"]}}),
        &script,
    );
    job.prints("synced");
    job.patch(&json!({"cancel": true})).ok();
    job.reaches(&json!({"phase": "Cancelled", "interruptions": 0}));
    let (laptop, logs) = (Laptop::of(&campus), job.logs());
    laptop.fetch(&job).ok();
    assert_eq!(laptop.text("sync/all"), "split\nsolved 0\nsplit\nsolved 1\nsplit\nsolved 2");
    assert!(
        logs.contains("/etc is outside the working directory")
            && logs.contains("nothing matches \"case/none\""),
        "{logs}"
    );
}

#[test]
fn bad_paths_and_missing_or_damaged_inputs_are_named() {
    let campus = Campus::with_stand_ins();
    let refused = [
        (json!({"inputs": [{"from": "../other/secret"}]}), "spec.inputs[0].from"),
        (json!({"inputs": [{"from": "a", "to": "/etc/a"}]}), "must be a relative path"),
        (json!({"inputs": [{"to": "a"}]}), "must have from, job or both"),
        (json!({"outputs": {"paths": ["a/../../b"]}}), "spec.outputs.paths[0]"),
        (json!({"checkpoint": {"every": "0s"}}), "must not be zero"),
        (json!({"mounts": [{"secret": "a", "path": "/.gleaner/bin"}]}), "outside /.gleaner"),
        (json!({"mounts": [{"secret": "a", "claim": "b", "path": "/a"}]}), "must have one of"),
    ];
    for (spec, words) in refused {
        campus.kubectl("apply -f -").input(&Campus::manifest("bad", &spec)).fails_with(words);
    }
    let laptop = Laptop::of(&campus);
    laptop.write("data", "precious");
    laptop.put("data").ok();
    damage(&campus, b"precious");
    let failing = [
        (json!({"inputs": [{"from": "meshes/wing"}]}), "InputMissing", 0, "meshes/wing"),
        (json!({"outputs": {"paths": ["[a"]}}), "InvalidSpec", 0, "outputs.paths"),
        (
            json!({"inputs": [{"from": "data"}], "workingDir": "/bin"}),
            "StagingFailed",
            1,
            "Permission denied",
        ),
        (
            json!({"inputs": [{"from": "data", "to": "own name"}], "hosts": 2}),
            "InputDamaged",
            1,
            "own name",
        ),
    ];
    let jobs =
        failing.each_ref().map(|(spec, reason, ..)| campus.apply(&reason.to_lowercase(), spec));
    for (job, (_, reason, attempts, words)) in jobs.iter().zip(failing) {
        let status =
            job.reaches(&json!({"phase": "Failed", "reason": reason, "attempts": attempts}));
        assert!(status["message"].as_str().unwrap().contains(words), "{status}");
    }
}
