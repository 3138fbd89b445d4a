//! Measures how a login frees a desktop whose job is waiting for its shared directory.

use std::time::Duration;

use gleaner_e2e::{Campus, DESKS, eventually, job_processes, lab, on, only};
use serde_json::json;

use crate::{
    login::{FILL, kibibytes_held, login},
    machine::Container,
    table,
};

const STOP_TRIES: u32 = 25;
const MEMORY_TRIES: u32 = 5;
/// Each host rewrites a file, and reads the other host's. On a slow link, all four programs wait nearly all the time.
const BUSY: &str =
    "while :; do dd if=/dev/zero of=$(hostname) bs=1M count=4 conv=fsync 2>/dev/null; done &
    while :; do cat host-* >/dev/null 2>&1; done &";

pub fn give_back() {
    table::heading("From a login, while both hosts wait for shared files, in ms");
    for (host, name) in ["the first host", "the other host"].into_iter().enumerate() {
        let stops = measure(host, STOP_TRIES, "", |desk| {
            let container = Container::find(&format!("/{desk}/"));
            move || container.has_stopped()
        });
        table::row(&format!("Frozen or dead, on {name}"), stops, Some(Duration::from_millis(50)));
        let fill = format!(
            "gleaner-rsh host-{host} '{FILL}' | {{ grep -q full; touch full; sleep 1000; }} & until [ -e full ]; do sleep 0.1; done"
        );
        let frees = measure(host, MEMORY_TRIES, &fill, |_| {
            let empty = kibibytes_held() - (2 << 20) * 98 / 100;
            move || kibibytes_held() <= empty
        });
        table::row(&format!("2 GiB freed, on {name}"), frees, Some(Duration::from_secs(2)));
    }
}

/// Logs in on the job's host with this index, once in each attempt. `prepare` is the start of the job's script.
fn measure<Done: Fn() -> bool + Send>(
    host: usize,
    tries: u32,
    prepare: &str,
    condition: impl Fn(&str) -> Done,
) -> Vec<Duration> {
    let campus = Campus::exclusive();
    campus.afterwards(lab("shape off"));
    lab("shape 100").ok();
    let script = format!(
        "{prepare}\ngleaner-rsh host-1 '{BUSY} wait' & {BUSY} until [ -s host-1 ]; do sleep 0.1; done; sleep 1; echo busy $GLEANER_ATTEMPT.; wait"
    );
    let job =
        campus.script("blocked", json!({"hosts": 2, "placement": only(&DESKS[..2])}), &script);
    let time = |attempt| {
        let desk = &job.runs(attempt)[host];
        job.prints(&format!("busy {attempt}."));
        let time = login(&campus, desk, false, condition(desk));
        let traces = "pgrep -x gleaner-setup || true; grep -s '^gleaner .* fuse' /proc/[0-9]*/mounts || true";
        eventually("no process or mount is left", || {
            job_processes(desk).is_empty() && on(desk, traces).ok().is_empty()
        });
        lab(&format!("logout {desk}")).ok();
        time
    };
    (1..=tries).map(time).collect()
}
