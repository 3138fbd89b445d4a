//! What outlasts an upgrade, and the loss of etcd.

use gleaner_e2e::{
    Campus, Job, Laptop, after, await_node, count_to, eventually, helm, job_processes, kubectl,
    lab, number, objects, on, only,
};
use serde_json::{Value, json};

use super::installation::{scale_operator, stop_operator, without_operator};
use crate::stored_work::{assert_the_past_is_whole, suspended_halfway, with_a_past};

/// Waits until the Account holds nothing, and its charges are the sum of the jobs' costs. The two are written in no fixed order.
#[track_caller]
fn await_settled(campus: &Campus) {
    eventually("the Account agrees with the jobs", || {
        let account = campus.objects("accounts").get()["status"].take();
        let cost = |job: &Value| number(&job["status"]["cost"]);
        let costs: f64 = campus.objects("harvestjobs").list().iter().map(cost).sum();
        number(&account["held"]) == 0.0 && (number(&account["charged"]) - costs).abs() < 0.01
    });
}

#[test]
fn an_upgrade_under_load_loses_no_job_promise_file_or_credit() {
    let campus = Campus::exclusive();
    let laptop = Laptop::of(&campus);
    with_a_past(&campus, &laptop);
    let pair = only(&["desk-1", "desk-2"]);
    let spec =
        json!({"image": "lab.local/openmpi:1", "hosts": 2, "placement": pair, "outputs": {}});
    let mpi = campus.script("mpi", spec, &format!("{}; mpirun mpi-hello >ranks", Job::WAIT));
    let spec =
        json!({"sweep": count_to(300), "placement": only(&["desk-3", "desk-4"]), "walltime": "1m"});
    let sweep = campus.script("sweep", spec, "usleep 150000");
    mpi.runs(1);
    let waiting = campus.apply("waiting", &json!({"hosts": 2, "placement": pair}));
    let class =
        campus.virtual_cluster("class", &json!({"hosts": 6, "startAt": after(86_400).to_string()}));
    assert_eq!(class["phase"], "Reserved");
    let promise = waiting.reaches(&json!({"reason": "Queued"}))["promisedStart"].take();
    assert!(promise.is_string());
    sweep.until("has done some tasks", |status| status["tasks"]["succeeded"].as_u64() > Some(0));
    // A host that is still starting when its agent is replaced counts as an interruption.
    for desk in ["desk-3", "desk-4"] {
        eventually("a task runs there", || {
            job_processes(desk).iter().any(|it| it.starts_with("usleep"))
        });
    }
    sweep.await_host_count(2);

    // Running jobs keep the launchers that the old installation gave them.
    let parts = objects("pods").within("gleaner-system");
    let uid = |pod: &Value| pod["metadata"]["uid"].clone();
    let (before, launcher) =
        (parts.list().iter().map(uid).collect::<Vec<_>>(), mpi.pod(0)["metadata"]["uid"].take());
    campus.afterwards(helm("rollback gleaner --wait"));
    let notes =
        helm("upgrade gleaner charts/gleaner --reuse-values --wait --set logFormat=json").ok();
    assert!(notes.contains("Gleaner is upgraded") && !notes.contains("is installed"), "{notes}");
    parts.until_all("every part is new", |pod| !before.contains(&uid(pod)));
    sweep.reaches(&json!({"phase": "Succeeded", "interruptions": 0}));
    assert_eq!(mpi.pod(0)["metadata"]["uid"], launcher);
    assert_eq!(waiting.status()["promisedStart"], promise);
    assert_eq!(campus.kubectl("get virtualcluster class").json()["status"]["phase"], "Reserved");

    mpi.finish();
    mpi.reaches(&json!({"phase": "Succeeded", "attempts": 1}));
    waiting.succeeds();
    laptop.fetch(&mpi).ok();
    assert_eq!(laptop.text("mpi/ranks").matches("sum 1").count(), 2);
    let rows = laptop.results(&sweep);
    assert_eq!(rows.iter().filter(|row| row["outcome"] == "Succeeded").count(), 300);
    assert_the_past_is_whole(&campus, &laptop);

    campus.kubectl("delete virtualcluster class").ok();
    await_settled(&campus);
}

