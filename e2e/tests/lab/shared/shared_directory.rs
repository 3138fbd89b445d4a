//! The shared working directory under real programs, and on real desktops.

use gleaner_e2e::{Campus, eventually, job_processes, lines, on, on_every_host};
use serde_json::json;

#[test]
fn every_pattern_of_mpi_io_writes_a_whole_file_under_each_mpi() {
    let campus = Campus::shared(3);
    for mpi in ["openmpi", "openmpi5", "mpich"] {
        let spec = json!({"image": format!("lab.local/{mpi}:1"), "hosts": 3});
        let output = campus.script(mpi, spec, "mpirun mpi-io").succeeds();
        assert_eq!(lines(&output, "whole").len(), 7, "{mpi}: {output}");
    }
}

#[test]
fn a_login_leaves_no_process_or_mount_while_all_hosts_wait_for_files() {
    let campus = Campus::shared(2);
    let busy = "while :; do dd if=/dev/zero of=$(hostname) bs=1M count=8 2>/dev/null; cat * >/dev/null; echo busy; done";
    let script = format!("gleaner-rsh $(tail -1 $GLEANER_HOSTFILE) '{busy}' & ({busy}) >/dev/null");
    let job = campus.script("busy", json!({"hosts": 2}), &script);
    for (attempt, host) in [(1, 0), (2, 1)] {
        let hosts = job.runs(attempt);
        eventually("both hosts write", || job.exec("ls ~ | wc -l").ok() == "2");
        campus.login(&hosts[host]);
        for desk in &hosts {
            let mounts = "cat /proc/[0-9]*/mounts 2>/dev/null | grep -c '^gleaner .* fuse' || true";
            eventually("nothing of the job is left", || {
                job_processes(desk).is_empty() && on(desk, mounts).ok() == "0"
            });
        }
        job.reaches(&json!({"interruptions": attempt, "failures": 0}));
        campus.logout(&hosts[host]);
    }
}

#[test]
fn a_desktop_that_cannot_mount_says_why_and_gets_only_jobs_that_need_no_mount() {
    let campus = Campus::shared(2);
    let [_, desk] = campus.desks();
    let restart_agent = "kill $(pidof gleaner-tether)";
    campus.afterwards(on(desk, "[ ! -e /dev/hidden ] || mv /dev/hidden /dev/fuse"));
    on(desk, &format!("mv /dev/fuse /dev/hidden; {restart_agent}")).ok();
    let error = format!("get idlehost {desk} -o jsonpath={{.status.card.mountError}}");
    eventually("the card says why", || {
        campus.kubectl(&error).ok().contains("cannot open /dev/fuse")
    });

    let shared = campus.script("shared", json!({"hosts": 2}), &on_every_host("echo here >>hosts"));
    campus.script("separate", json!({"hosts": 2, "workspace": "PerHost"}), "true").succeeds();
    let explanation = campus.gleaner("explain shared").ok();
    assert!(
        explanation.contains("unable to mount a shared directory: cannot open /dev/fuse"),
        "{explanation}"
    );

    on(desk, &format!("mv /dev/hidden /dev/fuse; {restart_agent}")).ok();
    shared.succeeds();
}
