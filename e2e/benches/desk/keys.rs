//! Measures the time from a key press on the virtual desktop until the job is frozen, and compares it with HTCondor.

use std::{
    env, fs,
    io::{self, BufRead, BufReader, Write},
    net::Shutdown,
    os::unix::net::UnixStream,
    thread,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use gleaner_e2e::{Campus, VM, condor, on, only};
use serde_json::json;

use crate::{
    machine::{SPIN, occupy},
    table::{self, spread},
    witness,
};

const GOAL: Option<Duration> = Some(Duration::from_millis(50));
const MONITOR: &str = "/var/lib/gleaner-lab/admin/vm-monitor";

pub fn to_frozen() {
    let campus = Campus::exclusive_with_vm();
    let program = fs::read(env::current_exe().expect("it has a path")).expect("it can be read");
    on(VM, "cat >/tmp/bench; chmod +x /tmp/bench").raw_input(program).ok();
    on(VM, &format!("mountpoint -q {0} || mount -t tracefs none {0}", witness::TRACING)).ok();
    campus
        .script("spinner", json!({"placement": only(&[VM])}), &format!("echo up; {SPIN}"))
        .prints("up");
    campus.afterwards(condor("down"));
    condor("up").ok();
    let peer = condor("job").ok();

    table::heading("From a key press to the job stopped, in ms");
    for is_busy in [false, true] {
        // The virtual desktop runs on the machine's cores, so its busy owner slows HTCondor down too.
        let stop_load = is_busy.then(|| occupy(&campus, VM));
        let (ours, theirs) = thread::scope(|threads| {
            let (ours, mut theirs) = (threads.spawn(press_keys), Vec::new());
            while !ours.is_finished() {
                theirs.push(press_condors_key(&peer, theirs.len()));
            }
            (ours.join().expect("every key freezes the job"), theirs)
        });
        stop_load.map(gleaner_e2e::Run::ok);
        let condition = table::condition(is_busy);
        let (ordered, frozen) = ours;
        table::row(&format!("Gleaner, {condition}: ordered"), ordered, GOAL);
        table::row(&format!("Gleaner, {condition}: complete"), frozen, GOAL);
        table::row(&format!("HTCondor, {condition}"), theirs, None);
    }
}

/// Returns, for each key press, the time until the freeze is ordered and the time until it is complete.
fn press_keys() -> (Vec<Duration>, Vec<Duration>) {
    let mut witness = on(VM, &format!("/tmp/bench {}", witness::ARGUMENT)).spawn();
    let mut times = Vec::new();
    for line in BufReader::new(witness.stdout.take().expect("it was piped")).lines() {
        let line = line.expect("it prints text");
        if line == witness::READY {
            // The job has just thawed. The presses are spread over the second that follows.
            thread::sleep(spread(times.len(), 1000));
            press_key().expect("QEMU's monitor answers");
        } else {
            let time = |text: &str| Duration::from_micros(text.parse().expect("it is a number"));
            let (ordered, frozen) = line.split_once(' ').expect("it prints two times");
            times.push((time(ordered), time(frozen)));
        }
    }
    let output = witness.wait_with_output().expect("it was started");
    assert_eq!(times.len(), witness::TRIES, "{}", String::from_utf8_lossy(&output.stderr));
    times.into_iter().unzip()
}

/// Writes to QEMU's monitor directly, because the lab's script would still be using a core when the key arrives.
fn press_key() -> io::Result<u64> {
    let mut monitor = UnixStream::connect(MONITOR)?;
    monitor.write_all(b"sendkey a 1\n")?;
    monitor.shutdown(Shutdown::Write)?;
    io::copy(&mut monitor, &mut io::sink())
}

fn press_condors_key(job: &str, round: usize) -> Duration {
    let is_stopped =
        || fs::read_to_string(format!("/proc/{job}/stat")).expect("its job lives").contains(") T ");
    let wait = |stopped| {
        while is_stopped() != stopped {
            thread::sleep(Duration::from_millis(10));
        }
    };
    wait(false);
    // HTCondor polls every 5 s, and has just polled. The presses are spread evenly over that interval.
    thread::sleep(spread(round, 5000));
    let pressed =
        Duration::from_secs_f64(condor("press").ok().parse().expect("it prints the time"));
    wait(true);
    since(pressed)
}

fn since(time: Duration) -> Duration {
    SystemTime::now().duration_since(UNIX_EPOCH + time).expect("it has passed")
}
