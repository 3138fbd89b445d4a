//! Taking a checkpoint, and falling back from a damaged checkpoint.

use gleaner_e2e::{Campus, Laptop, count_to, eventually};
use serde_json::json;

use crate::{damage, stored_files};

#[test]
fn a_capture_waits_for_a_write_and_a_damaged_one_falls_back_and_all_go_with_the_job() {
    let campus = Campus::with_stand_ins();
    let script = "if [ -e state ]; then cat state; exit; fi
        { printf 'slowly '; sleep 3; echo written; } >state
        until [ -e next ]; do sleep 0.2; done; echo second >state; sleep 1000";
    let spec =
        json!({"checkpoint": {"every": "1s", "paths": ["state"]}, "outputs": {"keep": false}});
    let job = campus.script("slow", spec, script);
    let first = job.saves(1, 1);
    assert_eq!(first["bytes"], "slowly written\n".len());
    job.exec("touch ~/next").ok();
    job.saves(1, first["number"].as_u64().unwrap() + 1);
    job.while_suspended(|| damage(&campus, b"second\n"));
    assert_eq!(job.succeeds(), "slowly written");
    job.has_event("CheckpointDamaged");

    let uid = campus.kubectl("get harvestjob slow -o jsonpath={.metadata.uid}").ok();
    job.delete();
    let is_its_own = |path: &String| path.contains(&campus.namespace) || path.contains(&uid);
    eventually("its logs and checkpoints are gone", || !stored_files().iter().any(is_its_own));
}

/// `write` is shell code that starts to rewrite the restart file, and never finishes.
fn a_torn_restart_file_never_displaces_a_whole_one(write: &str) {
    let campus = Campus::with_stand_ins();
    let script = format!(
        "if [ -e state ]; then cat state; exit; fi
        echo whole >state; until [ -e tear ]; do sleep 0.2; done; {write}"
    );
    let checkpoint = json!({"every": "1s", "grace": "1s", "paths": ["state"]});
    let job = campus.script("torn", json!({"checkpoint": checkpoint}), &script);
    job.saves(1, 1);
    job.exec("touch ~/tear").ok();
    job.until("warns of a doubtful checkpoint", |status| {
        status["checkpoint"]["warning"].is_string()
    });
    job.while_suspended(|| {
        let listed = campus.gleaner("checkpoints torn").json();
        assert_eq!([&listed[0]["state"], &listed[0]["unfinishedFile"]], ["Doubtful", "state"]);
        assert_eq!((&listed[1]["state"], &listed[1]["next"]), (&json!("Clean"), &json!(true)));
        let (laptop, id) = (Laptop::of(&campus), listed[0]["checkpoint"].as_str().unwrap());
        campus
            .gleaner(&format!("fetch torn --checkpoint {id}"))
            .arg(&laptop.path("copy").display())
            .ok();
        assert!(laptop.text("copy/state").starts_with("torn"));
    });
    assert_eq!(job.succeeds(), "whole");
}

#[test]
fn a_restart_file_that_is_still_open_after_the_grace_is_doubtful() {
    a_torn_restart_file_never_displaces_a_whole_one("{ echo torn; sleep 1000; } >state");
}

#[test]
fn a_restart_file_that_is_written_through_several_opens_is_doubtful() {
    a_torn_restart_file_never_displaces_a_whole_one(
        "echo torn >state; while sleep 0.5; do echo more >>state; done",
    );
}

#[test]
fn a_job_or_a_task_that_fails_right_after_a_restore_gets_the_checkpoint_before() {
    let campus = Campus::with_stand_ins();
    let checkpoint = json!({"every": "1s", "paths": ["state"]});
    let script = "if [ -e state ]; then grep good state; exit; fi
        echo good >state; until [ -e next ]; do sleep 0.2; done; echo bad >state; sleep 1000";
    let job = campus.script("job", json!({"checkpoint": checkpoint}), script);
    let task = "[ ! -e state ] || exit 1; echo bad >state; [ $GLEANER_ATTEMPT != 1 ] || sleep 1000";
    let sweep =
        campus.script("sweep", json!({"checkpoint": checkpoint, "sweep": count_to(1)}), task);

    let first = job.saves(1, 1);
    job.exec("touch ~/next").ok();
    job.saves(1, first["number"].as_u64().unwrap() + 1);
    job.while_suspended(|| {});
    assert_eq!(job.succeeds(), "good");
    job.has_event("CheckpointRejected");
    assert_eq!(job.status()["failures"], 0);

    eventually("the task has a checkpoint", || {
        campus.gleaner("checkpoints sweep").json()[0]["checkpoint"] == "task-0"
    });
    sweep.while_suspended(|| {});
    sweep.succeeds();
}

#[test]
fn a_job_that_has_gone_on_from_a_doubtful_checkpoint_says_so_when_it_succeeds() {
    let campus = Campus::with_stand_ins();
    let script = "[ -e state ] || { echo half; sleep 1000; } >state";
    let job = campus.script("doubt", json!({"checkpoint": {"every": "1s", "grace": "1s"}}), script);
    job.saves(1, 1);
    job.while_suspended(|| {});
    job.succeeds();
    let message = job.status()["message"].to_string();
    assert!(message.contains("was still being written, so check its results"), "{message}");
}

#[test]
fn the_capture_of_a_task_stops_only_that_task_and_hides_no_failure_of_another() {
    let campus = Campus::with_stand_ins();
    // Task 0 has an orphan in a session of its own. Task 1 writes no restart file, so its captures fail.
    let task = r#"
        watch='trap "touch ../resumed.$0" CONT; until [ -e ../end ]; do sleep 0.1; done'
        if [ $GLEANER_TASK = 1 ]; then exec sh -c "$watch" other; fi
        (setsid sh -c "$watch" orphan &)
        until [ -e ../end ]; do date +%N >new; mv new state; sleep 0.2; done
        test -e ../resumed.orphan -a ! -e ../resumed.other"#;
    let checkpoint = json!({"every": "1s", "paths": ["state"]});
    let spec =
        json!({"checkpoint": checkpoint, "sweep": count_to(2), "hosts": 1, "slotsPerHost": 2});
    let sweep = campus.script("sweep", spec, task);

    let status = sweep.reaches(&json!({"reason": "CheckpointFailed"}));
    assert!(status["message"].to_string().contains("in task 1,"), "{status}");
    eventually("task 0 has a checkpoint", || {
        campus.gleaner("checkpoints sweep").json()[0]["checkpoint"] == "task-0"
    });
    eventually("its orphan was resumed", || {
        sweep.exec("test -e ~/resumed.orphan").output().status.success()
    });
    // The sweep's end may cut this short.
    sweep.exec("touch ~/end").output();
    sweep.succeeds();
}
