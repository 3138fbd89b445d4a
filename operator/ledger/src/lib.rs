//! The ledger: holds and charges, which outlive jobs, Accounts and the operator. Only the allocator charges.

mod audit;
mod host_charge;
mod report;
mod state;
#[cfg(test)]
mod tests;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::{Context, bail, ensure};
use bytes::Bytes;
use futures::stream::BoxStream;
use gleaner_common::published::ticks;
use gleaner_protocol::api::{Usage, UsageBy, UsageQuery};
use gleaner_store::{
    Store,
    checksum::{with_checksum, without_checksum},
    json,
    mirrored::{Mirrored, MirroredRead},
    owners::Rename,
};
pub use host_charge::HostCharge;
use parking_lot::{Mutex, MutexGuard};
use serde::{
    Serialize,
    de::{DeserializeOwned, IgnoredAny},
};
pub use state::{ApiBalances, ChargeTime, Hold, LedgerState, StatusAtStart};
use tokio::sync::watch;
use tracing::error;

use self::report::{Entry, Report};

const LOST: &str = "the ledger is damaged; the administrator has to run `gleaner store repair`";

/// The number of entries that fill a page. A page is never rewritten.
const PAGE_ENTRIES: usize = 500;

static TOTALS: UsageQuery = UsageQuery { by: UsageBy::Namespace, all: true, month: None };

pub struct Ledger {
    store: Store,
    state: Mutex<LedgerState>,
    /// The state as it was last stored.
    stored: watch::Sender<LedgerState>,
    /// Whether the stored state could not be read.
    /// An empty ledger would hand out every allowance again, so nothing is stored until a repair.
    is_lost: AtomicBool,
    /// This lock is held while the state is stored or repaired, or while renames are applied.
    writing: tokio::sync::Mutex<()>,
    sums: tokio::sync::Mutex<PageSums>,
}

/// The sums by namespace of the pages that have been read.
struct PageSums {
    pages: u32,
    /// How many renames the state had when the sums were made. A further rename invalidates the sums.
    renames: usize,
    report: Report<'static>,
}

impl PageSums {
    fn new(renames: usize) -> Self {
        Self { pages: 0, renames, report: Report::new("", &TOTALS) }
    }
}

fn state_object() -> Mirrored {
    Mirrored::at("ledger/sheet")
}

fn page_object(number: u32) -> Mirrored {
    Mirrored::at(&format!("ledger/pages/{number}"))
}

/// Returns None if the object is damaged. Objects written by the first release have no checksum.
fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    serde_json::from_slice(without_checksum(bytes).unwrap_or(bytes)).ok()
}

fn encode(value: &impl Serialize) -> Bytes {
    with_checksum(json(value).into())
}

impl Ledger {
    pub async fn load(store: Store) -> anyhow::Result<Self> {
        let reading = store
            .read_mirrored(&state_object(), parse::<LedgerState>)
            .await
            .context("cannot read the ledger")?;
        let (state, stored, is_lost, writing) = Default::default();
        let ledger = Self { store, state, stored, is_lost, writing, sums: PageSums::new(0).into() };
        match reading {
            MirroredRead::Found { value, .. } => {
                ledger.state().clone_from(&value);
                ledger.stored.send_replace(value);
            }
            MirroredRead::Absent if ledger.stored_pages().await? == 0 => {}
            MirroredRead::Absent | MirroredRead::Lost => {
                error!("{LOST}");
                ledger.is_lost.store(true, Relaxed);
            }
        }
        Ok(ledger)
    }

    /// Adds a checksum to each object that has none yet.
    pub async fn migrate(&self) -> object_store::Result<()> {
        let pages = self.stored().pages;
        for object in (0..pages).map(page_object).chain([state_object()]) {
            let reading = self.store.read_mirrored(&object, parse::<IgnoredAny>).await?;
            if let MirroredRead::Found { bytes, .. } = reading
                && without_checksum(&bytes).is_none()
            {
                self.store.put_mirrored(&object, with_checksum(bytes.into())).await?;
            }
        }
        Ok(())
    }

    pub fn is_lost(&self) -> bool {
        self.is_lost.load(Relaxed)
    }

    /// Applies the renames that the state does not have yet. The allocator's next cycle stores them.
    pub async fn rename(&self, renames: &[Rename]) {
        let _writing = self.writing.lock().await;
        self.state().apply_renames(renames);
    }

    /// Returns once the renames so far are stored.
    pub async fn await_renames(&self) {
        let count = self.state().renames.len();
        self.stored.subscribe().wait_for(|stored| stored.renames.len() >= count).await.ok();
    }

    /// Locks the current state, which may have changes that are not stored yet.
    pub fn state(&self) -> MutexGuard<'_, LedgerState> {
        self.state.lock()
    }

    pub fn stored(&self) -> watch::Ref<'_, LedgerState> {
        self.stored.borrow()
    }

    /// Ticks whenever the stored state changes.
    pub fn ticks(&self) -> BoxStream<'static, ()> {
        ticks(&self.stored)
    }

    /// Stores the state if it has changed. Nothing may be charged until this returns.
    pub async fn save(&self) -> anyhow::Result<()> {
        let _writing = self.writing.lock().await;
        ensure!(!self.is_lost(), LOST);
        if *self.state() == *self.stored() {
            return Ok(());
        }
        let mut state = self.state().clone();
        // A page counts only once the stored state includes it in `pages`.
        if state.entries.len() >= PAGE_ENTRIES {
            let page = encode(&std::mem::take(&mut state.entries));
            self.store.put_mirrored(&page_object(state.pages), page).await?;
            state.pages += 1;
            self.state().clone_from(&state);
        }
        self.store.put_mirrored(&state_object(), encode(&state)).await?;
        self.stored.send_replace(state);
        Ok(())
    }

    pub async fn usage(&self, namespace: &str, query: &UsageQuery) -> anyhow::Result<Vec<Usage>> {
        ensure!(!self.is_lost(), LOST);
        let mut report = Report::new(namespace, query);
        let pages = {
            let state = self.state();
            report.add(state.entries.clone());
            state.pages
        };
        for number in 0..pages {
            report.add(self.page(number).await?);
        }
        Ok(report.finish())
    }

    /// Returns the stored usage of each namespace. The sums are cached, so each page is read only once.
    pub async fn totals(&self) -> anyhow::Result<Vec<Usage>> {
        ensure!(!self.is_lost(), LOST);
        let sums = &mut *self.sums.lock().await;
        let (pages, renames, latest) = {
            let state = self.stored();
            (state.pages, state.renames.len(), state.entries.clone())
        };
        if sums.renames != renames {
            *sums = PageSums::new(renames);
        }
        while sums.pages < pages {
            sums.report.add(self.page(sums.pages).await?);
            sums.pages += 1;
        }
        let mut all = sums.report.clone();
        all.add(latest);
        Ok(all.finish())
    }

    async fn page(&self, number: u32) -> anyhow::Result<Vec<Entry>> {
        let reading = self.store.read_mirrored(&page_object(number), parse::<Vec<Entry>>).await?;
        let MirroredRead::Found { value: mut entries, .. } = reading else { bail!(LOST) };
        self.state().rename_in_page(number, &mut entries);
        Ok(entries)
    }

    /// Counts the pages by listing the store's objects.
    async fn stored_pages(&self) -> object_store::Result<u32> {
        let objects = self.store.objects_in(&"ledger/pages".into()).await?;
        let numbers = objects
            .iter()
            .filter_map(|it| it.location.filename()?.split('.').next()?.parse::<u32>().ok());
        Ok(numbers.max().map_or(0, |last| last + 1))
    }
}
