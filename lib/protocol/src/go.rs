//! How a desktop's agent tells a launcher that job code may run.
//!
//! It sends a signal, which needs no network and which a job cannot forge: only
//! one from outside the container's PID namespace arrives with a sender of 0.
//! The agent repeats it, so that job code stops when the agent does.

use std::{ffi::CStr, time::Duration};

use rustix::process::Signal;

pub const SIGNAL: Signal = Signal::USR1;

/// Takes the go back at once, as an agent does when it is stopped.
pub const HOLD: Signal = Signal::USR2;

/// The process name that a launcher takes once it listens for the signal.
pub const LISTENER: &CStr = c"gleaner-pid1";

/// How often the agent repeats the signal.
pub const INTERVAL: Duration = Duration::from_secs(2);

/// How long one signal is good for.
pub const LIFETIME: Duration = Duration::from_secs(6);

/// How long a stopped job keeps its memory while its agent is away.
pub const ABSENCE_LIMIT: Duration = Duration::from_mins(5);
