//! Measures the time from a login until the job is frozen, and until its memory is free.

use std::{fs, thread, time::Duration};

use gleaner_e2e::{Campus, DESKS, Job, lab, on, only};
use rustix::time::{ClockId, clock_gettime};
use serde_json::json;

use crate::{
    machine::{Container, SPIN, occupy, watch_until},
    table,
};

const TRIES: usize = 100;
const MEMORY_TRIES: u32 = 10;
/// A script that takes 2 GiB of memory, and then prints `full` and its attempt.
pub const FILL: &str = "dd if=/dev/zero of=/dev/shm/half bs=1M count=1024; \
        dd if=/dev/zero bs=1024M count=1 | { head -c 1 >/dev/null; echo full $GLEANER_ATTEMPT; sleep 1000; }";

pub fn to_frozen() {
    table::heading("From a login to the job frozen or dead, in ms");
    for is_busy in [false, true] {
        let campus = Campus::exclusive();
        // The desktops share the cores, so each job spins only when its turn has come.
        let script = format!("{}; touch spinning; {SPIN}", Job::WAIT);
        let jobs =
            DESKS.map(|desk| campus.script(desk, json!({"placement": only(&[desk])}), &script));
        let mut times = Vec::new();
        for attempt in (1..).take(TRIES.div_ceil(DESKS.len())) {
            for job in &jobs {
                job.runs(attempt);
            }
            for desk in DESKS.into_iter().take(TRIES - times.len()) {
                let home = "cd /proc/$(pgrep --oldest -x gleaner-pid1)/root/home/gleaner";
                on(
                    desk,
                    &format!("{home}; touch finish; until [ -e spinning ]; do sleep 0.05; done"),
                )
                .ok();
                let container = Container::find(&format!("/{desk}/"));
                times.push(login(&campus, desk, is_busy, || container.has_stopped()));
            }
            for desk in DESKS {
                lab(&format!("logout {desk}")).ok();
            }
        }
        table::row(
            &format!("Gleaner, {}", table::condition(is_busy)),
            times,
            Some(Duration::from_millis(50)),
        );
    }
}

pub fn to_freed() {
    table::heading("From a login to 2 GiB freed, in ms");
    for is_busy in [false, true] {
        let campus = Campus::exclusive();
        let job = campus.script("large", json!({"placement": only(&DESKS[..1])}), FILL);
        let time = |attempt| {
            job.prints(&format!("full {attempt}"));
            // Waits for 98% of the 2 GiB, because other programs' memory varies by a few megabytes.
            let empty = kibibytes_held() - (2 << 20) * 98 / 100;
            let time = login(&campus, DESKS[0], is_busy, || kibibytes_held() <= empty);
            lab(&format!("logout {}", DESKS[0])).ok();
            time
        };
        let times = (1..=MEMORY_TRIES).map(time).collect();
        table::row(
            &format!("Gleaner, {}", table::condition(is_busy)),
            times,
            Some(Duration::from_secs(2)),
        );
    }
}

/// Logs in, and returns the time from logind's timestamp of the session until `is_done` is true.
pub fn login(
    campus: &Campus,
    desk: &str,
    is_busy: bool,
    is_done: impl Fn() -> bool + Send,
) -> Duration {
    let stop_load = is_busy.then(|| occupy(campus, desk));
    let done = thread::scope(|threads| {
        let watcher = threads.spawn(|| {
            watch_until("the desktop is given back", is_done);
            Duration::try_from(clock_gettime(ClockId::Monotonic)).expect("it is after the boot")
        });
        lab(&format!("login {desk}")).ok();
        watcher.join().expect("the desktop is given back")
    });
    stop_load.map(gleaner_e2e::Run::ok);
    let sessions = "$(loginctl list-sessions --no-legend | awk '{print $1}')";
    let stamps =
        on(desk, &format!("loginctl show-session --value -p TimestampMonotonic {sessions}")).ok();
    let started =
        stamps.lines().filter_map(|stamp| stamp.parse().ok()).max().expect("there is a session");
    done.checked_sub(Duration::from_micros(started)).expect("the job stopped before the login")
}

/// The anonymous and shared memory in use on the whole machine.
pub fn kibibytes_held() -> u64 {
    let info = fs::read_to_string("/proc/meminfo").expect("there is a /proc");
    let held =
        info.lines().filter(|line| line.starts_with("AnonPages:") || line.starts_with("Shmem:"));
    held.filter_map(|line| line.split_whitespace().nth(1)?.parse::<u64>().ok()).sum()
}
