//! One line of a workload: a comment, the header's time zero, or a job.

use gleaner_calendar::Excerpt;
use gleaner_units::{Duration, Instant};

use super::error::Cause;

const FIELDS: usize = 18;
/// Three centuries of seconds: room for a Unix time, and for the 2^32 - 1 that
/// some schedulers write for "unlimited".
const MOST_AMOUNT: i64 = 10_000_000_000;
const MOST_OTHER: i64 = 1_000_000_000_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Job {
    pub number: i64,
    pub user: i64,
    pub submitted: Instant,
    pub hosts: usize,
    pub walltime: Duration,
    /// Never more than the walltime, where the job would be killed.
    pub run_time: Duration,
}

pub(super) enum Line {
    Zero(i64),
    Record(Record),
    Other,
}

pub(super) struct Record {
    pub number: i64,
    pub fields: usize,
    /// `None` if the job cannot be run.
    pub job: Option<Job>,
}

impl Line {
    /// Parses one line of an SWF log. `text` includes the line ending. `expected` is the number of fields in earlier records.
    pub fn read(text: &[u8], expected: Option<usize>) -> Result<Self, Cause> {
        let is_ended = matches!(text.last(), None | Some(b'\n' | b'\r'));
        match text.trim_ascii() {
            // Logs pad their columns with spaces, so a blank unterminated line is a job truncated before its number.
            [] if !is_ended => Err(Cause::CutLine),
            [] => Ok(Self::Other),
            [b';', comment @ ..] => read_comment(comment),
            fields => match read_record(fields, expected) {
                Err(Cause::Fields { found, expected }) if !is_ended && found < expected => {
                    Err(Cause::CutLine)
                }
                Err(_) if !is_ended && fields.ends_with(b"-") => Err(Cause::CutLine),
                record => record.map(Self::Record),
            },
        }
    }
}

fn read_comment(comment: &[u8]) -> Result<Line, Cause> {
    // The line after a lone carriage return would be lost as part of the comment.
    if comment.contains(&b'\r') {
        return Err(Cause::CarriageReturn);
    }
    let mut parts = comment.splitn(2, |&byte| byte == b':').map(<[u8]>::trim_ascii);
    match (parts.next(), parts.next()) {
        (Some(key), Some(value)) if key.eq_ignore_ascii_case(b"UnixStartTime") => {
            let zero = whole_part(value).filter(|zero| zero.abs() <= MOST_AMOUNT);
            zero.map(Line::Zero).ok_or_else(|| Cause::Zero(excerpt(value)))
        }
        _ => Ok(Line::Other),
    }
}

fn read_record(text: &[u8], expected: Option<usize>) -> Result<Record, Cause> {
    let (mut values, mut found) = ([0; FIELDS], 0);
    for word in text.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()) {
        found += 1;
        let value = whole_part(word).ok_or_else(|| Cause::NotNumber(found, excerpt(word)))?;
        let most = match found {
            2 | 4 | 5 | 8 | 9 => MOST_AMOUNT,
            1 | 12 => MOST_OTHER,
            _ => continue,
        };
        if value.abs() > most {
            return Err(Cause::OutOfRange { field: found, value: excerpt(word), most });
        }
        values[found - 1] = value;
    }
    // Some logs add fields of their own, but then to every job.
    let expected = expected.unwrap_or(found.max(FIELDS));
    if found != expected {
        return Err(Cause::Fields { found, expected });
    }
    Ok(Record { number: values[0], fields: found, job: job(values) })
}

fn job(values: [i64; FIELDS]) -> Option<Job> {
    let [number, submitted, _, ran, allocated, _, _, requested, asked, _, _, user, ..] = values;
    let known = |value: i64| u64::try_from(value).ok().filter(|&value| value > 0);
    let ran = known(ran)?;
    let walltime = known(asked).unwrap_or(ran);
    (submitted >= 0).then_some(Job {
        number,
        user,
        submitted: Instant::from_unix(submitted),
        hosts: known(requested).or(known(allocated))?.try_into().ok()?,
        walltime: Duration::from_secs(walltime),
        run_time: Duration::from_secs(ran.min(walltime)),
    })
}

#[expect(
    clippy::cast_possible_truncation,
    reason = "fractions are dropped, and the cast saturates"
)]
fn whole_part(word: &[u8]) -> Option<i64> {
    let word = str::from_utf8(word).ok()?;
    let fractional = || word.parse().ok().filter(|value: &f64| value.is_finite());
    let value: i64 = word.parse().ok().or_else(|| Some(fractional()? as i64))?;
    // `i64::MIN` has no absolute value.
    Some(value.max(-i64::MAX))
}

fn excerpt(word: &[u8]) -> Excerpt {
    String::from_utf8_lossy(word).as_ref().into()
}
