//! Sweeps on the whole campus: through power cuts, beside other jobs, and under quotas.

use std::collections::BTreeSet;

use gleaner_e2e::{Campus, Job, Laptop, count_to, eventually, lab, on};
use serde_json::json;

use super::installation::operators;

#[track_caller]
fn passes(sweep: &Job<'_>, tasks: u64) {
    let what = format!("has {tasks} tasks that have succeeded");
    sweep.until(&what, |status| status["tasks"]["succeeded"].as_u64() >= Some(tasks));
}

#[test]
#[ignore = "long"]
fn short_jobs_pass_through_a_sweep_and_no_promise_is_broken() {
    let campus = Campus::exclusive();
    let sweep =
        campus.apply("endless", &json!({"command": ["sleep", "1"], "sweep": count_to(1_000_000)}));
    sweep.runs_on(6);
    let jobs: Vec<_> = (0..10)
        .map(|number| campus.apply(&format!("job-{number}"), &json!({"hosts": 2})))
        .collect();
    for job in &jobs {
        job.reaches(&json!({"phase": "Succeeded", "attempts": 1}));
    }
    for job in jobs.iter().chain([&sweep]) {
        assert!(!job.events().contains(&"PromiseDelayed".to_owned()), "{}", job.describe());
    }
    sweep.runs_on(6);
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
fn every_task_has_one_result_though_the_operator_is_killed_and_desktops_lose_power() {
    const TASKS: u32 = 10_000;
    let campus = Campus::exclusive();
    let laptop = Laptop::of(&campus);
    // Each run leaves its mark in its result, and on its host.
    let script = "read run </proc/sys/kernel/random/uuid; echo $N $run; echo $GLEANER_TASK >>../ran; usleep 5000";
    let sweep = campus.script(
        "many",
        json!({"sweep": count_to(TASKS), "cleanup": {"command": ["cat", "ran"]}}),
        script,
    );
    passes(&sweep, 500);
    let cut = |desk: &str| {
        campus.afterwards(lab(&format!("power {desk} on")));
        lab(&format!("power {desk} off")).ok();
    };
    cut("desk-5");
    let acknowledged: Vec<_> =
        laptop.results(&sweep).into_iter().filter(|row| row["outcome"] == "Succeeded").collect();
    let log = |task: &str| laptop.text(&format!("many/tasks/{task}/gleaner.log"));
    let before: Vec<_> = acknowledged.iter().map(|row| log(&row["task"])).collect();
    assert!((500..TASKS as usize).contains(&before.len()), "{} had ended", before.len());
    on("server", "kill -KILL $(pidof gleaner-operator)").ok();
    cut("desk-6");
    eventually("the operator is back", || operators() == 1);

    let tasks = json!({"total": TASKS, "succeeded": TASKS, "failed": 0});
    sweep.reaches(&json!({"phase": "Succeeded", "tasks": tasks}));
    assert_eq!(laptop.results(&sweep).len(), TASKS as usize);
    assert!((0..TASKS).all(|task| log(&task.to_string()).starts_with(&format!("{} ", task + 1))));
    assert!(acknowledged.iter().map(|row| log(&row["task"])).eq(before));
    let (ran, mut seen) = (sweep.logs(), BTreeSet::new());
    let repeated: BTreeSet<_> = ran.lines().filter(|&task| !seen.insert(task)).collect();
    assert!(
        !seen.is_empty() && acknowledged.iter().all(|row| !repeated.contains(row["task"].as_str()))
    );
    let objects =
        on("server", &format!("find /srv/store/namespaces/{} -type f | wc -l", campus.namespace))
            .ok();
    assert!(objects.parse::<u32>().unwrap() < TASKS / 20, "{objects} objects");
}

#[test]
#[ignore = "long"]
fn a_long_task_goes_on_from_its_checkpoint_on_another_host() {
    let campus = Campus::exclusive();
    let script = "if [ -e state ]; then cat state; exit; fi; echo saved $N >state; sleep 1000";
    let spec =
        json!({"sweep": count_to(2), "hosts": 1, "slotsPerHost": 2, "checkpoint": {"every": "1s"}});
    let sweep = campus.script("long", spec, script);
    let first = sweep.runs_on(1).remove(0);
    let count =
        format!("ls /srv/store/namespaces/{}/jobs/*/task-* 2>/dev/null | wc -l", campus.namespace);
    eventually("both tasks have a checkpoint", || on("server", &count).ok() == "2");
    campus.login(&first);
    sweep.reaches(&json!({"phase": "Succeeded"}));
    assert_eq!(campus.gleaner("logs long --task 1").ok(), "saved 2");
}
