//! From a key press to the job being frozen, on the virtual desktop, with HTCondor beside it.

use std::{
    env,
    fs::{self, File},
    io::{BufRead, BufReader, Read},
    thread,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use gleaner_e2e::{Campus, VM, condor, monitor, on, only};
use serde_json::json;

use crate::{
    machine::{Container, SPIN, occupy, watch_until},
    table,
};

/// The argument with which this program runs on the virtual desktop.
pub const WITNESS: &str = "--witness";
const TRIES: usize = 100;
const KEYBOARD: &str = "/dev/input/by-path/platform-i8042-serio-0-event-kbd";

pub fn to_frozen() {
    let campus = Campus::enter_with_vm();
    let program = fs::read(env::current_exe().expect("it has a path")).expect("it can be read");
    on(VM, "cat >/tmp/bench; chmod +x /tmp/bench").raw_input(program).ok();
    campus
        .script("spinner", json!({"placement": only(&[VM])}), &format!("echo up; {SPIN}"))
        .prints("up");
    campus.afterwards(condor("down"));
    condor("up").ok();
    let peer = condor("job").ok();

    table::heading("From a key press to the job stopped, in ms");
    for is_busy in [false, true] {
        // The virtual desktop's cores are the machine's, so its owner is HTCondor's too.
        let calm = is_busy.then(|| occupy(&campus, VM));
        let (ours, theirs) = thread::scope(|threads| {
            let (ours, mut theirs) = (threads.spawn(press_keys), Vec::new());
            while !ours.is_finished() {
                theirs.push(press_condors_key(&peer, theirs.len()));
            }
            (ours.join().expect("every key freezes the job"), theirs)
        });
        calm.map(gleaner_e2e::Run::ok);
        let condition = table::condition(is_busy);
        table::row(&format!("Gleaner, {condition}"), ours, Some(Duration::from_millis(50)));
        table::row(&format!("HTCondor, {condition}"), theirs, None);
    }
}

fn press_keys() -> Vec<Duration> {
    let mut witness = on(VM, &format!("/tmp/bench {WITNESS}")).spawn();
    let mut times = Vec::new();
    for line in BufReader::new(witness.stdout.take().expect("it was piped")).lines() {
        match line.expect("it prints text").parse() {
            Ok(microseconds) => times.push(Duration::from_micros(microseconds)),
            Err(_) => drop(monitor("sendkey a 1")),
        }
    }
    let output = witness.wait_with_output().expect("it was started");
    assert_eq!(times.len(), TRIES, "{}", String::from_utf8_lossy(&output.stderr));
    times
}

/// Asks for a key whenever the job runs, and times the freeze from the kernel's own stamp on the press.
pub fn witness() {
    const PRESS: [u8; 8] = [1, 0, 30, 0, 1, 0, 0, 0];
    let (mut keyboard, job) =
        (File::open(KEYBOARD).expect("there is a keyboard"), Container::find("pod"));
    for _ in 0..TRIES {
        while job.has_stopped() {
            thread::sleep(Duration::from_millis(100));
        }
        println!("ready");
        let mut event = [[0; 8]; 3];
        while event[2] != PRESS {
            keyboard.read_exact(event.as_flattened_mut()).expect("the keyboard can be read");
        }
        let [seconds, microseconds, _] = event.map(u64::from_le_bytes);
        watch_until("the job is frozen", || job.has_stopped());
        let pressed = Duration::from_secs(seconds) + Duration::from_micros(microseconds);
        println!("{}", since(pressed).as_micros());
    }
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
    // It looks every 5 s, and has just looked. The presses are spread evenly over that time.
    thread::sleep(Duration::from_millis(round as u64 * 3090 % 5000));
    let pressed =
        Duration::from_secs_f64(condor("press").ok().parse().expect("it prints the time"));
    wait(true);
    since(pressed)
}

fn since(time: Duration) -> Duration {
    SystemTime::now().duration_since(UNIX_EPOCH + time).expect("it has passed")
}
