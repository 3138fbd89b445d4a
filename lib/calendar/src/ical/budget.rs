//! The bound on the time and memory that one calendar may take.
//!
//! The size limit bounds whatever grows in step with the file. Whatever can
//! outgrow it is paid for here. Steps are counted, not timed, so a calendar
//! fares the same on every machine.

use std::cell::Cell;

use super::{CalendarError, error::Cause};

/// The most steps that a calendar may take: a second or two of work.
pub const WORK_LIMIT: usize = 100_000_000;

/// The kinds of work, each with its price in steps. Those that leave something
/// in memory are priced for that too.
#[derive(Clone, Copy)]
pub(super) enum Work {
    /// Trying a day, a time of day or a position against a rule.
    Candidate = 1,
    /// Visiting one of a rule's weeks, months or other periods.
    Period = 4,
    /// Placing an occurrence in time.
    Occurrence = 20,
    /// Keeping a rule, a zone or the name of a room.
    Definition = 200,
}

#[derive(Default)]
pub(super) struct Budget {
    spent: Cell<usize>,
}

impl Budget {
    /// Pays for `count` pieces of work that a line asks for.
    pub fn spend(&self, work: Work, count: usize, line: usize) -> Result<(), CalendarError> {
        self.spent.set(self.spent.get().saturating_add(count.saturating_mul(work as usize)));
        if self.spent.get() > WORK_LIMIT { Err(Cause::TooMuchWork.on(line)) } else { Ok(()) }
    }
}
