//! Runs on the virtual desktop, and times key presses by the timestamps of that desktop's kernel.
//!
//! This program sleeps from the press until the job is frozen. Under emulation, polling would take CPU time from the agent.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader, Read},
    path::Path,
    time::Duration,
};

use crate::machine::processes;

/// The argument with which the benchmark's program becomes the witness.
pub const ARGUMENT: &str = "--witness";
pub const TRIES: usize = 100;
/// The line that the witness prints when it is ready for a key press.
pub const READY: &str = "ready";
pub const TRACING: &str = "/sys/kernel/tracing";
const KEYBOARD: &str = "/dev/input/by-path/platform-i8042-serio-0-event-kbd";

/// For each key, prints the microseconds until the freeze was ordered, and until it was complete.
pub fn run() {
    let (_, job) = processes("gleaner-pid1", "pod").pop().expect("a job is running");
    let mut keyboard = File::open(KEYBOARD).expect("there is a keyboard");
    let tracing = Path::new(TRACING);
    // With no leap seconds configured, TAI matches the clock that timestamps key presses.
    let settings = [
        ("trace_clock", "tai"),
        ("events/cgroup/cgroup_freeze/enable", "1"),
        ("events/cgroup/cgroup_notify_frozen/enable", "1"),
    ];
    for (file, value) in settings {
        fs::write(tracing.join(file), value).expect("the kernel can trace cgroups");
    }
    let trace = File::open(tracing.join("trace_pipe")).expect("the trace can be read");
    let mut trace = BufReader::new(trace).lines().map(|line| line.expect("it is text"));
    let mut next = |event: &str, value: &str| {
        let ending = format!("path={job}{value}");
        let line = trace.find(|line| line.contains(event) && line.ends_with(&ending));
        let line = line.expect("the trace has no end");
        let stamp = line.split_whitespace().find_map(|word| word.strip_suffix(':')?.parse().ok());
        Duration::from_secs_f64(stamp.expect("every event has a time"))
    };

    for _ in 0..TRIES {
        println!("{READY}");
        let stamps = [next("cgroup_freeze", ""), next("cgroup_notify_frozen", " val=1")];
        let pressed = next_press(&mut keyboard);
        let [ordered, frozen] =
            stamps.map(|stamp| stamp.checked_sub(pressed).expect("the key came first").as_micros());
        println!("{ordered} {frozen}");
        next("cgroup_notify_frozen", " val=0");
    }
}

fn next_press(keyboard: &mut File) -> Duration {
    const PRESS_OF_A: [u8; 8] = [1, 0, 30, 0, 1, 0, 0, 0];
    let mut event = [[0; 8]; 3];
    while event[2] != PRESS_OF_A {
        keyboard.read_exact(event.as_flattened_mut()).expect("the keyboard can be read");
    }
    let [seconds, microseconds, _] = event.map(u64::from_le_bytes);
    Duration::from_secs(seconds) + Duration::from_micros(microseconds)
}
