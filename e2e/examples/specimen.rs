//! Exercises each feature briefly in a new lab, and saves the resulting objects and store under `operator/released`.
//! The operator's tests open every saved specimen. An existing specimen is never overwritten.

use std::{fs, path::Path};

use gleaner_e2e::{Campus, Job, Laptop, checkout, count_to, eventually, kubectl, on, tool};
use jiff::{SignedDuration, Timestamp, Unit};
use serde_json::{Value, json};

const TIMETABLE: &str = "BEGIN:VCALENDAR\nBEGIN:VEVENT\nDTSTART:20200101T090000Z\nDURATION:PT1H\n\
    LOCATION:a\nEND:VEVENT\nEND:VCALENDAR\n";

fn main() {
    let folder = checkout().join("operator/released").join(env!("CARGO_PKG_VERSION"));
    if folder.exists() {
        return;
    }
    let campus = Campus::exclusive();
    govern(&campus);
    finish_jobs(&campus);
    interrupt_a_job(&campus);
    fill_the_plan(&campus);
    eventually("the census is stored", || {
        on("server", "test -e /srv/store/census").output().status.success()
    });
    keep(&folder);
}

fn govern(campus: &Campus) {
    campus.afterwards(kubectl("delete -n gleaner-system configmap timetable"));
    kubectl("create -n gleaner-system configmap timetable")
        .arg(&format!("--from-literal=rooms.ics={TIMETABLE}"))
        .ok();
    let calendar = json!({"configMap": {"name": "timetable", "key": "rooms.ics"}});
    campus.policy("priced", &json!({"price": {"perCpuHour": 36}, "calendars": [calendar]}));
    campus.access(&json!({"allowance": {"credits": 100_000}, "limits": {"waitingJobs": 10}}));
}

fn finish_jobs(campus: &Campus) {
    let laptop = Laptop::of(campus);
    laptop.write("input", "given\n");
    laptop.put("input").ok();
    let files = json!({"inputs": [{"from": "input"}], "outputs": {"paths": ["output"]}});
    campus.script("done", files, "cat input; echo made >output").succeeds();
    let sweep = campus.script("swept", json!({"sweep": count_to(3)}), "echo task $N");
    sweep.reaches(&json!({"phase": "Succeeded"}));
}

fn interrupt_a_job(campus: &Campus) {
    let checkpoint = json!({"every": "10s", "grace": "1s", "paths": ["state"]});
    let spec = json!({"inputs": [{"from": "input"}], "checkpoint": checkpoint});
    let job = campus.script("saved", spec, &format!("echo half >state; {}", Job::WAIT));
    let desk = job.runs(1).remove(0);
    job.saves(1, 1);
    campus.login(&desk);
    job.runs(2);
}

fn fill_the_plan(campus: &Campus) {
    let start = Timestamp::now() + SignedDuration::from_hours(24);
    let start = start.round(Unit::Minute).expect("it is a day from now");
    let spec = json!({"hosts": 2, "walltime": "1h", "startAt": start});
    let reservation = json!({"apiVersion": "gleaner.dev/v1", "kind": "VirtualCluster", "metadata": {"name": "class"}, "spec": spec});
    campus.kubectl("create -f -").input(&reservation).ok();
    campus.kubectl("wait virtualcluster/class --for=jsonpath={.status.phase}=Reserved").ok();
    let job = campus.apply("waiting", &json!({"hosts": 5, "walltime": "10m"}));
    job.until("holds a promise", |status| status["promisedStart"].is_string());
}

fn keep(folder: &Path) {
    let objects = Value::from(kubectl("get gleaner -A").items());
    let archive =
        on("server", "tar -cC /srv/store --exclude=./reserve --exclude=./probe .").bytes();
    fs::create_dir_all(folder.join("store")).expect("the checkout can be written");
    fs::write(folder.join("objects.json"), format!("{objects:#}\n")).expect("it has been made");
    tool("tar -xC").arg(&folder.join("store").display()).raw_input(archive).ok();
}
