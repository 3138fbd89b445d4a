//! Taking a checkpoint, and falling back from a damaged one.

use gleaner_e2e::{Campus, eventually};
use serde_json::json;

use crate::{damage, stored_files};

#[test]
fn a_capture_waits_for_a_write_and_a_damaged_one_falls_back_and_all_go_with_the_job() {
    let campus = Campus::with_stand_ins();
    let script = "if [ -e state ]; then cat state; exit; fi
        { printf 'slowly '; sleep 3; echo written; } >state
        until [ -e next ]; do sleep 0.2; done; echo second >state; sleep 1000";
    let job =
        campus.script("slow", json!({"checkpoint": {"every": "1s", "paths": ["state"]}}), script);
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
