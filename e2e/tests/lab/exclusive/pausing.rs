//! A pause while the control plane is down.

use std::time::{Duration, Instant};

use gleaner_e2e::{Campus, Job, eventually, is_frozen, lab, only};
use serde_json::json;

use super::installation::{scale_operator, stop_operator};
use crate::shared::pausing::{get_busy, sensitive, stands_still};

#[test]
fn a_pause_needs_no_operator_or_api_server_and_takes_nothing_from_the_walltime() {
    const WALLTIME: Duration = Duration::from_secs(25);
    let campus = Campus::exclusive();
    campus.policy("sensitive", &sensitive());
    let script =
        format!("gleaner-rsh $(tail -n 1 $GLEANER_HOSTFILE) 'echo up; sleep 1000' & {}", Job::WAIT);
    // One job is frozen on its first host, which counts the walltime. The other job is frozen on its second host.
    let pairs = [["desk-1", "desk-2"], ["desk-3", "desk-4"]];
    let jobs = pairs.map(|desks| {
        let spec =
            json!({"hosts": 2, "placement": only(&desks), "walltime": format!("{WALLTIME:?}")});
        campus.script(desks[0], spec, &script)
    });
    for job in &jobs {
        job.prints("up");
    }
    let started = Instant::now();

    campus.afterwards(scale_operator(1));
    stop_operator();
    lab("api pause").ok();
    let calm = ["desk-1", "desk-4"].map(|desk| get_busy(&campus, desk));
    eventually("the other hosts stand still", || stands_still("desk-2") && stands_still("desk-3"));
    lab("api resume").ok();
    scale_operator(1).ok();
    for job in &jobs {
        job.reaches(&json!({"phase": "Paused"}));
    }
    eventually("the walltime would have run out", || {
        started.elapsed() > WALLTIME && is_frozen("desk-1")
    });

    for calm in calm {
        calm.ok();
    }
    for job in &jobs {
        job.runs(1);
        job.finish();
    }
    for job in &jobs {
        job.reaches(&json!({"phase": "Succeeded", "attempts": 1}));
    }
}
