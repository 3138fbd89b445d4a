//! Waiting for a condition that no watch reports, such as a process on a desktop.
//!
//! For anything in the API server, use [`crate::objects`].

use std::{
    env, thread,
    time::{Duration, Instant},
};

/// The pause between two checks is this many times as long as a check took. Checking more
/// often would take the machine's few cores from what is checked.
const PAUSE: u32 = 4;
const SHORTEST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// How long any one wait may take.
pub(crate) fn limit() -> Duration {
    let seconds = env::var("LAB_TIMEOUT").ok().and_then(|text| text.parse().ok());
    Duration::from_secs(seconds.unwrap_or(180))
}

/// The beginning of the message for a wait that has timed out.
pub(crate) fn gave_up() -> String {
    format!("gave up after {:?} (LAB_TIMEOUT)", limit())
}

#[track_caller]
pub fn eventually_some<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + limit();
    loop {
        let began = Instant::now();
        if let Some(found) = check() {
            return found;
        }
        assert!(Instant::now() < deadline, "{} waiting until {what}", gave_up());
        thread::sleep((began.elapsed() * PAUSE).clamp(SHORTEST_PAUSE, LONGEST_PAUSE));
    }
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    eventually_some(what, || holds().then_some(()));
}
