//! What outlasts the loss of the store's volume.

use std::fs;

use gleaner_e2e::{Campus, Job, Laptop, account, kubectl, number, store, tool};
use serde_json::json;

use crate::stored_work::{assert_the_past_is_whole, suspended_halfway, with_a_past};

#[test]
fn a_backup_brings_back_files_logs_checkpoints_and_charges() {
    let campus = Campus::with_stand_ins();
    let laptop = Laptop::of(&campus);
    let charged = with_a_past(&campus, &laptop);
    let job = suspended_halfway(&campus);
    let charged = account(&campus, |held, now| held == 0.0 && now >= charged)["charged"].take();

    let running = campus.script("running", json!({}), Job::WAIT);
    running.runs(1);

    let without_operator = |script: &str| {
        campus.operator().stop();
        tool("sh -ec")
            .arg(script)
            .arg(&store().display())
            .arg(&laptop.path("backup.tar").display())
            .ok();
        campus.operator().start();
    };
    without_operator("tar --create --file $1 --directory $0 .");
    running.finish();
    running.succeeds();
    let charged =
        account(&campus, |held, now| held == 0.0 && now > number(&charged))["charged"].take();
    // The volume is lost, and the operator refuses to start a new store on the empty volume.
    campus.operator().stop();
    tool("find").arg(&store().display()).arg("-mindepth").arg("1").arg("-delete").ok();
    campus
        .operator()
        .refuses_to_start("the location is empty, but this installation already has a store");
    let another = "a".repeat(32);
    fs::write(store().join("ID"), &another).unwrap();
    campus.operator().refuses_to_start(&format!("the location holds the store {another:?}"));
    // The administrator gives the store up, and then finds the backup.
    let give_up =
        || kubectl(r#"patch configmap -n gleaner-system gleaner-store -p {"data":{"id":""}}"#).ok();
    give_up();
    campus.operator().start();
    laptop.get("data", "copy").fails_with("the store has no");
    account(&campus, |_, charged| charged == 0.0);
    give_up();
    without_operator("find $0 -mindepth 1 -delete; tar --extract --file $1 --directory $0");

    assert_the_past_is_whole(&campus, &laptop);
    // The backup has a hold for the job that was running at the time. That hold is settled as of the job's end.
    account(&campus, |held, now| held == 0.0 && (now - number(&charged)).abs() < 2.5);
    job.patch(&json!({"suspend": false})).ok();
    assert_eq!(job.succeeds(), "halfway");
}
