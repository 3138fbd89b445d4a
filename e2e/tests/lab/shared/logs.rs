//! A job's output, in `kubectl logs` and in `gleaner logs`.

use gleaner_e2e::{Campus, Job, kubectl};
use serde_json::json;

#[test]
fn output_shows_while_the_job_runs_and_after_its_pods_are_gone() {
    let campus = Campus::shared(1);
    let script = format!("echo out; echo err >&2; {}; printf last", Job::WAIT);
    let job = campus.script("talks", json!({"suspend": true}), &script);
    let follower = campus.gleaner("logs -f talks").spawn();
    job.patch(&json!({"suspend": false})).ok();

    job.prints("out\nerr");
    let pod = job.pod_name(0);
    campus.kubectl(&format!("logs --follow {pod}")).until_it_prints("out\nerr");
    assert_eq!(campus.kubectl(&format!("logs {pod}")).ok(), "out\nerr");
    job.finish();
    let followed = follower.wait_with_output().unwrap();
    assert!(followed.status.success());
    assert_eq!(followed.stdout, b"out\nerr\nlast");

    campus.objects("pods").until_gone();
    assert_eq!(campus.kubectl("get harvestjob talks").json()["status"]["phase"], "Succeeded");
    let plugin = format!("gleaner logs talks -n {}", campus.namespace);
    assert_eq!(kubectl(&plugin).ok(), "out\nerr\nlast");
}
