//! Checkpoints. The first host leads each capture, and every host, including the first, captures its own part. A sweep's task is
//! captured by its own host alone.
//!
//! All hosts are stopped at the same moment, so the parts are consistent. Each host resumes as soon as it has copied its files.

mod capture;
mod follow;
mod lead;
mod watch;
mod writes;

use std::{
    cell::Cell,
    rc::Rc,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

pub use follow::{RunningTask, Subject, follow};
use gleaner_files::Tree;
use gleaner_protocol::duties::{Checkpointing, FileSelection};
pub use lead::{lead_gang, lead_task};

use self::capture::CaptureState;
use crate::{host::Host, programs, transfer::blocking, workspace::Workspace};

const SAMPLE_PAUSE: Duration = Duration::from_secs(20);

/// What is known of a working directory from one capture to the next.
pub struct Checkpointer {
    state: Arc<Mutex<CaptureState>>,
    /// How long the program has run.
    work: Rc<Cell<Duration>>,
    has_saved: Cell<bool>,
}

impl Checkpointer {
    /// Call this just before the program starts. `restored` is the checkpoint from which the program resumes.
    pub async fn new(
        workspace: Arc<Workspace>,
        (rule, outputs): (&Checkpointing, Option<&FileSelection>),
        restored: Tree,
        work: Rc<Cell<Duration>>,
    ) -> anyhow::Result<Self> {
        let (filters, kept) =
            ((rule.choice.filter()?, outputs.map(FileSelection::filter).transpose()?), work.get());
        let state = blocking(move || CaptureState::new(workspace, filters, restored, kept)).await;
        Ok(Self { state: Arc::new(Mutex::new(state)), work, has_saved: Cell::new(false) })
    }

    /// Whether a capture of this run has been stored.
    pub fn has_saved(&self) -> bool {
        self.has_saved.get()
    }

    /// Samples the files that are being written, between captures, so that even the first capture knows which files are logs.
    pub async fn sample_writes(&self, host: &Host) -> ! {
        let every =
            host.assignment.duties.checkpoint.as_ref().map(|rule| rule.every).unwrap_or_default();
        loop {
            host.run_gate.wait_for_run_time(SAMPLE_PAUSE.max(every / 8)).await;
            self.with(|state| {
                let open = programs::open_for_writing(&state.workspace.folder);
                state.sample_writes(&state.changed_files().0, &open);
            })
            .await;
        }
    }

    async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut CaptureState) -> T + Send + 'static,
    ) -> T {
        let state = self.state.clone();
        blocking(move || work(&mut state.lock().unwrap_or_else(PoisonError::into_inner))).await
    }
}
