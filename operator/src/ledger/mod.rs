//! The ledger: holds and charges, which outlive jobs, Accounts and the operator. Only the allocator writes in it.

mod report;
mod sheet;
mod stay;
#[cfg(test)]
mod tests;

use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::Context;
use futures::{StreamExt, stream::BoxStream};
use gleaner_protocol::api::{Usage, UsageBy, UsageQuery};
pub use sheet::{Date, Hold, Marks, Sheet};
pub use stay::Stay;
use tokio::sync::watch;

use self::report::{Entry, Report};
use crate::store::{Store, json};

/// So many entries make a page, which is never written again.
const PAGE: usize = 500;

static TOTALS: UsageQuery = UsageQuery { by: UsageBy::Namespace, all: true, month: None };

pub struct Ledger {
    store: Store,
    sheet: Mutex<Sheet>,
    /// As the store has it.
    stored: watch::Sender<Sheet>,
    /// How many pages have been read, and their sums by namespace.
    summed: tokio::sync::Mutex<(u32, Report<'static>)>,
}

impl Ledger {
    /// One that cannot be read stops the operator, since beginning anew would hand out every allowance again.
    pub async fn load(store: Store) -> anyhow::Result<Self> {
        let stored = store.ledger().await.context("cannot read the ledger")?;
        let sheet: Sheet = stored
            .map_or_else(|| Ok(Sheet::default()), |bytes| serde_json::from_slice(&bytes))
            .context("ledger/sheet in the store is damaged; restore it, or remove the folder ledger to begin anew")?;
        let summed = (0, Report::new("", &TOTALS)).into();
        Ok(Self {
            store,
            stored: watch::Sender::new(sheet.clone()),
            sheet: Mutex::new(sheet),
            summed,
        })
    }

    pub fn sheet(&self) -> MutexGuard<'_, Sheet> {
        self.sheet.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn stored(&self) -> watch::Ref<'_, Sheet> {
        self.stored.borrow()
    }

    /// One for each change to what is stored.
    pub fn ticks(&self) -> BoxStream<'static, ()> {
        let next = |mut changes: watch::Receiver<_>| async move {
            changes.changed().await.ok().map(|()| ((), changes))
        };
        futures::stream::unfold(self.stored.subscribe(), next).boxed()
    }

    /// Stores what has changed. Nothing else may change it meanwhile.
    pub async fn keep(&self) -> object_store::Result<()> {
        if *self.sheet() == *self.stored() {
            return Ok(());
        }
        let mut sheet = self.sheet().clone();
        // A page counts only once the sheet says so.
        if sheet.entries.len() >= PAGE {
            let page = json(&std::mem::take(&mut sheet.entries));
            self.store.keep_ledger_page(sheet.pages, page).await?;
            sheet.pages += 1;
            self.sheet().clone_from(&sheet);
        }
        self.store.keep_ledger(json(&sheet)).await?;
        self.stored.send_replace(sheet);
        Ok(())
    }

    pub async fn usage(&self, namespace: &str, query: &UsageQuery) -> anyhow::Result<Vec<Usage>> {
        let mut report = Report::new(namespace, query);
        let pages = {
            let sheet = self.sheet();
            report.add(sheet.entries.clone());
            sheet.pages
        };
        for number in 0..pages {
            report.add(self.page(number).await?);
        }
        Ok(report.finish())
    }

    /// By namespace, of what is stored. It reads each page only once.
    pub async fn totals(&self) -> anyhow::Result<Vec<Usage>> {
        let (read, sums) = &mut *self.summed.lock().await;
        let (pages, latest) = {
            let sheet = self.stored();
            (sheet.pages, sheet.entries.clone())
        };
        while *read < pages {
            sums.add(self.page(*read).await?);
            *read += 1;
        }
        let mut all = sums.clone();
        all.add(latest);
        Ok(all.finish())
    }

    async fn page(&self, number: u32) -> anyhow::Result<Vec<Entry>> {
        let damaged = || format!("page {number} of the ledger is missing or damaged");
        let page = self.store.ledger_page(number).await?.with_context(damaged)?;
        serde_json::from_slice(&page).with_context(damaged)
    }
}
