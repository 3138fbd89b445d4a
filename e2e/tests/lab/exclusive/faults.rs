//! An operator's pod that is killed, or that has a second beside it.

use gleaner_e2e::{Campus, Job, eventually, eventually_some, kubectl, on, without_fork_warning};
use serde_json::json;

use super::installation::{operators, scale_operator};

#[test]
fn a_job_runs_on_while_the_operator_is_killed() {
    let campus = Campus::exclusive();
    let script = format!("echo before; {}; mpirun mpi-hello", Job::WAIT);
    let job = campus.script("steady", json!({"image": "lab.local/openmpi:1", "hosts": 2}), &script);
    job.prints("before");
    let follower = campus.gleaner("logs -f steady").spawn();

    // It dies without a word, and stays away until the job has ended.
    campus.afterwards(scale_operator(1));
    on("server", "kill -STOP $(pidof gleaner-operator)").ok();
    scale_operator(0).ok();
    on("server", "kill -KILL $(pidof gleaner-operator)").ok();
    eventually("no operator is left", || operators() == 0);
    let pod = job.pod_name(0);
    job.finish();
    eventually("MPI has run", || {
        campus.kubectl(&format!("logs {pod}")).ok().matches("sum 1").count() == 2
    });
    let waiting = campus.apply("meanwhile", &json!({}));

    scale_operator(1).ok();
    let output = job.succeeds();
    job.reaches(&json!({"attempts": 1, "interruptions": 0}));
    assert_eq!(without_fork_warning(&output).lines().count(), 3, "{output}");
    assert_eq!(
        String::from_utf8(follower.wait_with_output().unwrap().stdout).unwrap().trim_end(),
        output
    );
    waiting.succeeds();
}

#[test]
fn a_second_operator_waits_until_the_first_resigns() {
    let campus = Campus::exclusive();
    let leader = || {
        kubectl("get -n gleaner-system lease/gleaner-operator -o jsonpath={.spec.holderIdentity}")
            .ok()
    };
    let first = leader();
    campus.afterwards(scale_operator(1));
    scale_operator(2).ok();
    let second = eventually_some("a second operator stands for election", || {
        let pods = kubectl(
            "get -n gleaner-system pods -o name -l app.kubernetes.io/name=gleaner-operator",
        )
        .ok();
        let pod = pods.lines().find(|pod| !pod.ends_with(&first))?;
        let log = kubectl(&format!("logs -n gleaner-system {pod}")).output().stdout;
        String::from_utf8(log).unwrap().contains("standing for election").then(|| pod.to_owned())
    });
    campus.apply("under-the-first", &json!({})).succeeds();
    assert_eq!(leader(), first);
    assert!(!kubectl(&format!("logs -n gleaner-system {second}")).ok().contains("leading"));

    kubectl(&format!("delete -n gleaner-system pod {first}")).ok();
    campus.apply("under-the-next", &json!({})).reaches(&json!({"phase": "Succeeded"}));
    assert_ne!(leader(), first);
}
