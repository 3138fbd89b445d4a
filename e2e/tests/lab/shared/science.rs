//! Real scientific programs, as `manifests/examples` has them.

use gleaner_e2e::{Campus, Laptop, eventually, lab};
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
    let is_named =
        |desk| solved.split(|c: char| !c.is_alphanumeric() && c != '-').any(|word| word == desk);
    assert!(campus.desks::<2>().into_iter().all(is_named), "{solved}");
    // The whole mesh has 400 cells, and each host half of them.
    assert!(laptop.text("cavity/0.5/U").contains("List<vector> \n400\n"));
    assert!(!laptop.path("cavity/processor1").exists());
}
