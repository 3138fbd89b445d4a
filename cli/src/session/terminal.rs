//! The user's terminal, while another machine's shell has it.

use std::io::{self, IsTerminal};

use kube::api::TerminalSize;
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetwinsize, tcsetattr};

/// Every key goes to the other side, until this is dropped.
pub struct Raw(Termios);

impl Raw {
    /// Unless the input or the output is no terminal.
    pub fn begin() -> io::Result<Option<Self>> {
        if !is_there() {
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

pub fn is_there() -> bool {
    io::stdin().is_terminal() && io::stdout().is_terminal()
}

pub fn size() -> Option<TerminalSize> {
    tcgetwinsize(io::stdout())
        .ok()
        .map(|size| TerminalSize { width: size.ws_col, height: size.ws_row })
}
