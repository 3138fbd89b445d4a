//! The bound on the time and memory that one calendar may take.
//!
//! The size limit bounds all work that is linear in the file's size. Work that can grow faster is charged to this budget. Steps
//! are counted, not timed, so a calendar is accepted or rejected alike on every machine.

use std::cell::Cell;

use super::{
    CalendarError,
    error::{Cause, WORK_LIMIT},
};

/// The kinds of work, each with its cost in steps. The cost includes any memory that the work keeps.
#[derive(Clone, Copy)]
pub(super) enum Work {
    /// Testing a day, a time of day or a position against a rule.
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
    /// Charges for `count` pieces of work, and fails with an error at `line` once the budget is exceeded.
    pub fn spend(&self, work: Work, count: usize, line: usize) -> Result<(), CalendarError> {
        self.spent.set(self.spent.get().saturating_add(count.saturating_mul(work as usize)));
        if self.spent.get() > WORK_LIMIT { Err(Cause::TooMuchWork.on(line)) } else { Ok(()) }
    }
}
