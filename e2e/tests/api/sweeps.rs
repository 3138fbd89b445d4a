//! Many tasks from one manifest, on desktops that come and go.

use std::{
    collections::{BTreeSet, HashMap},
    fs,
    os::unix::fs::PermissionsExt,
    time::Instant,
};

use gleaner_e2e::{Campus, Job, Laptop, count_to, eventually, only};
use serde_json::{Value, json};

use crate::stored_files;

fn column<'a>(rows: &'a [HashMap<String, String>], name: &str) -> Vec<&'a str> {
    rows.iter().map(|row| row[name].as_str()).collect()
}

/// A task's line that waits for [`let_all_begin`].
const GATE: &str = "touch ../waits; until [ -e ../open ]; do sleep 0.1; done";

/// Opens the [`GATE`] once a task waits at it on each of `hosts` hosts.
fn let_all_begin(campus: &Campus, sweep: &Job<'_>, hosts: usize) {
    let pods = campus.objects("pods").with_labels(&format!("gleaner.dev/job={}", sweep.name));
    let pods =
        pods.with_fields("status.phase=Running").until_count("every host has its pod", hosts);
    let exec =
        |pod: &Value, script| sweep.exec_in(pod["metadata"]["name"].as_str().unwrap(), script);
    for pod in &pods {
        eventually("a task waits", || exec(pod, "test -e ~/waits").output().status.success());
    }
    // The sweep's end may kill one of these commands, so their exit codes are ignored.
    for mut opening in pods.iter().map(|pod| exec(pod, "touch ~/open").spawn()).collect::<Vec<_>>()
    {
        opening.wait().unwrap();
    }
}

#[test]
fn each_task_has_its_values_as_text_and_its_results_are_kept_and_the_failed_ones_run_again() {
    let campus = Campus::with_stand_ins();
    let laptop = Laptop::of(&campus);
    laptop.write(
        "cases.csv",
        "\u{feff}WORD;CODE\r\n=1+1 $(CODE) 'é';0\r\n;\r\n\"a;\"\"b\"\"\";3\r\n",
    );
    laptop.write("in/a b.txt", "first");
    laptop.write("in/c.txt", "second");
    laptop.put("cases.csv").ok();
    laptop.put("in").ok();
    let parameters = json!([{"name": "FILE", "files": "in/*.txt"}, {"name": "X", "range": {"from": 0.1, "to": 0.3, "step": 0.2}}]);
    let script = r#"test "$(ls)" = in -a -e ../cases.csv; echo "$GLEANER_TASK $0 $X"; cp "$FILE" copy
        case $GLEANER_TASK in 1) head -c 300k /dev/urandom >large;; 2) yes | head -c 3m;; esac; exit $CODE"#;
    let spec = json!({
        "command": ["sh", "-ec", script, "$(WORD)"], "inputs": [{"from": "cases.csv"}], "hosts": 2, "retries": 1,
        "sweep": {"table": {"from": "cases.csv"}, "parameters": parameters},
    });
    let sweep = campus.apply("first", &spec);
    let again =
        campus.script("again", json!({"sweep": {"failedTasksOf": "first"}}), r#"cat "$FILE""#);
    // A script with no `#!`, among the inputs.
    laptop.write("plain", "echo plain $N");
    fs::set_permissions(laptop.path("plain"), fs::Permissions::from_mode(0o755)).unwrap();
    laptop.put("plain").ok();
    let plain = campus.apply(
        "plain",
        &json!({"command": ["./plain"], "inputs": [{"from": "plain"}], "sweep": count_to(1)}),
    );
    let huge = campus.apply("huge", &json!({"sweep": count_to(10_000_001)}));
    assert!(
        huge.reaches(&json!({"reason": "InvalidSpec"}))["message"]
            .to_string()
            .contains("more than 10000000 tasks")
    );

    let tasks = json!({"total": 8, "succeeded": 4, "failed": 4});
    sweep.reaches(
        &json!({"phase": "Failed", "reason": "TasksFailed", "tasks": tasks, "exitCode": 3}),
    );
    let rows = laptop.results(&sweep);
    assert_eq!(column(&rows, "X")[..3], ["0.1", "0.3", "0.1"]);
    assert_eq!(column(&rows, "WORD")[3..5], ["'=1+1 $(CODE) 'é'", "a;\"b\""]);
    assert_eq!(column(&rows, "exit_code").concat(), "00003333");
    assert_eq!(
        [laptop.text("first/tasks/0/copy"), laptop.text("first/tasks/7/copy")],
        ["first", "second"]
    );
    assert_eq!(laptop.read("first/tasks/1/large").len(), 300 << 10);
    assert!(
        laptop.text("first/tasks/2/gleaner.log").contains("cut at 1 MiB")
            && !laptop.path("first/tasks/0/in").exists()
    );
    assert_eq!(campus.gleaner("logs first --task 1").ok(), "1 =1+1 $(CODE) 'é' 0.3");
    campus.gleaner("logs first --task 8").fails_with("no such task");

    plain.reaches(&json!({"phase": "Succeeded"}));
    again.reaches(&json!({"phase": "Succeeded"}));
    assert_eq!(column(&laptop.results(&again), "task"), ["4", "5", "6", "7"]);
    assert_eq!(campus.gleaner("logs again --task 6").ok(), "second");
}

