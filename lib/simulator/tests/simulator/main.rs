//! The simulator's readers and writers, through their public interface.

#![cfg(test)]

mod foresight;
mod logins;
mod outcome;
mod progress;
mod samples;
mod shares;
mod workload;

use gleaner_units::{Instant, Span};

fn span(from: i64, until: i64) -> Span {
    Span { from: Instant::from_unix(from), until: Instant::from_unix(until) }
}
