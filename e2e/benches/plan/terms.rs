//! Two terms of real logins, with and without the forecast.

use std::fs::{self, File};

use gleaner_calendar::Timetable;
use gleaner_e2e::{checkout, verdict};
use gleaner_simulator::{Campus, Figures, Logins, Settings, Workload, replay};
use gleaner_units::{Duration, Percent};

use crate::timed;

pub fn compare() {
    for term in ["autumn", "winter"] {
        let data = checkout().join(format!("../shared/data/campus-{term}"));
        let file = File::open(data.join("workload.swf"));
        let file = file.expect("the terms' logins should be beside the checkout");
        let read = |name| fs::read(data.join(name)).expect("it is beside the workload");
        let workload = Workload::read(file).expect("it is a workload");
        let desktops =
            Logins::read(&read("sessions.csv"), None, None).expect("they are logins").desktops;
        let timetable = Timetable::read(&read("timetable.ics"), None, Campus::term(&workload))
            .expect("it is a calendar");

        println!(
            "\n{term:40}  wasted  interruptions  turnaround  longest wait  CPU time, goal 60 s"
        );
        for (name, settings, has_timetable) in variants() {
            let mut campus = Campus::new(desktops.clone());
            if has_timetable {
                campus.close(&timetable, Duration::from_mins(15));
            }
            let (time, outcome) = timed(|| replay(workload.clone(), campus, &settings, |_, _| ()));
            let Figures { wasted_percent, interruptions, mean_turnaround, max_wait, .. } =
                outcome.figures();
            println!(
                "  {name:38} {wasted_percent:6.2}% {interruptions:14} {mean_turnaround:9.0} s {max_wait:11} s  {time:.1?}: {}",
                verdict(time.as_secs() < 60)
            );
        }
    }
}

fn variants() -> Vec<(String, Settings, bool)> {
    let risk = |risk| Settings { max_risk: Percent::from_whole(risk), ..Settings::default() };
    let bound =
        |hours| Settings { promised_work: Duration::from_hours(hours), ..Settings::default() };
    let mut variants = vec![
        ("the defaults".to_owned(), Settings::default(), false),
        ("with the timetable".to_owned(), Settings::default(), true),
        ("--forecast off".to_owned(), risk(100), false),
        ("--forecast off, with the timetable".to_owned(), risk(100), true),
    ];
    variants.extend(
        [5, 10, 30, 50].map(|percent| (format!("--max-risk {percent}%"), risk(percent), false)),
    );
    variants.extend(
        [0, 100, 200, 1000]
            .map(|hours| (format!("--promised-host-hours {hours}"), bound(hours), false)),
    );
    variants
}
