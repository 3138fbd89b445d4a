//! `gleaner submit`, from a user who may only edit one namespace.

use gleaner_e2e::{Campus, Job, Laptop, Terminal};

#[test]
fn waiting_tells_of_the_start_an_interruption_and_the_new_start_and_ends_as_the_job_does() {
    let campus = Campus::with_stand_ins();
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
    terminal.shows("long has started again on 1 host");
    terminal.types("\x03");
    terminal.shows("long is not cancelled");

    let mut terminal = Terminal::open(laptop.run("gleaner wait long"));
    terminal.shows("attempt 2");
    job.finish();
    assert_eq!((terminal.ends(), laptop.text("result")), (Some(42), "kept".to_owned()));
}

#[test]
fn a_sweep_comes_from_flags_and_its_outputs_go_into_a_folder() {
    let campus = Campus::with_stand_ins();
    let laptop = Laptop::of_user(&campus, "edit");
    let flags = "--image lab.local/busybox:1 --hosts 1 --sweep N=0..1:0.5 --sweep CASE=a,b";
    laptop.run(&format!("gleaner submit {flags} --wait -- echo '$(N)$(CASE)$(HOME)'")).ok();
    assert_eq!(laptop.text("echo/tasks/3/gleaner.log"), "0.5b$(HOME)");
    assert_eq!(laptop.text("echo/results.csv").matches("Succeeded").count(), 6);
}
