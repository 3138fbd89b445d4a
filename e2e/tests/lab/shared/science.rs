//! Real scientific programs.

use gleaner_e2e::{Campus, Laptop, eventually, lab, lines};
use serde_json::json;

#[test]
#[ignore = "long"]
fn gromacs_resumes_after_a_login() {
    let campus = Campus::shared(3);
    lab(&format!("load gromacs {}", campus.desks::<3>().join(" "))).ok();
    let job = campus.example("gromacs", "water", &json!({}));
    let first = job.runs(1).remove(0);
    eventually("GROMACS has written a checkpoint", || {
        job.exec("test -e ~/md.cpt").output().status.success()
    });
    let number = job.saves(1, 1)["number"].as_u64().unwrap();
    job.saves(1, number + 2);
    campus.login(&first);
    job.reaches(&json!({"phase": "Succeeded", "interruptions": 1, "failures": 0}));

    let laptop = Laptop::of(&campus);
    laptop.fetch(&job).ok();
    let log = laptop.text("water/md.log");
    assert!(
        log.contains("Restarting from checkpoint")
            && log.contains("Writing checkpoint, step 15000"),
        "{log}"
    );
}

#[test]
#[ignore = "long"]
fn an_openfoam_case_is_decomposed_solved_and_reconstructed() {
    let campus = Campus::shared(2);
    lab(&format!("load openfoam {}", campus.desks::<2>().join(" "))).ok();
    let job = campus.example("openfoam", "cavity", &json!({}));
    job.succeeds();
    let laptop = Laptop::of(&campus);
    laptop.fetch(&job).ok();
    let solved = laptop.text("cavity/log.icoFoam");
    assert!(solved.contains("host-0") && solved.contains("host-1"), "{solved}");
    // The whole mesh has 400 cells, and each host half of them.
    assert!(laptop.text("cavity/0.5/U").contains("List<vector> \n400\n"));
    assert!(!laptop.path("cavity/processor1").exists());
}

#[test]
#[ignore = "long"]
fn an_openfoam_tutorials_own_allrun_works_unchanged() {
    let campus = Campus::shared(2);
    lab(&format!("load openfoam {}", campus.desks::<2>().join(" "))).ok();
    // It decomposes, renumbers, solves, redistributes and reconstructs, each in parallel, and never checks an exit code.
    let script = r#"cp -r "$FOAM_TUTORIALS"/mesh/parallel/cavity/* .; ./Allrun >/dev/null 2>&1
        grep -l 'Finalising parallel run' log.* | wc -l; grep -l host-1 log.* | wc -l; grep -c '^400$' "$(foamListTimes -latestTime)/U""#;
    let spec = json!({"image": "lab.local/openfoam:1", "hosts": 2, "walltime": "10m"});
    // All eight parallel steps end well and use the second host, and the last result has all 400 cells.
    assert_eq!(campus.script("allrun", spec, script).succeeds(), "8\n8\n1");
}

#[test]
#[ignore = "long"]
fn parallel_hdf5_sqlite_and_a_recompiled_program_work_across_hosts() {
    let campus = Campus::shared(2);
    lab(&format!("load hdf5 {}", campus.desks::<2>().join(" "))).ok();
    let laptop = Laptop::of_user(&campus, "edit");
    laptop.write("hdf5.sh", include_str!("hdf5.sh"));
    let output = laptop.run("gleaner submit --image lab.local/hdf5:1 --wait hdf5.sh").ok();
    let expected = ["HDF5: 1000010", "SQLite: 200 ok", "version 1: 1 1 1 1", "version 2: 2 2 2 2"];
    assert_eq!(lines(&output, "result"), expected.map(|it| format!("result of {it}")), "{output}");
}
