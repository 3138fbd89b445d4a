//! Controls the user's terminal during a remote shell.

use std::io::{self, IsTerminal};

use kube::api::TerminalSize;
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetwinsize, tcsetattr};

/// Keeps the terminal in raw mode until dropped, so that every key goes to the remote shell.
pub struct Raw(Termios);

impl Raw {
    /// Enters raw mode. Returns `None` if standard input or output is not a terminal.
    pub fn begin() -> io::Result<Option<Self>> {
        if !is_interactive() {
            return Ok(None);
        }
        let before = tcgetattr(io::stdin())?;
        let mut raw = before.clone();
        raw.make_raw();
        tcsetattr(io::stdin(), OptionalActions::Now, &raw)?;
        Ok(Some(Self(before)))
    }
}

impl Drop for Raw {
    fn drop(&mut self) {
        tcsetattr(io::stdin(), OptionalActions::Drain, &self.0).ok();
    }
}

pub fn is_interactive() -> bool {
    io::stdin().is_terminal() && io::stdout().is_terminal()
}

pub fn size() -> Option<TerminalSize> {
    tcgetwinsize(io::stdout())
        .ok()
        .map(|size| TerminalSize { width: size.ws_col, height: size.ws_row })
}