#[test]
fn sweeps_fill_the_pool_and_divide_it_and_give_way_to_a_job_and_to_a_student() {
    let campus = Campus::with_stand_ins();
    let endless = json!({"command": ["sleep", "1"], "sweep": count_to(1_000_000)});
    let first = campus.apply("first", &endless);
    first.await_host_count(6);
    let second = campus.apply("second", &endless);
    campus.objects("harvestjobs").until_all("each runs on three hosts", |sweep| {
        let status = &sweep["status"];
        status["phase"] == "Running" && status["hostNames"].as_array().map(Vec::len) == Some(3)
    });
    second.patch(&json!({"cancel": true})).ok();
    campus.apply("wide", &json!({"hosts": 6})).succeeds();
    campus.login(&first.await_host_count(6)[0]);
    first.await_host_count(5);
    first.patch(&json!({"hosts": 2})).ok();
    first.await_host_count(2);
    let status = first.status();
    assert!(status["tasks"]["failed"] == 0 && status["estimatedFinish"].is_string(), "{status}");
    second.reaches(&json!({"phase": "Cancelled"}));
}

#[test]
fn no_more_tasks_run_than_allowed_and_a_fast_host_pulls_more_and_the_status_keeps_its_pace() {
    let campus = Campus::with_stand_ins();
    let (laptop, mut tasks) = (Laptop::of(&campus), count_to(60));
    tasks["maxRunning"] = json!(3);
    let script = "read began _ </proc/uptime; if [ $(hostname) = desk-1 ]; then sleep 1.5; else sleep 0.2; fi
        read ended _ </proc/uptime; echo $began $ended";
    let spec = json!({"sweep": tasks, "slotsPerHost": 2, "placement": only(&["desk-1", "desk-2"]), "cleanup": {"command": ["false"]}});
    let sweep = campus.script("paced", spec, script);
    let mut watch = campus
        .kubectl("get harvestjob paced --watch -o")
        .arg("jsonpath={.status.phase}{'\\n'}")
        .spawn();
    let began = Instant::now();
    sweep.reaches(&json!({"phase": "Succeeded"}));
    watch.kill().unwrap();
    let writes = String::from_utf8(watch.wait_with_output().unwrap().stdout)
        .unwrap()
        .matches("Running")
        .count();
    assert!((2..=began.elapsed().as_secs() / 3 + 1).contains(&(writes as u64)), "{writes} writes");
    sweep.has_event("CleanupFailed");

    let rows = laptop.results(&sweep);
    let span = |task| {
        let log = laptop.text(&format!("paced/tasks/{task}/gleaner.log"));
        log.split(' ').map(|time| time.parse().unwrap()).collect::<Vec<f64>>()
    };
    let spans: Vec<_> = (0..60).map(span).collect();
    let running_at =
        |time: f64| spans.iter().filter(|span| (span[0]..span[1]).contains(&time)).count();
    assert_eq!(spans.iter().map(|span| running_at(span[0])).max(), Some(3));
    let slow = column(&rows, "host").into_iter().filter(|&host| host == "desk-1").count();
    assert!((1..25).contains(&slow), "the slow host has run {slow}");
}

