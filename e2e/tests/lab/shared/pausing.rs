//! Pauses that the desktop's own load causes. Pauses for keyboard and mouse activity are tested in `vm`.

use gleaner_e2e::{
    Campus, Job, Run, advertise_gpus, eventually, is_frozen, job_processes, lines, on, only,
};
use serde_json::{Value, json};

/// A policy with a low limit on load, since all desktops share the machine's few cores.
pub fn sensitive() -> Value {
    json!({"stopAbove": {"cpu": "5%"}})
}

pub fn get_busy(campus: &Campus, desk: &str) -> Run {
    campus.service(desk, "busy", "while :; do :; done")
}

/// Whether every process is stopped, except Gleaner's own and the pod's sandbox. The state `D` counts as stopped, because a shell
/// waits in that state when its child is stopped during `vfork`.
pub fn stands_still(desk: &str) -> bool {
    let processes = job_processes(desk);
    let others: Vec<_> = processes
        .iter()
        .filter(|it| !it.starts_with("gleaner-pid1") && !it.starts_with("gleaner-files"))
        .collect();
    others.len() > 2 && others.iter().filter(|it| !it.ends_with(['T', 'D'])).count() == 1
}

#[test]
fn every_mpi_stands_still_on_all_hosts_and_goes_on_and_a_jobs_own_load_is_none() {
    let campus = Campus::shared(6);
    campus.policy("sensitive", &sensitive());
    let script = format!("mpirun sh -c 'echo up; {}; exec mpi-hello'", Job::WAIT);
    let jobs = ["openmpi", "openmpi5", "mpich"].map(|mpi| {
        campus.script(mpi, json!({"image": format!("lab.local/{mpi}:1"), "hosts": 2}), &script)
    });
    for job in &jobs {
        job.prints("up\nup");
    }
    let pairs = jobs.each_ref().map(|job| <[String; 2]>::try_from(job.runs(1)).unwrap());
    // If the job's own load counted as the desktop's load, the first host would cause a pause too.
    jobs[0].exec("while :; do :; done >/dev/null 2>&1 &").ok();

    let calm = pairs.each_ref().map(|[_, second]| get_busy(&campus, second));
    for (job, [first, second]) in jobs.iter().zip(&pairs) {
        job.reaches(
            &json!({"phase": "Paused", "message": format!("Paused for the user of {second}.")}),
        );
        eventually("both hosts stand still", || is_frozen(second) && stands_still(first));
    }
    for calm in calm {
        calm.ok();
    }
    for job in &jobs {
        job.runs(1);
        job.exec("/.gleaner/bin/gleaner-rsh $(tail -n 1 $GLEANER_HOSTFILE) 'touch ~/finish'").ok();
        job.finish();
    }
    for job in &jobs {
        assert_eq!(lines(&job.succeeds(), "rank").len(), 2);
        job.reaches(&json!({"attempts": 1}));
    }
}

#[test]
fn a_job_that_wakes_itself_while_its_agent_hangs_is_ended() {
    let campus = Campus::shared(1);
    let [desk] = campus.desks();
    let job = campus.script(
        "defiant",
        json!({"placement": only(&[desk])}),
        "echo up; while :; do :; done",
    );
    job.prints("up");
    let resume = campus.hang_agent(desk);
    eventually("the job has stopped", || stands_still(desk));
    job.exec("kill -CONT -1").output();
    eventually("the job is gone", || job_processes(desk).is_empty());
    resume.ok();
    job.reaches(&json!({"interruptions": 1, "failures": 0}));
}

#[test]
fn a_pause_outlasts_its_agent_and_ends_after_pause_for_and_a_job_with_a_gpu_gets_none() {
    let campus = Campus::shared(2);
    let [plain_desk, gpu_desk] = campus.desks();
    campus.afterwards(advertise_gpus(gpu_desk, None));
    advertise_gpus(gpu_desk, Some(1)).ok();
    campus.policy("sensitive", &sensitive());
    let with_gpu = campus.script("gpu", json!({"resources": {"example.com/gpu": 1}}), Job::WAIT);
    let plain = campus.occupy(plain_desk);
    with_gpu.runs(1);

    for desk in [plain_desk, gpu_desk] {
        drop(get_busy(&campus, desk));
    }
    with_gpu.await_eviction(gpu_desk, "OwnerReturned");
    assert!(!with_gpu.events().contains(&"Paused".to_owned()));
    plain.reaches(&json!({"phase": "Paused"}));

    let agent = || on(plain_desk, "pidof gleaner-agent || true").ok();
    let first = agent();
    on(plain_desk, "kill -KILL $(pidof gleaner-tether)").ok();
    eventually("the agent has gone with its container", || agent() != first);
    assert!(is_frozen(plain_desk));

    let mut impatient = sensitive();
    impatient["pauseFor"] = json!("3s");
    campus.policy("sensitive", &impatient);
    plain.await_eviction(plain_desk, "OwnerReturned");
}
