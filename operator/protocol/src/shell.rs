//! What the hosts of one attempt say to each other: a greeting, a pulse, or a remote shell.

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
    Refused {
        why: String,
    },
}
