//! What the hosts of one attempt say to each other: a greeting, a pulse, a remote shell, a capture or a copy.

use std::{ffi::OsString, path::PathBuf};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

/// The port on which every launcher listens, in its own pod. It lies below the
/// kernel's ephemeral ports, and MPI's search for a free port passes over it.
pub const PORT: u16 = 7476;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Call {
    Greet,
    /// From the first host, again and again: whether job code may run on all hosts.
    Pulse {
        run: bool,
    },
    Run(Script),
    Stdin(Bytes),
    StdinClosed,
    /// The rest of the connection carries [`crate::files`].
    Files,
    /// Copy what these patterns match in the working directory of the host with this index.
    /// With none, what has changed there and has not been copied to or from it since.
    Sync {
        from: usize,
        patterns: Vec<String>,
        keep: Keep,
    },
    /// From the first host. The first of these on a connection begins a capture, and sends the job its signal.
    Capture(CaptureStep),
}

/// Which of the receiver's files a copy leaves as they are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Keep {
    Nothing,
    Newer,
    /// Those with changes that no other host has seen.
    News,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CaptureStep {
    /// Let the job run, and look at its files.
    Look,
    /// Wait no more for the files that have been open at every look, and look.
    Overlook,
    /// Stop it, and look.
    Stop,
    /// Copy its files, let it go on, and store them as the checkpoint of this number.
    Take { number: u32 },
}

/// How a host's files for a checkpoint stand. Those that stay open for good, as logs do, count only as changes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Look {
    /// Whether any differs from the last checkpoint.
    pub has_changes: bool,
    /// Whether any is open for writing, or has only just been written at the signal.
    pub is_writing: bool,
    /// Whether any has been open at every look, and is still waited for.
    pub is_held_open: bool,
    /// If the signal has reached a process here, whether any has been written since.
    pub has_answered: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Script {
    /// For `/bin/sh -c`.
    pub text: OsString,
    pub directory: Option<PathBuf>,
    /// How the caller's environment differs from the one that its host began
    /// with; no value means unset. What differs between hosts stays each one's own.
    pub environment: Vec<(OsString, Option<OsString>)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Answer {
    Greeted,
    /// Whether this host has its agent's go.
    Pulse {
        cleared: bool,
    },
    Stdout(Bytes),
    Stderr(Bytes),
    Exited {
        code: u8,
    },
    /// With the patterns that matched nothing.
    Synced {
        unmatched: Vec<String>,
    },
    Looked(Look),
    Stored,
    Refused {
        why: String,
    },
}
