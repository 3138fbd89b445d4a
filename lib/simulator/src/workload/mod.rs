//! Jobs, read from a log in the Standard Workload Format.

mod error;
mod line;

use std::io::{BufRead, BufReader, Read};

use flate2::read::MultiGzDecoder;
use gleaner_units::Instant;

pub use self::{error::WorkloadError, line::Job};
use self::{
    error::{Cause, MOST_BYTES, MOST_JOBS, MOST_LINE_BYTES, MOST_OTHER_LINES},
    line::{Line, Record},
};

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Workload {
    /// The moment that the log counts from.
    pub zero: Instant,
    /// In order of submission, then of the file.
    pub jobs: Vec<Job>,
    /// How many jobs were left out for having no run time, size or submit time.
    pub unusable: usize,
}

impl Workload {
    /// Reads a log, plain or gzipped.
    pub fn read(mut input: impl Read) -> Result<Self, WorkloadError> {
        // A pipe may deliver one byte at a time, so peeking into a buffer could miss the magic number.
        let mut magic = Vec::new();
        input.by_ref().take(2).read_to_end(&mut magic).map_err(|error| Cause::Io(error).at(1))?;
        let whole = magic.as_slice().chain(input);
        if magic == GZIP_MAGIC { read_lines(MultiGzDecoder::new(whole)) } else { read_lines(whole) }
    }
}

fn read_lines(input: impl Read) -> Result<Workload, WorkloadError> {
    let mut input = BufReader::new(gleaner_text::utf16_to_utf8(input));
    let (mut log, mut text) = (Log::default(), Vec::new());
    for line in 1.. {
        text.clear();
        let read = input.by_ref().take(MOST_LINE_BYTES as u64 + 1).read_until(b'\n', &mut text);
        if read.map_err(|error| Cause::from(error).at(line))? == 0 {
            break;
        }
        log.add(&text, line).map_err(|cause| cause.at(line))?;
    }
    log.finish()
}

/// What has been read so far.
#[derive(Default)]
struct Log {
    zero: Option<i64>,
    /// Submit times are still relative to time zero, because the header may come after the first jobs.
    jobs: Vec<Job>,
    /// Every job's number with its line, usable or not.
    numbers: Vec<(i64, usize)>,
    fields: Option<usize>,
    bytes: usize,
}

impl Log {
    fn add(&mut self, text: &[u8], line: usize) -> Result<(), Cause> {
        self.bytes += text.len();
        if text.len() > MOST_LINE_BYTES {
            return Err(Cause::LongLine);
        }
        match Line::read(gleaner_text::strip_bom(text), self.fields)? {
            Line::Other => {}
            Line::Zero(zero) if *self.zero.get_or_insert(zero) == zero => {}
            Line::Zero(_) => return Err(Cause::SecondZero),
            Line::Record(Record { number, fields, job }) => {
                self.fields = Some(fields);
                self.numbers.push((number, line));
                self.jobs.extend(job);
            }
        }
        let jobs = self.numbers.len();
        if jobs > MOST_JOBS || line - jobs > MOST_OTHER_LINES || self.bytes > MOST_BYTES {
            return Err(Cause::TooLarge);
        }
        Ok(())
    }

    fn finish(mut self) -> Result<Workload, WorkloadError> {
        self.numbers.sort_unstable();
        let repeats = self.numbers.windows(2).filter(|pair| pair[0].0 == pair[1].0);
        if let Some(&[(number, first), (_, again)]) = repeats.min_by_key(|pair| pair[1].1) {
            return Err(Cause::Repeated { number, first }.at(again));
        }
        let unusable = self.numbers.len() - self.jobs.len();
        if self.jobs.is_empty() {
            return Err(if unusable == 0 { Cause::NoJob } else { Cause::NoneUsable }.into());
        }
        let zero = self.zero.unwrap_or(0);
        for job in &mut self.jobs {
            job.submitted = Instant::from_unix(zero + job.submitted.as_unix());
        }
        self.jobs.sort_by_key(|job| job.submitted);
        Ok(Workload { zero: Instant::from_unix(zero), jobs: self.jobs, unusable })
    }
}
