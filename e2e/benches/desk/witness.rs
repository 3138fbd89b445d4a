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

/// A tracepoint's name, and what follows the cgroup's path in its line.
type Event = (&'static str, &'static str);
const FREEZE: Event = ("cgroup_freeze", "");
const UNFREEZE: Event = ("cgroup_unfreeze", "");
const FROZEN: Event = ("cgroup_notify_frozen", " val=1");
const THAWED: Event = ("cgroup_notify_frozen", " val=0");

/// For each key, prints the microseconds until the freeze was ordered, and until it was complete.
pub fn run() {
    let (_, job) = processes("gleaner-pid1", "pod").pop().expect("a job is running");
    let mut keyboard = File::open(KEYBOARD).expect("there is a keyboard");
    let tracing = Path::new(TRACING);
    // With no leap seconds configured, TAI matches the clock that timestamps key presses.
    let settings = [
        ("trace_clock", "tai"),
        ("events/cgroup/cgroup_freeze/enable", "1"),
        ("events/cgroup/cgroup_unfreeze/enable", "1"),
        ("events/cgroup/cgroup_notify_frozen/enable", "1"),
    ];
    for (file, value) in settings {
        fs::write(tracing.join(file), value).expect("the kernel can trace cgroups");
    }
    let trace = File::open(tracing.join("trace_pipe")).expect("the trace can be read");
    let mut trace = BufReader::new(trace).lines().map(|line| line.expect("it is text"));
    // Returns the time of the job's next event among `events`, and which event it was.
    let mut next = |events: &[Event]| {
        let is_in = |line: &str, (name, value): Event| {
            line.contains(name) && line.ends_with(&format!("path={job}{value}"))
        };
        let found =
            trace.find_map(|line| Some((*events.iter().find(|&&it| is_in(&line, it))?, line)));
        let (event, line) = found.expect("the trace has no end");
        let stamp = line.split_whitespace().find_map(|word| word.strip_suffix(':')?.parse().ok());
        (Duration::from_secs_f64(stamp.expect("every event has a time")), event)
    };

    for _ in 0..TRIES {
        println!("{READY}");
        let (ordered, _) = next(&[FREEZE]);
        // On an overloaded machine the pause can end before the freeze is complete. The whole pause then counts.
        let (frozen, event) = next(&[FROZEN, UNFREEZE]);
        let stamps = [ordered, frozen];
        let pressed = next_press(&mut keyboard);
        let [ordered, frozen] =
            stamps.map(|stamp| stamp.checked_sub(pressed).expect("the key came first").as_micros());
        println!("{ordered} {frozen}");
        if event == FROZEN {
            next(&[THAWED]);
        }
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
