//! `gleaner submit`, from a user who may only edit one namespace.

use gleaner_e2e::{Campus, Job, Laptop, Terminal, checkout, kubectl, lab};

use crate::lines;

#[test]
fn one_command_takes_local_files_to_a_result_and_leaves_no_upload_behind() {
    let campus = Campus::enter();
    let laptop = Laptop::of_user(&campus, "edit");
    laptop.write("solver", "#!/bin/sh\ncat case/in\necho \"$1\" >\"on-$GLEANER_HOST_INDEX\"\n");
    laptop.write("case/in", "input\n");
    let submit = "gleaner submit --image lab.local/openmpi:1 --hosts 2 --walltime 10m -i solver --input case/in";
    let (code, log, notes) = laptop
        .run(&format!("chmod +x solver; {submit} --wait -- mpirun ./solver '$$ $(HOME)'"))
        .outcome();
    assert_eq!((code, lines(&log, "input").len()), (0, 2), "{log}\n{notes}");
    assert!(notes.starts_with("gleaner: Submitted solver. Its planned start is now"), "{notes}");
    assert_eq!([laptop.text("on-0"), laptop.text("on-1")], ["$$ $(HOME)"; 2]);
    assert!(!laptop.run("gleaner ls").ok().contains("inputs"));

    let again = laptop.run(&format!("{submit} -o name -- ./solver")).ok();
    assert!(again.starts_with("harvestjob.gleaner.dev/solver-"), "{again}");
    laptop
        .run(&format!("{submit} --name solver -- true"))
        .fails_with("there is a job solver already");
    laptop
        .run(&format!("{submit} --within desk -- true"))
        .fails_with("must be one of the cluster's levels");

    // What it prints, kubectl reads as it was meant.
    let printed = "gleaner submit --image lab.local/busybox:1 -e N=no -e M=1_0 --dry-run -o yaml -- sh -c 'echo $N $M'";
    laptop.run(&format!("{printed} | kubectl apply -f -")).ok();
    assert_eq!(campus.job("sh").succeeds(), "no 1_0");

    let piped = "gleaner submit --image lab.local/busybox:1 --wait -- sh -c 'seq 100000; echo kept >late; exit 4'";
    assert_eq!(laptop.run(&format!("({piped} || echo $? >code) | head -1")).ok(), "1");
    assert_eq!([laptop.text("late"), laptop.text("code")], ["kept", "4"]);
}

#[test]
fn waiting_tells_of_the_start_an_interruption_and_the_new_start_and_ends_as_the_job_does() {
    let campus = Campus::enter();
    let laptop = Laptop::of_user(&campus, "edit");
    let script =
        format!("echo attempt $GLEANER_ATTEMPT; {}; echo kept >result; exit 42", Job::WAIT);
    let mut terminal = Terminal::open(laptop.run(&format!(
        "exec gleaner submit --image lab.local/busybox:1 --name long --wait -- sh -c '{script}'"
    )));
    terminal.shows("attempt 1");
    let job = campus.job("long");
    let desk = job.runs(1).remove(0);
    terminal.shows(&format!("long has started on 1 host ({desk})."));
    campus.login(&desk);
    terminal.shows("long is interrupted.");
    terminal.shows("long has resumed on 1 host");
    terminal.types("\x03");
    terminal.shows("long goes on");

    let mut terminal = Terminal::open(laptop.run("gleaner wait long"));
    terminal.shows("attempt 2");
    job.finish();
    assert_eq!((terminal.ends(), laptop.text("result")), (Some(42), "kept".to_owned()));
}

#[test]
fn an_mpi_job_runs_as_it_was_written_for_kubeflow() {
    let campus = Campus::enter();
    let laptop = Laptop::of_user(&campus, "edit");
    laptop.write(
        "hello.yaml",
        std::fs::read(checkout().join("manifests/examples/mpijob.yaml")).unwrap(),
    );
    let log = laptop.run("gleaner submit --wait hello.yaml").ok();
    let hosts = campus.job("hello").status()["hostNames"].take();
    let ranks = [0, 1, 2, 3]
        .map(|rank| format!("rank {rank} of 4 on {}, sum 6", hosts[rank / 2].as_str().unwrap()));
    assert_eq!(lines(&log, "rank"), ranks);
}

/// They are kept beside the checkout.
#[test]
fn kubeflows_own_examples_convert_and_the_api_server_takes_them() {
    let folder = checkout().join("../shared/data/formats/mpijob");
    if !folder.exists() {
        return eprintln!("skipped: {} is missing", folder.display());
    }
    let campus = Campus::enter();
    // One of them names this namespace.
    campus.afterwards(kubectl("delete namespace kubeflow --wait=false"));
    kubectl("create namespace kubeflow").ok();
    for name in ["pi", "pi-intel", "pi-mpich", "tensorflow-mnist", "tensorflow-mnist-v1"] {
        let file = folder.join(format!("{name}.yaml"));
        let job = lab("run gleaner convert").arg(&file.display()).ok();
        kubectl("create --dry-run=server --validate=strict -f -").input(&job).ok();
    }
}

#[test]
fn a_sweep_comes_from_flags_and_its_outputs_go_into_a_folder() {
    let campus = Campus::enter();
    let laptop = Laptop::of_user(&campus, "edit");
    let flags = "--image lab.local/busybox:1 --hosts 1 --sweep N=0..1:0.5 --sweep CASE=a,b";
    laptop.run(&format!("gleaner submit {flags} --wait -- echo '$(N)$(CASE)$(HOME)'")).ok();
    assert_eq!(laptop.text("echo/tasks/3/gleaner.log"), "0.5b$(HOME)");
    assert_eq!(laptop.text("echo/results.csv").matches("Succeeded").count(), 6);
}
