//! The record of one `gleaner store check` or `repair`.

use gleaner_protocol::store::{Finding, FindingKind};

/// Reading one object uses at least this many bytes of a quick check's budget.
const LEAST_COST: u64 = 64 << 10;

pub struct Audit {
    pub repairs: bool,
    pub findings: Vec<Finding>,
    /// Whether any object's content was left unread.
    pub is_partial: bool,
    bytes_left: u64,
}

impl Audit {
    pub fn check() -> Self {
        Self::quick_check(u64::MAX)
    }

    /// Checks that every object exists, but reads at most `bytes` of chunks and jobs' records.
    pub fn quick_check(bytes: u64) -> Self {
        Self { repairs: false, findings: Vec::new(), is_partial: false, bytes_left: bytes }
    }

    pub fn repair() -> Self {
        Self { repairs: true, ..Self::check() }
    }

    /// Deducts an object's size from the read budget, and returns whether the budget covered it.
    pub fn may_read(&mut self, bytes: u64) -> bool {
        let left = self.bytes_left.checked_sub(bytes.max(LEAST_COST));
        self.is_partial |= left.is_none();
        self.bytes_left = left.unwrap_or(0);
        left.is_some()
    }

    /// Records a fault that a repair undoes completely.
    pub fn repairable(&mut self, problem: String) {
        let kind = if self.repairs { FindingKind::Repaired } else { FindingKind::Damaged };
        self.findings.push(Finding { kind, message: problem });
    }

    /// Records a part that could be neither checked nor repaired.
    pub fn unchecked(&mut self, problem: String) {
        self.findings.push(Finding { kind: FindingKind::Damaged, message: problem });
    }

    pub fn count(&self, kind: FindingKind) -> usize {
        self.findings.iter().filter(|it| it.kind == kind).count()
    }

    /// Records a fault that loses data. `loss` says what is gone after a repair.
    pub fn lossy(&mut self, problem: String, loss: &str) {
        self.findings.push(if self.repairs {
            Finding { kind: FindingKind::Lost, message: format!("{problem} {loss}") }
        } else {
            Finding { kind: FindingKind::Damaged, message: problem }
        });
    }
}
