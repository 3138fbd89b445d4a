//! `gleaner-rsh`, by which MPI starts its ranks.

use gleaner_e2e::{Campus, lines, only};
use serde_json::json;

#[test]
fn the_remote_shell_works_between_all_hosts_as_ssh_would() {
    let campus = Campus::with_stand_ins();
    let desks = ["desk-1", "desk-2", "desk-5"];
    let entrypoint = json!(["sh", "-c", "export DEPTH=$DEPTH+; exec \"$@\"", "-"]);
    let spec = json!({"hosts": 3, "placement": only(&desks), "entrypoint": entrypoint});
    let script = r#"
        for a in desk-1 desk-2 desk-5; do for b in desk-1 desk-2 desk-5; do
          gleaner-rsh $a "gleaner-rsh $b 'echo hop $a \$GLEANER_DESKTOP \$DEPTH'"
        done; done
        head -c 20000000 /dev/urandom >big
        gleaner-rsh desk-2 cat <big | cmp - big && echo check whole
        gleaner-rsh desk-2 'echo check stderr >&2; exit 7' <big >/dev/null || echo check code $?
        gleaner-rsh desk-3 true || echo check stranger $?"#;
    let output = campus.script("shell", spec, script).succeeds();

    let hops: Vec<_> =
        desks.iter().flat_map(|a| desks.map(|b| format!("hop {a} {b} +++"))).collect();
    assert_eq!(lines(&output, "hop"), hops, "{output}");
    let checks = ["check code 7", "check stderr", "check stranger 255", "check whole"];
    assert_eq!(lines(&output, "check"), checks, "{output}");
    assert!(output.contains(r#""desk-3" is not a host of this job"#), "{output}");
}

#[test]
fn a_host_runs_256_remote_shells_at_once_and_the_next_waits_its_turn() {
    let campus = Campus::with_stand_ins();
    let script = r#"
        count() { ls | grep -c '^began'; }
        call() { gleaner-rsh $HOSTNAME "touch $PWD/began.$1; exec sleep $2" & }
        for number in $(seq 256); do call $number 1000; done
        until [ $(count) = 256 ]; do sleep 0.1; done
        last=$!
        call extra 0
        sleep 2
        echo check $(count)
        kill $last
        wait $!
        echo check $? $(count)"#;
    let output = campus.script("crowd", json!({}), script).succeeds();
    assert_eq!(lines(&output, "check"), ["check 0 257", "check 256"], "{output}");
}

#[test]
fn a_capture_does_not_wait_for_a_remote_shell_to_end() {
    let campus = Campus::with_stand_ins();
    let script = r#"
        for number in $(seq 256); do gleaner-rsh $HOSTNAME "touch $PWD/began.$number; exec sleep 1000" & done
        until [ $(ls | grep -c '^began') = 256 ]; do sleep 0.1; done
        echo saved >state
        wait"#;
    let spec =
        json!({"checkpoint": {"every": "1s", "paths": ["state"]}, "outputs": {"keep": false}});
    campus.script("crowd", spec, script).saves(1, 1);
}

#[test]
fn a_job_that_kills_all_its_other_processes_can_still_start_more() {
    let campus = Campus::with_stand_ins();
    let cleanup = json!({"command": ["echo", "cleaned"]});
    // The spawner answers in order, so after the first remote shell it has told the launcher that the command has started.
    let script = "gleaner-rsh host-0 true; kill -9 -1; until gleaner-rsh host-0 echo started 2>/dev/null; do sleep 0.1; done; exit 3";
    let job = campus.script("killer", json!({"cleanup": cleanup}), script);
    job.fails("NonZeroExit", "code 3");
    assert_eq!(job.logs(), "started\ncleaned");
}
