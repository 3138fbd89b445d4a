//! Measures the time from the agent hanging until the launcher has stopped the job's processes.

use std::{
    fs, thread,
    time::{Duration, Instant},
};

use gleaner_e2e::{Campus, Run, only};
use serde_json::json;

use crate::{
    machine::{occupy, processes, watch_until},
    table::{self, spread},
};

const TRIES: usize = 5;
const DESK: &str = "desk-1";

pub fn to_stopped() {
    table::heading("From the agent hanging to the job stopped, in ms");
    let campus = Campus::exclusive();
    let job = campus.script("held", json!({"placement": only(&[DESK])}), "yes >/dev/null");
    job.runs(1);
    watch_until("the job has begun", || !processes("yes", DESK).is_empty());
    let stat = processes("yes", DESK).remove(0).0.join("stat");
    let is_stopped = || fs::read_to_string(&stat).expect("the job lives").contains(") T ");

    for is_busy in [false, true] {
        let time = |round| {
            let stop_load = is_busy.then(|| occupy(&campus, DESK));
            // The agent sends the go signal every 2 s, and has just sent one. The tries are spread over that interval.
            thread::sleep(spread(round, 2000));
            let hung = Instant::now();
            let resume = campus.hang_agent(DESK);
            watch_until("the job has stopped", is_stopped);
            let time = hung.elapsed();
            stop_load.map(Run::ok);
            resume.ok();
            watch_until("the job goes on", || !is_stopped());
            time
        };
        let name = format!("Gleaner, {}", table::condition(is_busy));
        table::row(&name, (0..TRIES).map(time).collect(), Some(Duration::from_secs(10)));
    }
}
