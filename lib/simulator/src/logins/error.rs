//! Why a file of logins is refused.

use gleaner_calendar::Excerpt;

/// The most bytes that a file of logins may have.
pub const LOGINS_LIMIT: usize = 128 << 20;
pub(super) const MOST_DESKTOPS: usize = 100_000;
pub(super) const MOST_NAME_BYTES: usize = 253;
/// How many lines are searched for the header.
pub(super) const MOST_TITLE_LINES: usize = 100;

pub type LoginsError = gleaner_text::LineError<Cause>;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Cause {
    #[error("the file is larger than {} MiB; export fewer weeks or columns", LOGINS_LIMIT >> 20)]
    TooLarge,
    #[error("the file names more than {MOST_DESKTOPS} desktops; export fewer rooms")]
    TooManyDesktops,
    #[error(
        "none of the first {MOST_TITLE_LINES} lines names the columns host, login and logout; \
         save the sheet as CSV in UTF-8, with such a header"
    )]
    NoHeader,
    #[error("{}", gleaner_text::NOT_UTF8)]
    NotUtf8,
    #[error("the header has no column {0}; add it, or rename the one that holds it")]
    NoColumn(&'static str),
    #[error("more than one column could be {0}; give that name to exactly one")]
    TwoColumns(&'static str),
    #[error("the file has a header but no session")]
    NoSession,
    #[error("a quotation mark opens here and is never closed; close or remove it")]
    OpenQuote,
    #[error("{0} is empty; fill it in, or remove the row")]
    Empty(&'static str),
    #[error("{0} {1} has control characters or more than {MOST_NAME_BYTES} bytes; rename it")]
    Name(&'static str, Excerpt),
    #[error("{column} {value} {fault}")]
    Time { column: &'static str, value: Excerpt, fault: Fault },
    #[error("logout {logout} is before login {login}; correct or remove the row")]
    Backwards { login: Excerpt, logout: Excerpt },
    #[error("{host} is in room {room}, but in {first} on line {line}; give it one room")]
    TwoRooms { host: Excerpt, room: Excerpt, first: Excerpt, line: usize },
}

/// What is wrong with a time.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("is not a date and time; write it like 2026-01-05 09:30 or 2026-01-05T09:30:00+01:00")]
    Spelling,
    #[error("is a bare number; format the column as a date and time, and export it again")]
    Number,
    #[error("is on a day that does not exist; correct it")]
    NoSuchDay,
    #[error("is not in the years 1971 to 2199; correct or remove the row")]
    Year,
    #[error(
        "may have the day or the month first, and no date in the file shows which; \
         pass --dates day-first or --dates month-first"
    )]
    EitherOrder,
    #[error("has day and month the other way round from --dates; correct one of them")]
    AgainstFlag,
    #[error("has day and month the other way round from line {0}; write all dates one way")]
    AgainstLine(usize),
    #[error("is skipped when the clocks go forward; check --zone, or add an offset such as +01:00")]
    Skipped,
    #[error("occurs twice when the clocks go back; add its offset, such as +01:00")]
    Repeated,
}

impl Cause {
    pub fn at(self, line: usize) -> LoginsError {
        LoginsError { line: Some(line), cause: self }
    }
}
