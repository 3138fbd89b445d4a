//! Sweeps on the whole campus: beside other jobs, under quotas, and through a login.

use gleaner_e2e::{Campus, Laptop, count_to, eventually, on};
use serde_json::json;

#[test]
#[ignore = "long"]
fn short_jobs_pass_through_a_sweep_and_no_promise_is_broken() {
    let campus = Campus::exclusive();
    let sweep =
        campus.apply("endless", &json!({"command": ["sleep", "1"], "sweep": count_to(1_000_000)}));
    sweep.await_host_count(6);
    let jobs: Vec<_> = (0..10)
        .map(|number| campus.apply(&format!("job-{number}"), &json!({"hosts": 2})))
        .collect();
    for job in &jobs {
        job.reaches(&json!({"phase": "Succeeded", "attempts": 1}));
    }
    for job in jobs.iter().chain([&sweep]) {
        assert!(!job.events().contains(&"PromiseDelayed".to_owned()), "{}", job.describe());
    }
    sweep.await_host_count(6);
    let status = sweep.status();
    assert!(
        status["tasks"]["failed"] == 0 && status["attempts"].as_u64() <= Some(6 + 20),
        "{status}"
    );
}

#[test]
#[ignore = "long"]
fn a_sweep_makes_do_with_a_quota_on_pods_and_stops_at_one_on_the_store() {
    let campus = Campus::exclusive();
    campus.configure(&format!("store.quotas={}", json!({&campus.namespace: "8Mi"})));
    campus.kubectl("create quota few --hard=pods=2").ok();
    campus.kubectl("wait quota/few --for=jsonpath={.status.used.pods}=0").ok();
    let cramped =
        campus.apply("cramped", &json!({"command": ["sleep", "0.5"], "sweep": count_to(60)}));
    let status = cramped.reaches(&json!({"phase": "Succeeded"}));
    assert!((3..=12).contains(&status["attempts"].as_u64().unwrap()), "{status}");

    let large = campus.script(
        "large",
        json!({"sweep": count_to(100), "hosts": 1}),
        "head -c 1m /dev/urandom >out",
    );
    let status = large.reaches(&json!({"phase": "Failed", "reason": "OutputsNotStored"}));
    let laptop = Laptop::of(&campus);
    laptop.fetch(&large).ok();
    assert!(status["message"].to_string().contains("quota"), "{status}");
    assert_eq!(laptop.read("large/tasks/0/out").len(), 1 << 20);
}

#[test]
#[ignore = "long"]
fn a_long_task_goes_on_from_its_checkpoint_on_another_host() {
    let campus = Campus::exclusive();
    let script = "if [ -e state ]; then cat state; exit; fi; echo saved $N >state; sleep 1000";
    let spec =
        json!({"sweep": count_to(2), "hosts": 1, "slotsPerHost": 2, "checkpoint": {"every": "1s"}});
    let sweep = campus.script("long", spec, script);
    let first = sweep.await_host_count(1).remove(0);
    let count =
        format!("ls /srv/store/namespaces/{}/jobs/*/task-* 2>/dev/null | wc -l", campus.namespace);
    eventually("both tasks have a checkpoint", || on("server", &count).ok() == "2");
    campus.login(&first);
    sweep.reaches(&json!({"phase": "Succeeded"}));
    assert_eq!(campus.gleaner("logs long --task 1").ok(), "saved 2");
}
