//! An error in a file, with the line on which it was found.

use std::fmt;

/// The message begins with the line number, if there is one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LineError<Cause> {
    pub line: Option<usize>,
    pub cause: Cause,
}

impl<Cause> From<Cause> for LineError<Cause> {
    fn from(cause: Cause) -> Self {
        Self { line: None, cause }
    }
}

impl<Cause: fmt::Display> fmt::Display for LineError<Cause> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(line) = self.line {
            write!(f, "line {line}: ")?;
        }
        self.cause.fmt(f)
    }
}

impl<Cause: std::error::Error> std::error::Error for LineError<Cause> {}
