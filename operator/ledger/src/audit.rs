//! Checks the ledger, and rebuilds it when its stored state is lost.

use gleaner_store::{
    Audit,
    mirrored::{MirroredRead, both_copies_lost},
};

use crate::{ApiBalances, Entry, Ledger, LedgerState, encode, page_object, parse, state_object};

impl Ledger {
    pub async fn audit(
        &self,
        audit: &mut Audit,
        balances: impl FnOnce() -> ApiBalances,
    ) -> object_store::Result<()> {
        let writing = self.writing.lock().await;
        if self.is_lost() {
            if audit.repairs {
                self.rebuild(&balances()).await?;
            }
            let loss = "Balances and jobs' costs are taken from the Accounts and the statuses. \
                `gleaner usage` lacks up to 500 of the latest charges, and fair share begins anew.";
            let problem = "ledger/sheet is damaged, and has no whole copy. ";
            audit.lossy(problem.to_owned(), loss);
        } else {
            let stored = self.stored().clone();
            match self.store.audit_mirrored(audit, &state_object(), parse::<LedgerState>).await? {
                MirroredRead::Found { .. } => {}
                MirroredRead::Absent if stored == LedgerState::default() => {}
                MirroredRead::Absent | MirroredRead::Lost => {
                    if audit.repairs {
                        self.store.put_mirrored(&state_object(), encode(&stored)).await?;
                    }
                    let problem = "Both copies of ledger/sheet are missing or damaged. The operator has a copy in memory, from which a repair writes them, until the operator restarts.";
                    audit.repairable(problem.to_owned());
                }
            }
        }
        drop(writing);

        let pages = self.stored().pages;
        for page in (0..pages).map(page_object) {
            let reading = self.store.audit_mirrored(audit, &page, parse::<Vec<Entry>>).await?;
            if !matches!(reading, MirroredRead::Found { .. }) {
                if audit.repairs {
                    self.store.set_aside(&page.original).await?;
                    self.store.put_mirrored(&page, encode(&Vec::<Entry>::new())).await?;
                }
                audit.lossy(
                    both_copies_lost(&page.original),
                    "`gleaner usage` lacks its 500 charges. Balances are unchanged.",
                );
            }
        }
        Ok(())
    }

    /// Adds the balances in the API objects to what has been charged since the operator started.
    async fn rebuild(&self, balances: &ApiBalances) -> object_store::Result<()> {
        let pages = self.stored_pages().await?;
        let mut rebuilt = self.state().clone();
        rebuilt.restore(pages, balances);
        self.store.set_aside(&state_object().original).await?;
        self.store.put_mirrored(&state_object(), encode(&rebuilt)).await?;
        self.state().restore(pages, balances);
        self.is_lost.store(false, std::sync::atomic::Ordering::Relaxed);
        self.stored.send_replace(rebuilt);
        Ok(())
    }
}