#[test]
fn a_job_runs_on_through_an_upgrade_and_stands_still_while_it_has_no_agent() {
    let campus = Campus::exclusive();
    let script = format!("(echo up; exec tail -f /dev/null) & {}", Job::WAIT);
    let job = campus.script("upgraded", json!({"placement": only(&["desk-1"])}), &script);
    job.prints("up");

    // The job stops as soon as its agent exits, before the last go signal would expire.
    let leave = "agent=$(pidof gleaner-agent); kill $agent; while [ -e /proc/$agent ]; do sleep 0.01; done; \
        timeout 5 sh -c 'until grep -q \"^State:.T\" /proc/$(pidof tail)/status; do sleep 0.01; done'";
    on("desk-1", leave).ok();

    let upgrade = "run helm upgrade gleaner charts/gleaner -n gleaner-system --reuse-values --wait \
        --set agent.resources.requests.memory=33Mi --set operator.resources.requests.memory=129Mi";
    campus.afterwards(lab("run helm rollback gleaner -n gleaner-system --wait"));
    lab(upgrade).ok();
    job.finish();
    job.reaches(&json!({"phase": "Succeeded", "attempts": 1}));
}

#[test]
fn an_upgrade_finishes_while_a_desktop_is_off() {
    let campus = Campus::exclusive();
    campus.afterwards(helm("rollback gleaner --wait"));
    campus.cut_power("desk-6");
    // A DaemonSet does not recount its nodes just because one is tainted during a rollout, so wait for the taint first.
    await_node("desk-6", "is missed by Kubernetes", |node| {
        let keeps_off = |it: &Value| {
            it["key"] == "node.kubernetes.io/unreachable" && it["effect"] == "NoSchedule"
        };
        node["spec"]["taints"].as_array().is_some_and(|all| all.iter().any(keeps_off))
    });
    helm("upgrade gleaner charts/gleaner --reuse-values --wait --timeout=4m --set agent.resources.requests.memory=34Mi").ok();
    lab("power desk-6 on").ok();
    let running = objects("pods").with_fields("spec.nodeName=desk-6,status.phase=Running");
    running.until_any("it has the new agent", |pod| {
        pod["spec"]["containers"][0]["resources"]["requests"]["memory"] == "34Mi"
    });
}

#[test]
#[ignore = "long"]
fn a_backup_with_etcd_takes_jobs_back_to_where_they_were() {
    let campus = Campus::exclusive();
    let laptop = Laptop::of(&campus);
    with_a_past(&campus, &laptop);
    let long = suspended_halfway(&campus);
    let begin = |name, desks: [&str; 2], script| {
        let job = campus.script(name, json!({"hosts": 2, "placement": only(&desks)}), script);
        job.runs(1);
        job
    };
    let lasting = begin("lasting", ["desk-1", "desk-2"], Job::WAIT);
    let ended = begin("ended", ["desk-3", "desk-4"], Job::WAIT);

    campus.afterwards(scale_operator(1));
    campus.afterwards(on("server", "rm -f /srv/backup.tar"));
    stop_operator();
    on("server", "tar --create --file /srv/backup.tar --directory /srv/store .").ok();
    lab("etcd save").ok();
    scale_operator(1).ok();

    ended.finish();
    ended.succeeds();
    campus.kubectl("delete harvestjob long past").ok();
    begin("later", ["desk-5", "desk-6"], "echo up; exec tail -f /dev/null").prints("up");

    stop_operator();
    lab("etcd restore").ok();
    kubectl("rollout restart -n gleaner-system daemonset/gleaner-agent").ok();
    kubectl("rollout status -n gleaner-system daemonset/gleaner-agent").ok();
    without_operator(
        "find /srv/store -mindepth 1 -delete; tar --extract --file /srv/backup.tar --directory /srv/store",
    ).ok();

    assert_the_past_is_whole(&campus, &laptop);
    eventually("the job that the copy lacks is gone", || {
        ["desk-5", "desk-6"]
            .iter()
            .all(|desk| on(desk, "pidof gleaner-launcher tail || true").ok().is_empty())
    });
    ended.runs(2);
    for (job, attempts) in [(lasting, 1), (ended, 2)] {
        job.finish();
        job.reaches(&json!({"phase": "Succeeded", "attempts": attempts, "failures": 0}));
    }
    long.patch(&json!({"suspend": false})).ok();
    assert_eq!(long.succeeds(), "halfway");
    await_settled(&campus);
}