#[test]
fn a_broken_host_is_set_aside_a_liar_is_outvoted_and_a_straggler_is_overtaken() {
    let campus = Campus::with_stand_ins();
    let (laptop, three) = (Laptop::of(&campus), only(&["desk-1", "desk-2", "desk-3"]));
    let spec = json!({"sweep": count_to(60), "placement": three});
    let script = format!("{GATE}; test $(hostname) != desk-1; sleep 0.2");
    let broken = campus.script("broken", spec, &script);
    let mut quorum = count_to(30);
    quorum["quorum"] = json!(2);
    let spec = json!({"sweep": quorum, "placement": only(&["desk-4", "desk-5", "desk-6"])});
    let script = "sleep 0.1; if [ $(hostname) = desk-4 ]; then echo lie; else echo $N; fi";
    let voted = campus.script("voted", spec, &format!("{GATE}; {script}"));
    // The tasks wait for all hosts, because a host that started late might get no task.
    let_all_begin(&campus, &broken, 3);
    let_all_begin(&campus, &voted, 3);
    broken.reaches(&json!({"phase": "Succeeded", "setAside": ["desk-1"]}));
    let slow = campus.script(
        "slow",
        json!({"sweep": count_to(30), "placement": three}),
        "[ $(hostname) != desk-2 ] || sleep 1000; sleep 0.2",
    );
    voted.reaches(&json!({"phase": "Succeeded", "outvoted": ["desk-4"]}));
    let doomed = campus.script("doomed", json!({"sweep": count_to(100_000)}), "solver");

    laptop.fetch(&voted).ok();
    assert!(
        (0..30).all(|task| laptop.text(&format!("voted/tasks/{task}/gleaner.log"))
            == (task + 1).to_string())
    );
    broken.has_event("HostSetAside");
    slow.reaches(&json!({"phase": "Succeeded"}));
    assert!(!column(&laptop.results(&slow), "host").contains(&"desk-2"));
    let status =
        doomed.reaches(&json!({"phase": "Failed", "reason": "AllTasksFailed", "exitCode": 127}));
    assert!(status["logTail"].to_string().contains("solver: not found"), "{status}");
}

#[test]
fn every_task_has_one_result_though_the_operator_is_killed_and_desktops_lose_power() {
    const TASKS: u32 = 10_000;
    let campus = Campus::with_stand_ins();
    let laptop = Laptop::of(&campus);
    // Each run of a task writes a unique id to its result, and appends the task's number to a file on its host.
    let script = "read run </proc/sys/kernel/random/uuid; echo $N $run; echo $GLEANER_TASK >>../ran; usleep 5000";
    let sweep = campus.script(
        "many",
        json!({"sweep": count_to(TASKS), "cleanup": {"command": ["cat", "ran"]}}),
        script,
    );
    sweep.until("has done 500 tasks", |status| status["tasks"]["succeeded"].as_u64() >= Some(500));
    campus.cut_power("desk-5");
    let acknowledged: Vec<_> =
        laptop.results(&sweep).into_iter().filter(|row| row["outcome"] == "Succeeded").collect();
    let log = |task: &str| laptop.text(&format!("many/tasks/{task}/gleaner.log"));
    let before: Vec<_> = acknowledged.iter().map(|row| log(&row["task"])).collect();
    assert!((500..TASKS as usize).contains(&before.len()), "{} had ended", before.len());
    campus.operator().kill();
    campus.cut_power("desk-6");
    campus.operator().start();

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
    let objects = stored_files().iter().filter(|path| path.contains(&campus.namespace)).count();
    assert!(objects < TASKS as usize / 20, "{objects} objects");
}
