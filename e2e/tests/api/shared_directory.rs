//! The hosts of a gang see one working directory.

use gleaner_e2e::{Campus, Job, Laptop, merged, on_every_host};
use serde_json::json;

/// A shell function that runs its argument on the job's last host.
const ON_LAST_HOST: &str = r#"on_last_host() { gleaner-rsh $(tail -1 $GLEANER_HOSTFILE) "$1"; }"#;

#[test]
fn all_hosts_write_one_file_and_only_temporary_files_are_their_own() {
    let campus = Campus::with_stand_ins();
    let each = on_every_host(
        "for dir in . ~ $SCRATCH $TMPDIR; do echo $GLEANER_HOST_INDEX >>$dir/hosts; done",
    );
    let script = format!(
        "{each}; gleaner-sync push hosts; echo $(cat ~/hosts $SCRATCH/hosts $SLURM_TMPDIR/hosts | sort)"
    );
    let job =
        campus.script("all", json!({"hosts": 3, "workingDir": "/home/gleaner/case"}), &script);
    assert_eq!(job.succeeds(), "0 0 0 1 1 2 2");

    let (laptop, status) = (Laptop::of(&campus), job.status());
    assert_eq!((&status["workspace"], &status["outputs"]["files"]), (&json!("Shared"), &json!(1)));
    laptop.fetch(&job).ok();
    assert_eq!(laptop.text("all/hosts").lines().count(), 3);
}

#[test]
fn an_input_that_one_host_edits_in_place_is_new_on_all() {
    let campus = Campus::with_stand_ins();
    let laptop = Laptop::of(&campus);
    laptop.write("mesh", "OLD".repeat(1 << 20));
    laptop.put("mesh").ok();
    let show = on_every_host("head -c3 mesh; echo");
    let script = format!(
        "{ON_LAST_HOST}; {show}; on_last_host 'printf NEW | dd of=mesh conv=notrunc 2>/dev/null'; {show}"
    );
    let job = campus.script("edit", json!({"hosts": 3, "inputs": [{"from": "mesh"}]}), &script);
    assert_eq!(job.succeeds(), "OLD\nOLD\nOLD\nNEW\nNEW\nNEW");
}

#[test]
fn scripts_checkpoints_and_sweeps_keep_separate_directories_by_default() {
    let campus = Campus::with_stand_ins();
    let sweep = json!({"sweep": {"parameters": [{"name": "A", "values": [1]}]}});
    let cases = [
        json!({"workspace": "PerHost"}),
        json!({"prepare": {"command": ["true"]}}),
        json!({"cleanup": {"command": ["true"]}}),
        json!({"checkpoint": {"every": "1m"}}),
        sweep.clone(),
    ];
    for (index, spec) in cases.into_iter().enumerate() {
        campus
            .script(&format!("job-{index}"), spec, "true")
            .reaches(&json!({"workspace": "PerHost"}));
    }
    let shared_sweep = Campus::manifest("bad", &merged(sweep, &json!({"workspace": "Shared"})));
    campus.kubectl("apply -f -").input(&shared_sweep).fails_with("spec.workspace");
}

#[test]
fn the_outputs_have_what_other_hosts_write_in_their_cleanup_or_leave_open() {
    let campus = Campus::with_stand_ins();
    let cleanup =
        json!({"command": ["sh", "-c", "sleep $GLEANER_HOST_INDEX; echo cleaned >>cleaned"]});
    let script = format!(
        "{ON_LAST_HOST}; mkfifo $TMPDIR/done; on_last_host 'exec 3>open; echo written >&3; echo; sleep 1000' >$TMPDIR/done & read _ <$TMPDIR/done"
    );
    let job = campus.script(
        "late",
        json!({"hosts": 2, "workspace": "Shared", "cleanup": cleanup}),
        &script,
    );
    job.succeeds();
    let laptop = Laptop::of(&campus);
    laptop.fetch(&job).ok();
    assert_eq!(
        [laptop.text("late/cleaned"), laptop.text("late/open")],
        ["cleaned\ncleaned", "written"]
    );
}

#[test]
fn a_checkpoint_has_the_files_that_any_host_has_written() {
    let campus = Campus::with_stand_ins();
    let script = format!(
        "{ON_LAST_HOST}; on_last_host 'if [ -e state ]; then echo found $(cat state); else echo $GLEANER_ATTEMPT >state; fi'; {}",
        Job::WAIT
    );
    let spec =
        json!({"hosts": 2, "workspace": "Shared", "checkpoint": {"every": "1s", "grace": "1s"}});
    let job = campus.script("saved", spec, &script);
    let hosts = job.runs(1);
    job.saves(1, 1);
    campus.login(&hosts[0]);
    job.runs(2);
    job.prints("found 1");
    job.finish();
    job.succeeds();
}

#[test]
fn losing_any_host_interrupts_a_job_that_waits_for_files() {
    let campus = Campus::with_stand_ins();
    let script = format!(
        "{ON_LAST_HOST}; on_last_host 'while :; do echo a >>log; done' & while :; do echo b >>log; done"
    );
    let job = campus.script("busy", json!({"hosts": 2}), &script);
    for (attempt, host) in [(1, 0), (2, 1)] {
        let hosts = job.runs(attempt);
        job.exec("until grep -q a ~/log; do sleep 0.1; done").ok();
        campus.cut_power(&hosts[host]);
        job.reaches(&json!({"interruptions": attempt, "failures": 0}));
    }
}

#[test]
fn a_job_that_kills_the_file_service_does_not_succeed() {
    let campus = Campus::with_stand_ins();
    let script = format!("{ON_LAST_HOST}; on_last_host 'cd /; kill -9 -1' || true");
    let job = campus.script("killer", json!({"hosts": 2}), &script);
    job.fails("OutputsNotStored", "shared directory");
}

#[test]
fn separate_hosts_that_write_one_output_differently_fail_the_job_but_a_pushed_copy_does_not() {
    let campus = Campus::with_stand_ins();
    let spec = json!({"hosts": 2, "workspace": "PerHost"});
    campus
        .script("pushed", spec.clone(), "echo 1 >log; gleaner-sync push log; echo 2 >>log")
        .succeeds();
    let job = campus.script("both", spec, &on_every_host("echo $GLEANER_HOST_INDEX >result"));
    job.fails("OutputsDiffer", "result");
    let laptop = Laptop::of(&campus);
    laptop.fetch(&job).ok();
    assert_eq!([laptop.text("both/result"), laptop.text("both/gleaner-host-1/result")], ["0", "1"]);
}

#[test]
fn a_damaged_checkpoint_on_the_first_host_is_reported_while_the_others_wait_for_its_files() {
    let campus = Campus::with_stand_ins();
    let script = "[ $GLEANER_ATTEMPT = 1 ] || exec ls; echo saved >state; sleep 1000";
    let spec = json!({"hosts": 2, "workspace": "Shared", "checkpoint": {"every": "1s"}});
    let job = campus.script("damaged", spec, script);
    job.saves(1, 1);
    job.while_suspended(|| crate::damage(&campus, b"saved\n"));
    assert_eq!(job.succeeds(), "");
    job.has_event("CheckpointDamaged");
    assert!(!job.events().contains(&"HostLost".to_owned()));
}
