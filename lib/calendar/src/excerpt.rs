//! A piece of untrusted input that is safe to show in a message.

use std::fmt;

const MOST_CHARACTERS: usize = 48;

/// Displays truncated, in quotes, and with control characters escaped.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Excerpt(String);

impl From<&str> for Excerpt {
    fn from(text: &str) -> Self {
        Self(gleaner_text::words::shortened(text, MOST_CHARACTERS))
    }
}

impl fmt::Display for Excerpt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.0)
    }
}
