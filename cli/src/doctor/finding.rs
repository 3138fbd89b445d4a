//! The result of one check.

use std::fmt::Display;

use serde::Serialize;

#[derive(Debug, Serialize)]
pub struct Finding {
    pub check: &'static str,
    pub verdict: Verdict,
    pub message: String,
    /// Empty if there is nothing to fix.
    pub remedy: String,
}

impl Finding {
    pub fn ok(check: &'static str, message: impl Display) -> Self {
        Self::new(Verdict::Ok, check, message, "")
    }

    pub fn warning(check: &'static str, message: impl Display, remedy: impl Display) -> Self {
        Self::new(Verdict::Warning, check, message, remedy)
    }

    pub fn fault(check: &'static str, message: impl Display, remedy: impl Display) -> Self {
        Self::new(Verdict::Fault, check, message, remedy)
    }

    fn new(
        verdict: Verdict,
        check: &'static str,
        message: impl Display,
        remedy: impl Display,
    ) -> Self {
        Self { check, verdict, message: message.to_string(), remedy: remedy.to_string() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Verdict {
    Ok,
    Warning,
    Fault,
}
