//! The record of one `gleaner store check` or `repair`, and the checks of the objects that belong to no namespace.

use std::collections::{BTreeMap, BTreeSet};

use gleaner_protocol::store::{Finding, FindingKind};
use object_store::{ObjectMeta, Result, path::Path};
use serde::de::IgnoredAny;

use crate::{
    Store,
    mirrored::{Mirrored, MirroredRead},
};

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

impl Store {
    /// Audits an object that is stored twice. A repair rewrites the faulty copy from the intact copy.
    pub async fn audit_mirrored<T>(
        &self,
        audit: &mut Audit,
        object: &Mirrored,
        parse: impl Fn(&[u8]) -> Option<T>,
    ) -> Result<MirroredRead<T>> {
        let reading = self.read_mirrored(object, parse).await?;
        if let MirroredRead::Found { bytes, fault: Some(path), .. } = &reading {
            if audit.repairs {
                self.put(path, bytes.clone()).await?;
            }
            audit
                .repairable(format!("{path} is missing or damaged, and its second copy is whole."));
        }
        Ok(reading)
    }

    /// Audits the plan, the rooms' history, and the jobs' logs, attempts and lists of tasks.
    pub async fn audit_records(&self, audit: &mut Audit) -> Result<()> {
        let is_json = |bytes: &[u8]| serde_json::from_slice::<IgnoredAny>(bytes).is_ok();
        for (name, loss) in [
            ("plan", "Waiting jobs may be promised their starts anew."),
            ("history", "The rooms' habits may have to be learned anew."),
            ("census", "The dashboard's last week may be gone."),
        ] {
            self.audit_record(audit, &name.into(), is_json, loss).await?;
        }

        let (mut logs, mut sweeps) = (BTreeMap::<_, Vec<_>>::new(), BTreeSet::new());
        for object in self.objects_in(&"jobs".into()).await? {
            let path = object.location.to_string();
            match path.split('/').collect::<Vec<_>>()[1..] {
                [job, "logs", attempt, _] => {
                    logs.entry((job.to_owned(), attempt.parse().unwrap_or(0)))
                        .or_default()
                        .push(object);
                }
                [job, "sweep" | "sweep.copy"] if audit.may_read(object.size) => {
                    sweeps.insert(job.to_owned());
                }
                [_, "attempts", _] if audit.may_read(object.size) => {
                    let loss = "The dashboard no longer lists that attempt.";
                    self.audit_record(audit, &object.location, is_json, loss).await?;
                }
                _ => {}
            }
        }
        for job in sweeps {
            self.audit_sweep_plan(audit, &job).await?;
        }
        for ((job, attempt), blocks) in logs {
            let size =
                |block: &ObjectMeta| Some((block.location.filename()?.parse().ok()?, block.size));
            self.log(&job, attempt).audit(audit, &blocks.iter().filter_map(size).collect()).await?;
        }
        Ok(())
    }

    /// A repair removes the object if it cannot be read.
    async fn audit_record(
        &self,
        audit: &mut Audit,
        path: &Path,
        is_whole: impl Fn(&[u8]) -> bool,
        loss: &str,
    ) -> Result<()> {
        if self.read(path).await?.is_some_and(|bytes| !is_whole(&bytes)) {
            if audit.repairs {
                self.remove(vec![path.clone()]).await?;
            }
            audit.lossy(format!("{path} is damaged."), loss);
        }
        Ok(())
    }
}
