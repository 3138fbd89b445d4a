//! Why a calendar cannot be read, and where.

use crate::excerpt::Excerpt;

/// The most bytes that a calendar may have.
pub const SIZE_LIMIT: usize = 16 << 20;
/// The most steps that a calendar may take: a second or two of work.
pub const WORK_LIMIT: usize = 100_000_000;

/// Why a calendar cannot be read.
pub type CalendarError = gleaner_text::LineError<Cause>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Cause {
    #[error("the calendar is larger than the limit of {} MiB", SIZE_LIMIT >> 20)]
    TooLarge,
    #[error(
        "expanding the calendar exceeds the limit of {} million steps; \
         look for a rule that repeats very often",
        WORK_LIMIT / 1_000_000
    )]
    TooMuchWork,
    #[error("the file is empty; a calendar begins with BEGIN:VCALENDAR")]
    Empty,
    #[error("{0} is not iCalendar, which begins with BEGIN:VCALENDAR")]
    NotACalendar(Excerpt),
    #[error("the file is cut short: {0} on line {1} has no END")]
    Truncated(Excerpt, usize),
    #[error("{found} does not belong inside {open} of line {line}")]
    Misplaced { found: Excerpt, open: Excerpt, line: usize },
    #[error("{0} is not {1}")]
    Malformed(Excerpt, &'static str),
    #[error("{0} has no {1}")]
    Missing(&'static str, &'static str),
    #[error("{0} is given twice")]
    Repeated(&'static str),
    #[error("{0} is not an IANA or Windows time zone, and no VTIMEZONE defines it")]
    UnknownZone(Excerpt),
    #[error("the event ends before it starts")]
    Backwards,
    #[error("{0} in the RRULE is not {1}")]
    BadRule(Excerpt, &'static str),
    #[error("EXRULE is not supported; list the dates in EXDATE")]
    ExceptionRule,
    #[error("{}", gleaner_text::NOT_UTF8)]
    NotUtf8,
}

impl Cause {
    pub fn on(self, line: usize) -> CalendarError {
        CalendarError { line: Some(line), cause: self }
    }
}
