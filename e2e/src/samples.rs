//! Times and bytes for tests to use.

use jiff::{SignedDuration, Timestamp, Unit};
use serde_json::{Value, json};

/// The time `seconds` from now, in whole seconds.
pub fn after(seconds: i64) -> Timestamp {
    Timestamp::from_second(Timestamp::now().as_second() + seconds).expect("it is near the present")
}

/// A daily period of three hours that begins on a whole minute two hours from now. Returns the period and its next start.
pub fn night() -> (Value, Timestamp) {
    let dusk = after(2 * 3600).round(Unit::Minute).expect("it is near the present");
    let clock = |hours| (dusk + SignedDuration::from_hours(hours)).strftime("%R").to_string();
    (json!([{"from": clock(0), "to": clock(3)}]), dusk)
}

/// Random bytes, so that no two chunks are equal. The same size always gives the same bytes.
pub fn noise(mebibytes: usize) -> Vec<u8> {
    let mut bytes = vec![0; mebibytes << 20];
    fastrand::Rng::with_seed(mebibytes as u64).fill(&mut bytes);
    bytes
}
