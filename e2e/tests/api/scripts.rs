//! The scripts around a command.

use gleaner_e2e::{Campus, Job, Laptop};
use serde_json::{Value, json};

fn script(line: &str) -> Value {
    json!({"command": ["sh", "-c", line], "timeout": "10m"})
}

#[test]
fn scripts_run_on_every_host_inside_the_administrators_and_the_plan_counts_them() {
    let campus = Campus::with_stand_ins();
    let noting = |word: &str| {
        script(&format!(
            "echo {word} $(echo $GLEANER_HOST_INDEX) | tee -a order.$GLEANER_HOST_INDEX"
        ))
    };
    campus.configure(&format!(
        "scripts={}",
        json!({"prepare": noting("first"), "cleanup": noting("last")})
    ));
    let spec = json!({"hosts": 2, "walltime": "1h", "prepare": noting("prepare"), "cleanup": noting("cleanup"), "outputs": {}});
    let job = campus.script("around", spec, &format!("echo command; {}", Job::WAIT));
    job.runs(1);
    let ends =
        campus.kubectl("get virtualcluster around").json()["status"]["grant"]["endsAt"].take();
    let left = ends
        .as_str()
        .unwrap()
        .parse::<jiff::Timestamp>()
        .unwrap()
        .duration_since(jiff::Timestamp::now());
    assert!((100..=102).contains(&left.as_mins()), "{left}");
    job.finish();

    assert_eq!(job.succeeds(), "first 0\nprepare 0\ncommand\ncleanup 0\nlast 0");
    let laptop = Laptop::of(&campus);
    laptop.fetch(&job).ok();
    assert_eq!(laptop.text("around/order.1"), "first 1\nprepare 1\ncleanup 1\nlast 1");
}

#[test]
fn a_prepare_that_fails_on_any_host_fails_the_job_and_a_cleanup_does_not() {
    let campus = Campus::with_stand_ins();
    let slow = json!({"command": ["sleep", "100"], "timeout": "1s"});
    // A host that has not started `prepare` runs no `cleanup`. So the second host waits for the first before it fails.
    let failing = script(
        "if [ $GLEANER_HOST_INDEX = 0 ]; then nc -l -p 9000 >/dev/null 2>&1 & exit; fi
        until nc $(head -n 1 $GLEANER_HOSTFILE) 9000 2>/dev/null; do sleep 0.1; done; echo no licence; exit 4",
    );
    let cases = [
        (
            json!({"hosts": 2, "prepare": failing, "cleanup": script("echo cleaned")}),
            "Failed",
            ": no licence.",
            "cleaned",
        ),
        (json!({"prepare": slow}), "Failed", "The job's prepare ran past its timeout", ""),
        (json!({"cleanup": slow}), "Succeeded", "The job's cleanup ran past its timeout", "ran"),
    ];
    let jobs: Vec<_> = (cases.iter().enumerate())
        .map(|(number, case)| campus.script(&format!("job-{number}"), case.0.clone(), "echo ran"))
        .collect();
    for (job, (_, phase, words, output)) in jobs.iter().zip(cases) {
        let status = job.reaches(&json!({"phase": phase, "interruptions": 0}));
        assert!(status["message"].as_str().unwrap().contains(words), "{status}");
        assert_eq!(job.logs(), output);
    }
}
