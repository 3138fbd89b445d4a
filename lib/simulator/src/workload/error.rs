//! Why a workload is refused.

use std::io;

use gleaner_calendar::Excerpt;

pub(super) const MOST_JOBS: usize = 5_000_000;
pub(super) const MOST_OTHER_LINES: usize = 1_000_000;
pub(super) const MOST_LINE_BYTES: usize = 64 << 10;
/// Counted after unpacking, since a small file can unpack to any size.
pub(super) const MOST_BYTES: usize = 1 << 30;

pub type WorkloadError = gleaner_text::LineError<Cause>;

#[derive(Debug, thiserror::Error)]
pub enum Cause {
    #[error("cannot read the file: {0}")]
    Io(io::Error),
    #[error("the gzip stream is cut off; copy the file again")]
    CutStream,
    #[error("the file is cut off in the middle of this line; copy it again, or remove the line")]
    CutLine,
    #[error(
        "the line has a carriage return without a line feed; save the file with LF or CRLF line ends"
    )]
    CarriageReturn,
    #[error("a job has {expected} fields, but this line has {found}; correct or remove it")]
    Fields { found: usize, expected: usize },
    #[error(
        "field {0} is {1}, not a number; in the Standard Workload Format a job is numbers \
         between spaces, and a comment starts with ;"
    )]
    NotNumber(usize, Excerpt),
    #[error("field {field} is {value}, beyond the limit of {most}; write -1 if it is unknown")]
    OutOfRange { field: usize, value: Excerpt, most: i64 },
    #[error("UnixStartTime is {0}; write it in seconds since 1970, such as 1767571200")]
    Zero(Excerpt),
    #[error(
        "UnixStartTime differs from an earlier one; count the times of all jobs from the same start"
    )]
    SecondZero,
    #[error("job {number} is also on line {first}; give each job one line and its own number")]
    Repeated { number: i64, first: usize },
    #[error("the line is longer than {} KiB; is this a workload?", MOST_LINE_BYTES >> 10)]
    LongLine,
    #[error(
        "a workload holds at most {MOST_JOBS} jobs, {MOST_OTHER_LINES} other lines and {} GiB; \
         simulate a part of it",
        MOST_BYTES >> 30
    )]
    TooLarge,
    #[error("the file holds no job")]
    NoJob,
    #[error("no job has a submit time (field 2), a run time (field 4) and a size (field 8 or 5)")]
    NoneUsable,
}

impl Cause {
    pub fn at(self, line: usize) -> WorkloadError {
        WorkloadError { line: Some(line), cause: self }
    }
}

impl From<io::Error> for Cause {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::UnexpectedEof { Self::CutStream } else { Self::Io(error) }
    }
}
