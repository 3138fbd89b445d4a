//! The program's exit code.

use std::io;

/// Exits with this code and prints nothing, because any message has been printed already.
#[derive(Debug, thiserror::Error)]
#[error("exit code {0}")]
pub struct Exit(pub i32);

impl Exit {
    pub fn with(code: i32) -> anyhow::Result<()> {
        if code == 0 { Ok(()) } else { Err(Self(code).into()) }
    }
}

/// Whether the error is a broken pipe, as when the output is piped into `head`.
pub fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
