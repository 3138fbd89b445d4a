//! How a desktop's agent tells a launcher that job code may run.
//!
//! The agent sends a signal, called the go. A signal needs no network, and a job cannot forge it, because only a signal from
//! outside the container's PID namespace has a sender PID of 0. The agent repeats the signal, so that job code stops when the
//! agent does.

use std::{ffi::CStr, time::Duration};

use rustix::process::Signal;

pub const SIGNAL: Signal = Signal::USR1;

/// Revokes the go at once. An agent sends this signal when it is stopped.
pub const HOLD: Signal = Signal::USR2;

/// The process name that a launcher takes once it listens for the signal.
pub const LISTENER: &CStr = c"gleaner-pid1";

/// How often the agent repeats the signal.
pub const INTERVAL: Duration = Duration::from_secs(2);

/// How long one signal stays valid.
pub const LIFETIME: Duration = Duration::from_secs(6);

/// How long a stopped job keeps its memory while its agent is away.
pub const ABSENCE_LIMIT: Duration = Duration::from_mins(5);
