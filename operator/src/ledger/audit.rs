//! Checking the ledger, and rebuilding it when its sheet is lost.

use gleaner_units::{Credits, Instant};

use super::{Entry, Ledger, Sheet, page_object, parse, sheet_object};
use crate::store::{Audit, json, mirrored::Reading};

/// What the API objects show of the ledger, from which a lost sheet is rebuilt.
pub struct Shown {
    /// By namespace, the charges of the present period.
    pub charged: Vec<(String, Credits)>,
    /// By the UID of a job or a reservation.
    pub costs: Vec<(String, Credits)>,
    pub now: Instant,
}

impl Ledger {
    pub async fn audit(
        &self,
        audit: &mut Audit,
        shown: impl FnOnce() -> Shown,
    ) -> object_store::Result<()> {
        let writing = self.writing.lock().await;
        if self.is_lost() {
            if audit.repairs {
                self.rebuild(&shown()).await?;
            }
            let loss = "Balances and jobs' costs are taken from the Accounts and the statuses. \
                `gleaner usage` lacks up to 500 of the latest charges, and fair share begins anew.";
            let problem = "ledger/sheet is damaged, and has no whole copy. Until it is repaired, only free desktops are granted.";
            audit.lossy(problem.to_owned(), loss);
        } else {
            let stored = self.stored().clone();
            match self.store.audit_mirrored(audit, &sheet_object(), parse::<Sheet>).await? {
                Reading::Found { .. } => {}
                Reading::Absent if stored == Sheet::default() => {}
                Reading::Absent | Reading::Lost => {
                    if audit.repairs {
                        self.store.put_mirrored(&sheet_object(), json(&stored)).await?;
                    }
                    let problem = "Both copies of ledger/sheet are missing or damaged. Until the operator restarts, it has the sheet in memory.";
                    audit.repairable(problem.to_owned());
                }
            }
        }
        drop(writing);

        let pages = self.stored().pages;
        for page in (0..pages).map(page_object) {
            let reading = self.store.audit_mirrored(audit, &page, parse::<Vec<Entry>>).await?;
            if !matches!(reading, Reading::Found { .. }) {
                if audit.repairs {
                    self.store.set_aside(&page.original).await?;
                    self.store.put_mirrored(&page, "[]".into()).await?;
                }
                let problem =
                    format!("{} is missing or damaged, and has no whole copy.", page.original);
                audit.lossy(
                    problem,
                    "`gleaner usage` lacks its 500 charges. Balances are unchanged.",
                );
            }
        }
        Ok(())
    }

    /// Adds what is shown to what has been charged since the operator started.
    async fn rebuild(&self, shown: &Shown) -> object_store::Result<()> {
        let pages = self.stored_pages().await?;
        let mut rebuilt = self.sheet().clone();
        rebuilt.restore(pages, shown);
        self.store.set_aside(&sheet_object().original).await?;
        self.store.put_mirrored(&sheet_object(), json(&rebuilt)).await?;
        self.sheet().restore(pages, shown);
        self.is_lost.store(false, std::sync::atomic::Ordering::Relaxed);
        self.stored.send_replace(rebuilt);
        Ok(())
    }
}
