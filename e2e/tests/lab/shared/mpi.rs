//! Unmodified MPI programs, started with a plain `mpirun`.
//!
//! Every rank runs `mpi-hello` last, because Open MPI 5's `mpirun` sometimes hangs when its ranks exit as soon as they start.

use gleaner_e2e::{Campus, is_cordoned, lines, without_fork_warning};
use serde_json::json;

/// Runs `mpirun` three times in one script, with two slots on each of three hosts.
fn ranks_run_on_different_desktops(image: &str) {
    let campus = Campus::shared(3);
    let node = json!({"name": "NODE", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}});
    let spec = json!({"image": image, "hosts": 3, "slotsPerHost": 2, "env": [node]});
    let script = r#"
        mpirun mpi-hello
        mkdir case; cd case; export SET_BY_SCRIPT=yes
        mpirun sh -c 'echo "at $NODE $PWD $SET_BY_SCRIPT $(nproc --all) $(env -u OMP_NUM_THREADS nproc)"; exec mpi-hello >/dev/null'
        mpirun -machinefile $GLEANER_HOSTFILE -np 3 mpi-hello | sed s/^/again/"#;
    let job = campus.script("hello", spec, script);
    let output = without_fork_warning(&job.succeeds());

    let hosts: Vec<String> = serde_json::from_value(job.status()["hostNames"].take()).unwrap();
    let on = |rank: usize| &hosts[rank / 2];
    let all: Vec<_> =
        (0..6).map(|rank| format!("rank {rank} of 6 on host-{}, sum 15", rank / 2)).collect();
    assert_eq!(lines(&output, "rank"), all, "{output}");
    assert_eq!(lines(&output, "again").len(), 3, "{output}");

    // Each rank is unbound, in the caller's directory and environment, on its own node.
    let cores = lines(&output, "at")[0].split(' ').nth(4).unwrap();
    let place = |rank| format!("at {} /home/gleaner/case yes {cores} {cores}", on(rank));
    let mut places: Vec<_> = (0..6).map(place).collect();
    places.sort();
    assert_eq!(lines(&output, "at"), places, "{output}");
    assert_eq!(output.lines().count(), 15, "MPI has warned of something: {output}");
}

#[test]
fn one_slot_on_each_host_is_one_rank_however_many_cores_there_are() {
    let campus = Campus::shared(2);
    let script = r"
        mpirun sh -c 'printenv GLEANER_HOST_INDEX; exec mpi-hello >/dev/null'
        mpirun -machinefile $GLEANER_HOSTFILE sh -c 'hostname; exec mpi-hello >/dev/null'";
    let jobs = ["openmpi", "openmpi5", "mpich"].map(|mpi| {
        campus.script(mpi, json!({"image": format!("lab.local/{mpi}:1"), "hosts": 2}), script)
    });
    for job in jobs {
        let output = without_fork_warning(&job.succeeds());
        assert_eq!(lines(&output, ""), ["0", "1", "host-0", "host-1"], "{}", job.name);
    }
}

#[test]
fn open_mpi_4_runs_ranks_on_different_desktops() {
    ranks_run_on_different_desktops("lab.local/openmpi:1");
}

#[test]
fn open_mpi_5_runs_ranks_on_different_desktops() {
    ranks_run_on_different_desktops("lab.local/openmpi5:1");
}

#[test]
fn mpich_runs_ranks_on_different_desktops() {
    ranks_run_on_different_desktops("lab.local/mpich:1");
}

/// With more than 64 hosts, Open MPI has its daemons start further daemons. This test forces that with four hosts.
#[test]
fn daemons_can_start_daemons() {
    let campus = Campus::shared(4);
    let chain = "export OMPI_MCA_routed_radix=1 PRTE_MCA_rml_base_radix=1; mpirun mpi-hello";
    for (name, image) in [("four", "lab.local/openmpi:1"), ("five", "lab.local/openmpi5:1")] {
        let output = campus.script(name, json!({"image": image, "hosts": 4}), chain).succeeds();
        assert_eq!(output.matches("sum 6").count(), 4, "{output}");
    }
}

#[test]
fn linpack_leaves_at_a_login_and_passes_elsewhere() {
    let campus = Campus::shared(5);
    campus.kubectl("apply -f manifests/examples/linpack.yaml").ok();
    let job = campus.job("linpack");
    let first = job.runs(1);
    campus.login(&first[2]);

    let output = job.succeeds();
    let status = job.reaches(&json!({"attempts": 2, "interruptions": 1, "failures": 0}));
    assert!(!status["hostNames"].as_array().unwrap().contains(&json!(first[2])));
    assert!(lines(&output, "||Ax-b||")[0].ends_with("PASSED"), "{output}");
    assert!(is_cordoned(&first[2]));
}
